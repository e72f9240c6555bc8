"""Where the work runs."""

from dr_dask.options.fields import Bytes, Options, Text, option


class ClusterOptions(Options):
    cluster: Text | None = option(None, "A cluster.yaml, or a scheduler's address.")
    workers: int | None = option(None, "Workers of the local cluster.", ge=1)
    memory_limit: Bytes | None = option(None, "Memory per worker of the local cluster, such as 1GB.")
