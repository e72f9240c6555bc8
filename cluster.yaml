# Where a job runs:  dr-dask run SOURCE --out DIR --cluster cluster.yaml
# As it stands, this file means a cluster on this machine, sized to it. Use one form at a time.
# Paths are relative to this file. docs/clusters.md has every key.

# This machine, with a chosen size:
#
# workers: 2
# memory_limit: 2GB

# A running scheduler, over mutual TLS:
#
# address: tls://scheduler.example.org:8786
# tls: {ca_file: ca.pem, cert: client.pem, key: client.key}

# A running scheduler, found through its file:
#
# scheduler_file: scheduler.json

# SLURM jobs that start and stop with the run:
#
# class: dask_jobqueue.SLURMCluster
# options: {cores: 8, processes: 8, memory: 32GB, walltime: "04:00:00"}
# workers: 32
# wait: 2h  # how long the queue may take

# The same, growing and shrinking with the work:
#
# class: dask_jobqueue.SLURMCluster
# options: {cores: 8, processes: 8, memory: 32GB, walltime: "04:00:00"}
# adaptive: {minimum: 0, maximum: 256}
