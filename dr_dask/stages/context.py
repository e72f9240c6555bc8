"""What every stage is given: the places to write, and a way to run tasks."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from dr_dask import progress
from dr_dask.cluster import Pool, guard, signals, threads
from dr_dask.sources.patients import Pseudonyms
from dr_dask.store.location import Location

if TYPE_CHECKING:
    from dr_dask.cluster.graphs import Graph

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Context:
    out: Location
    pool: Pool
    used: set[str] = field(default_factory=set)
    """Paths within `out` that this run depends on, and that pruning therefore spares."""
    seconds: Counter[str] = field(default_factory=Counter)
    is_beside: bool = False
    """Whether its stages run beside the command's own, which go first and have the progress bar."""
    keyed_by: Location | None = None
    """The folder whose key makes the groups' pseudonyms, where that is not `out`."""

    @property
    def pseudonyms(self) -> Pseudonyms:
        return Pseudonyms.of(self.keyed_by or self.out)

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
        signals.check()
        self.seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]

    @contextmanager
    def meanwhile(self, work: Callable[["Context"], R]) -> Iterator[Callable[[], R]]:
        """Yields a function that gives the work's result. Its tasks and the block's fill each other's pauses.

        Threads have no pauses to fill, so there the work waits until it is asked for.
        """
        if self.pool.in_threads:
            yield partial(work, self)
            return
        with self.pool.beside(partial(work, replace(self, is_beside=True))) as result:
            yield result

    def map(
        self, stage: str, function: Callable[[T], R], items: Iterable[T], tolerate_crashes: bool = False
    ) -> list[R]:
        """`function(item)` on the workers for each item, returned in order. All must be small.

        With `tolerate_crashes`, an item that kills its workers gives a KilledWorker in place of its result.
        """
        calls = [partial(self.guarded(function), item) for item in items]
        if not calls:
            return []
        self.pool.warm()
        from dr_dask.cluster import graphs

        return self._run(stage, graphs.of_calls(stage, calls), tolerate_crashes)

    def compute(self, stage: str, work: Any) -> Any:
        """The value of a Dask array or delayed object; or, of a sequence of them, the values in order.

        Workers start on earlier ones first. The graph runs as it is: see `guarded`, and give it keys that
        no other run shares, or a long-lived scheduler may answer with that run's results.
        """
        if not isinstance(work, Sequence):
            return self.compute(stage, [work])[0]
        if not work:
            return []
        self.pool.warm()
        from dr_dask.cluster import graphs

        graph = graphs.of_collections(work)
        results = dict(zip(graph.wanted, self._run(stage, graph), strict=True))
        return [graphs.value_of(collection, results) for collection in work]

    def guarded(self, function: Callable[..., R]) -> Callable[..., R]:
        """The function as a task must call it: after the preflight, on one BLAS thread, with retries."""
        return guard.guarded(function, self.pool.preflight)

    def _run(self, stage: str, graph: "Graph", tolerate_crashes: bool = False) -> list[Any]:
        with progress.counting(stage, len(graph.tasks), with_bar=not self.is_beside) as advance:
            if self.pool.in_threads:
                return threads.run(self.pool.resources.slots, graph, advance)
            from dr_dask.cluster import running

            return running.run(
                self.pool, stage, replace(graph, yields=self.is_beside), advance, tolerate_crashes
            )
