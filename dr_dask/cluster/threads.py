"""A small job's tasks run in threads of this process: workers would take longer to start than to finish."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dr_dask.cluster import signals
from dr_dask.cluster.guard import one_blas_thread
from dr_dask.store.location import ARCHIVE_SUFFIX

if TYPE_CHECKING:
    from dr_dask.cluster.graphs import Graph
    from dr_dask.store.schema import Shape

MOST_ROWS, MOST_BYTES, MOST_VALUES = 100_000, 64_000_000, 16_000_000
MOST_FILES = 256
"""Few, since only a worker process can outlive an image that crashes its decoder."""
MOST_COPIED_BYTES = 1_000_000_000
"""Of a table or an array that is only to be stored, which holds few rows at a time."""
MOST_FIT_PRODUCTS = 1.5e9
"""For one model's decomposition. SciPy's LAPACK holds the interpreter's lock, so threads take turns at it."""
MOST_TASK_BYTES, ONE_TASK_ROWS = 600_000_000, 32
"""More memory than that means a pretrained model, which threads cannot load side by side."""


def suit(shape: "Shape", only_ingests: bool) -> bool:
    if only_ingests and not shape.files:
        return shape.source_bytes <= MOST_COPIED_BYTES
    return (
        shape.rows <= MOST_ROWS
        and shape.files <= MOST_FILES
        and shape.source_bytes <= MOST_BYTES
        and shape.rows * shape.features <= MOST_VALUES
        and shape.features * min(shape.rows, shape.features) ** 2 <= MOST_FIT_PRODUCTS
        and (shape.worker_bytes <= MOST_TASK_BYTES or shape.rows <= ONE_TASK_ROWS)
    )


def looks_large(source: str, only_ingests: bool = False) -> bool:
    """A glance at a file or folder of this machine, long before its shape is known."""
    files = (Path(folder, name) for folder, _, names in os.walk(source) for name in names)
    with suppress(OSError):
        some = list(islice(files, MOST_FILES + 1)) or [Path(source)]
        only_copies = only_ingests and not any(ARCHIVE_SUFFIX.search(file.name) for file in some)
        size = sum(file.stat().st_size for file in some)
        return len(some) > MOST_FILES or size > (MOST_COPIED_BYTES if only_copies else MOST_BYTES)
    return False


def run(threads: int, graph: "Graph", advance: Callable[[], None]) -> list[Any]:
    """The wanted results, in order. No task outlives the call."""
    import dask.threaded

    def after_task(*_: Any) -> None:
        signals.check()
        advance()

    # Decoders' warnings go unseen, as they do on workers.
    with warnings.catch_warnings(action="ignore"), one_blas_thread(), ThreadPoolExecutor(threads) as executor:
        callbacks = [(None, None, None, after_task, None)]
        return list(dask.threaded.get(graph.tasks, graph.wanted, pool=executor, callbacks=callbacks))
