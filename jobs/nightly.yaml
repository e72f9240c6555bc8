# A job for a schedule: nightly.cron and nightly.sbatch run it. docs/scheduled-runs.md says what is promised.
source: ../photos
out: ../out/nightly
methods: none,pca
keep: 7
fail_below: 50
