"""A cluster that starts when the first task needs it."""

from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

from dr_dask.job import Job
from dr_dask.resources import Resources

if TYPE_CHECKING:
    from distributed import Client


class Pool(ExitStack):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def __enter__(self) -> Self:
        return self

    @cached_property
    def resources(self) -> Resources:
        """The size of the cluster. Asking does not start one."""
        from dask.system import CPU_COUNT
        from distributed.system import MEMORY_LIMIT

        workers = self.job.workers or CPU_COUNT
        return Resources(workers, 1, self.job.memory_limit or MEMORY_LIMIT // workers)

    @cached_property
    def client(self) -> "Client":
        from distributed import Client, LocalCluster

        cluster = LocalCluster(
            n_workers=self.resources.workers,
            threads_per_worker=1,
            memory_limit=self.resources.memory_limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )
        return self.enter_context(Client(self.enter_context(cluster), set_as_default=False))
