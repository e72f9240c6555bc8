"""What every stage is given: the job, the places to write, and a way to run tasks."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from dr_dask import progress
from dr_dask.cluster import Pool
from dr_dask.job import Job
from dr_dask.store.location import Location

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Context:
    job: Job
    out: Location
    pool: Pool
    used: set[str] = field(default_factory=set)
    """Paths within `out` that this run depends on, and that pruning therefore spares."""
    seconds: Counter[str] = field(default_factory=Counter)

    def kept(self, kind: str, key: str) -> Location:
        """A place for work that later runs can reuse."""
        self.used.add(f"cache/{kind}/{key}")
        return self.out / f"cache/{kind}/{key}"

    def scratch(self, kind: str, key: str) -> Location:
        """A place for work that outlives a crash, and goes when a run is published."""
        return self.out / f"scratch/{kind}/{key}"

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]

    def map(self, stage: str, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`function(item)` on the workers for each item, in order. Both must be small, and the results."""
        items = list(items)
        if not items:
            return []
        keys = [f"{stage}-{uuid.uuid4().hex}" for _ in items]
        return self._gather(stage, self.pool.client.map(function, items, key=keys, pure=False))

    def compute(self, stage: str, delayed: Sequence[Any]) -> list[Any]:
        """The values of Dask delayed objects, in order."""
        return self._gather(stage, self.pool.client.compute(list(delayed))) if delayed else []

    def _gather(self, stage: str, futures: list[Any]) -> list[Any]:
        from distributed import as_completed

        with progress.counting(stage, len(futures)) as advance:
            for future in as_completed(futures, loop=self.pool.client.loop):
                if future.status != "finished":
                    future.result()
                advance()
        return self.pool.client.gather(futures)
