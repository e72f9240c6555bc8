"""Running one graph: its results as they arrive, its progress, and its failures in users' terms."""

import asyncio
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker

from dr_dask.cluster import guard
from dr_dask.cluster.graphs import Graph
from dr_dask.cluster.pool import Pool
from dr_dask.errors import DrDaskError
from dr_dask.words import size

WATCH_SECONDS = 2
SETTLE_SECONDS = 20


def run(
    pool: Pool, stage: str, graph: Graph, advance: Callable[[], None], tolerate_crashes: bool
) -> list[Any]:
    """The wanted results, in order."""
    results, pending, seen = [None] * len(graph.wanted), len(graph.wanted), set()
    with _submitted(pool.client, graph) as news:
        while pool.chores:
            pool.chores.pop()()
        watched = _watched(pool, news)
        while pending:
            kind, number, value = next(watched)
            if kind == "error" and not (tolerate_crashes and isinstance(value, KilledWorker)):
                raise _explained(value, stage, pool)
            if kind != "step":
                results[number], pending = value, pending - 1
            if (kind, number) not in seen:  # a lost worker's steps are done twice
                seen.add((kind, number))
                advance()
    return results


@contextmanager
def _submitted(client: Client, graph: Graph) -> Iterator[queue.SimpleQueue]:
    """A queue of (kind, number, value): a wanted task's `result` or `error`, or another task's `step`."""
    news: queue.SimpleQueue = queue.SimpleQueue()
    if len(graph.tasks) > len(graph.wanted):
        client.subscribe_topic(guard.TOPIC, lambda event: _note_step(news, graph.token, *event[1]))
    futures = client.get(graph.in_order(), graph.wanted, sync=False)
    fetching = asyncio.run_coroutine_threadsafe(_fetch_all(futures, news), client.loop.asyncio_loop)  # type: ignore[union-attr]
    try:
        yield news
    except BaseException as error:
        fetching.cancel()
        for future in futures:
            future.release()
        if isinstance(error, Exception) and client.status == "running":
            _settle(client, graph.token)
        raise


def _note_step(news: queue.SimpleQueue, ours: str, token: str, number: int) -> None:
    if token == ours:
        news.put(("step", number, None))


async def _fetch_all(futures: list[Any], news: queue.SimpleQueue) -> None:
    """Each result is fetched at once and let go, so that a worker's death cannot lose it."""

    async def fetch(number: int, future: Any) -> None:
        try:
            news.put(("result", number, await future))
        except (Exception, asyncio.CancelledError) as error:
            news.put(("error", number, error))
        future.release()

    await asyncio.gather(*(fetch(number, future) for number, future in enumerate(futures)))


def _watched(pool: Pool, news: queue.SimpleQueue) -> Iterator[tuple[str, int, Any]]:
    """The news, with a look at the workers now and then: Dask would wait for ever without any."""
    staffed = time.monotonic()
    while True:
        next_look = time.monotonic() + WATCH_SECONDS
        with suppress(queue.Empty):
            while (left := next_look - time.monotonic()) > 0:
                yield news.get(timeout=left)
                staffed = time.monotonic()
        if any(worker["status"] == "running" or _is_busy(worker) for worker in pool.workers()):
            staffed = time.monotonic()
        elif time.monotonic() - staffed > pool.spec.patience:
            raise DrDaskError(
                f"The cluster has had no working worker for {pool.spec.patience:g} s. Look at its logs, or "
                "raise `wait` in cluster.yaml. The same command resumes the run."
            )


def _is_busy(worker: dict[str, Any]) -> bool:
    return bool(worker["metrics"].get("task_counts", {}).get("executing"))


def _settle(client: Client, token: str) -> None:
    """Let tasks that had started end, so that none writes into a place that the driver is about to clear."""
    with suppress(Exception):
        client.run(guard.finished, token, on_error="ignore", callback_timeout=SETTLE_SECONDS)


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
