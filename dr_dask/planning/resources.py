"""The size of a cluster, and the memory that it leaves for one task."""

import math
from dataclasses import dataclass

from dr_dask.words import size

IDLE_WORKER_BYTES = 280_000_000
"""Python, the libraries and the compiled kernels."""
USABLE_SHARE = 0.75
"""Dask pauses a worker at 80% of its limit."""


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int
    """Tasks that one worker runs at once."""
    memory_limit: int
    """Bytes per worker."""

    @property
    def slots(self) -> int:
        return self.workers * self.threads

    @property
    def task_bytes(self) -> int:
        """The most that one task may hold."""
        return max(16_000_000, int(self.memory_limit * USABLE_SHARE - IDLE_WORKER_BYTES) // self.threads)

    def worker_bytes(self, task_bytes: int) -> int:
        """What a worker holds when each of its tasks holds this much."""
        return IDLE_WORKER_BYTES + self.threads * task_bytes

    def shortfall(self, task_bytes: int) -> str:
        """The need and the limit, for a refusal. The need is rounded up, to serve as the new limit."""
        need = math.ceil(self.worker_bytes(task_bytes) / USABLE_SHARE / 1e8) / 10
        return f"needs {need:g} GB per worker; workers have {size(self.memory_limit)}"
