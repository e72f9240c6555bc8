"""What every stage is given: the job, the places to write, and a way to run tasks."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from dr_dask import progress
from dr_dask.cluster import Pool, threads
from dr_dask.cluster.guard import Guard
from dr_dask.options.job import Job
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

    def map(
        self, stage: str, function: Callable[[T], R], items: Iterable[T], tolerate_crashes: bool = False
    ) -> list[R]:
        """`function(item)` on the workers for each item, started and returned in order. All must be small.

        With `tolerate_crashes`, an item that kills its workers gives a KilledWorker in place of its result.
        """
        items = list(items)
        if not items:
            return []
        if self.pool.in_threads:
            calls = [partial(self._guard().run, function, None, item) for item in items]
            return threads.run_calls(self.pool.resources.slots, stage, calls)
        self.pool.warm()
        from distributed import KilledWorker

        from dr_dask.cluster import graphs, running

        def run(some: list[T], advance: Callable[[], None]) -> list[Any]:
            graph = graphs.of_calls(self._guard(), stage, function, some)
            return running.run(self.pool, stage, graph, advance, tolerate_crashes)

        with progress.counting(stage, len(items)) as advance:
            results = run(items, advance)
            crashed = [number for number, result in enumerate(results) if isinstance(result, KilledWorker)]
            # Dask blames every task that a dying worker held, so each of several gets a trial of its own.
            for number in crashed if len(crashed) > 1 else []:
                [results[number]] = run([items[number]], lambda: None)
        return results

    def compute(self, stage: str, work: Any) -> Any:
        """The value of a Dask array or delayed object; or, of a sequence of them, the values in order."""
        if not isinstance(work, Sequence):
            return self.compute(stage, [work])[0]
        if not work:
            return []
        if self.pool.in_threads:
            return threads.run_collections(self.pool.resources.slots, stage, work)
        self.pool.warm()
        from dr_dask.cluster import graphs, running

        graph, finish = graphs.of_collections(self._guard(), work)
        with progress.counting(stage, len(graph.tasks)) as advance:
            return finish(running.run(self.pool, stage, graph, advance, tolerate_crashes=False))

    def guarded(self, function: Callable[..., R]) -> Callable[..., R]:
        """The function as a task of a graph for `compute` must call it."""
        return function

    def _guard(self) -> Guard:
        return Guard(uuid.uuid4().hex, self.pool.preflight)
