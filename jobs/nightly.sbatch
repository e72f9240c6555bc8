#!/bin/sh
# One node for the whole job. From the clone, after ./dr-dask has been run once:  sbatch jobs/nightly.sbatch
# If the job is preempted or runs out of time, submitting it again resumes it.
# For many nodes, ask for one core here, and give --cluster in place of --workers and --memory-limit.
#SBATCH --job-name=dr-dask
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec ./dr-dask run jobs/nightly.yaml --workers "$SLURM_CPUS_PER_TASK" --memory-limit 3.5GB
