"""A small job's tasks run in threads of this process: workers would take longer to start than to finish."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dr_dask import progress
from dr_dask.cluster.guard import one_blas_thread

if TYPE_CHECKING:
    from dr_dask.store.schema import Shape

MOST_ROWS, MOST_FILES, MOST_BYTES, MOST_VALUES = 100_000, 5000, 64_000_000, 16_000_000
MOST_FIT_PRODUCTS = 12e9
"""Threads take turns at LAPACK, which holds the interpreter's lock."""
MOST_TASK_BYTES, ONE_TASK_ROWS = 600_000_000, 32
"""More memory than that means a pretrained model, which threads cannot load side by side."""


def suit(shape: "Shape") -> bool:
    values = shape.rows * shape.features
    return (
        shape.rows <= MOST_ROWS
        and shape.files <= MOST_FILES
        and shape.source_bytes <= MOST_BYTES
        and values <= MOST_VALUES
        and values * min(shape.rows, shape.features) <= MOST_FIT_PRODUCTS
        and (shape.worker_bytes <= MOST_TASK_BYTES or shape.rows <= ONE_TASK_ROWS)
    )


def looks_large(source: str) -> bool:
    """A glance at a file or folder of this machine, long before its shape is known."""
    files = (Path(folder, name) for folder, _, names in os.walk(source) for name in names)
    with suppress(OSError):
        sizes = [file.stat().st_size for file in list(islice(files, MOST_FILES + 1)) or [Path(source)]]
        return len(sizes) > MOST_FILES or sum(sizes) > MOST_BYTES
    return False


def run_calls(threads: int, stage: str, calls: Sequence[Callable[[], Any]]) -> list[Any]:
    with progress.counting(stage, len(calls)) as advance, _executor(threads) as executor:
        futures = [executor.submit(call) for call in calls]
        for future in as_completed(futures):
            future.result()
            advance()
    return [future.result() for future in futures]


def run_collections(threads: int, stage: str, collections: Sequence[Any]) -> list[Any]:
    import dask.threaded

    def get(graph: Any, keys: Any, **_: Any) -> Any:
        tasks = dict(graph.__dask_graph__())
        with progress.counting(stage, len(tasks)) as advance, _executor(threads) as executor:
            after_task = (None, None, None, lambda *_: advance(), None)
            return dask.threaded.get(tasks, keys, pool=executor, callbacks=[after_task])

    return list(dask.compute(*collections, scheduler=get))


@contextmanager
def _executor(threads: int) -> Iterator[ThreadPoolExecutor]:
    """No task outlives it. Decoders' warnings go unseen, as they do on workers."""
    with warnings.catch_warnings(action="ignore"), one_blas_thread(""):
        executor = ThreadPoolExecutor(threads, "dr-dask")
        try:
            yield executor
        finally:
            executor.shutdown(cancel_futures=True)
