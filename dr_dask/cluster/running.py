"""Running one graph on a cluster: its results as they arrive, and its failures in users' terms."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import islice
from typing import Any

from distributed import Client, Future, KilledWorker

from dr_dask.cluster import guard
from dr_dask.cluster.graphs import Graph, of_calls
from dr_dask.cluster.pool import Pool
from dr_dask.errors import DrDaskError
from dr_dask.words import size

WATCH_SECONDS, FETCH_SECONDS = 2, 1
CHORE_SECONDS = 0.15
"""A graph that ends sooner would leave the workers waiting for the driver's chores."""


def run(
    pool: Pool, stage: str, graph: Graph, advance: Callable[[], None], tolerate_crashes: bool = False
) -> list[Any]:
    """The wanted results, in order."""
    pool.check()
    client, results = pool.client, {}
    news: queue.SimpleQueue[tuple[Future, Any, BaseException | None]] = queue.SimpleQueue()
    futures = dict(zip(graph.tasks, client.get(graph.in_order(), list(graph.tasks), sync=False), strict=True))
    try:
        _report(client, futures, set(graph.wanted), news)
        for future, value, error in islice(_watched(pool, news), len(futures)):
            if error and not (tolerate_crashes and isinstance(error, KilledWorker)):
                raise _explained(error, stage, pool)
            results[future.key] = error or value
            advance()
    except BaseException as error:
        if not graph.yields:
            pool.stop_beside(error)
        for future in futures.values():
            future.release()
        if isinstance(error, Exception) and client.status == "running":
            _settle(client)
        raise
    crashed = [key for key in graph.wanted if isinstance(results[key], KilledWorker)]
    # Dask blames every task that a dying worker held, so each of several gets a trial of its own.
    for key in crashed if len(crashed) > 1 else []:
        [results[key]] = run(pool, stage, of_calls(stage, [graph.tasks[key].func]), lambda: None, True)
    return [results[key] for key in graph.wanted]


def _report(client: Client, futures: dict[Any, Future], wanted: set[Any], news: queue.SimpleQueue) -> None:
    """Each task is let go when it ends. A wanted one is first fetched, lest a worker's death lose it."""

    def tell(future: Future, value: Any = None, error: BaseException | None = None) -> None:
        future.release()
        news.put((future, value, error))

    def fetch(batch: list[Future]) -> None:
        try:
            for future, value in zip(batch, client.gather(batch), strict=True):
                tell(future, value)
        except BaseException as error:
            if len(batch) == 1:
                return tell(batch[0], error=error)
            for future in batch:
                fetch([future])

    ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
    for key, future in futures.items():
        future.add_done_callback(ended.put if key in wanted else tell)
    threading.Thread(target=lambda: list(map(fetch, _batches(ended, len(wanted)))), daemon=True).start()


def _batches(ended: queue.SimpleQueue[Future], left: int) -> Iterator[list[Future]]:
    """One fetch costs the driver as much as one task, so results wait for others. A failure does not."""
    while left:
        batch, deadline = [ended.get()], time.monotonic() + FETCH_SECONDS
        with suppress(queue.Empty):
            while len(batch) < left and batch[-1].status == "finished":
                batch.append(ended.get(timeout=max(0, deadline - time.monotonic())))
        left -= len(batch)
        yield batch


def _watched(pool: Pool, news: queue.SimpleQueue) -> Iterator[Any]:
    """The news, with a look at the workers now and then: Dask would wait for ever without any."""
    staffed = time.monotonic()
    while True:
        next_look = time.monotonic() + (CHORE_SECONDS if pool.chores else WATCH_SECONDS)
        with suppress(queue.Empty):
            while (left := next_look - time.monotonic()) > 0:
                yield news.get(timeout=left)
                staffed = time.monotonic()
        pool.check()
        pool.do_chore()
        if pool.needs_no_look(time.monotonic() - staffed):
            continue
        if any(worker["status"] == "running" or _is_busy(worker) for worker in pool.workers()):
            staffed = time.monotonic()
        elif time.monotonic() - staffed > pool.patience:
            raise DrDaskError(
                f"The cluster has had no working worker for {pool.patience:g} s. Look at its logs, or "
                "raise `wait` in cluster.yaml. The same command resumes the run."
            )


def _is_busy(worker: dict[str, Any]) -> bool:
    return bool(worker["metrics"].get("task_counts", {}).get("executing"))


def _settle(client: Client) -> None:
    """Let tasks that had started end, so that none writes into a place that the driver is about to clear."""
    with suppress(Exception):
        client.run(asyncio.to_thread, guard.settle, on_error="ignore", callback_timeout=guard.SETTLE_SECONDS)


def _explained(error: BaseException, stage: str, pool: Pool) -> BaseException:
    if isinstance(error, KilledWorker):
        return DrDaskError(
            f"A task of {stage} was running on {error.allowed_failures + 1} workers in turn when they "
            f"died, last on {error.last_worker.address}. The usual cause is memory: workers have "
            f"{size(pool.resources.memory_limit)}. Give them more (--memory-limit); "
            "the same command then resumes."
        )
    if isinstance(error, CancelledError | asyncio.CancelledError):
        return DrDaskError(
            f"The scheduler went away, or cancelled {stage}. The same command resumes the run."
        )
    return error
