"""Search time per query at each dimension, measured at that dimension alone on a sample of rows."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dr_dask.core.space import Arrays, Space, reducing
from dr_dask.stages.checkpoints import Checkpoints
from dr_dask.stages.context import Context
from dr_dask.stages.fit import Models
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

QUERIES, REFERENCES = 768, 4096


def timing(ctx: Context, dataset: Dataset, models: Models) -> tuple[Any, Any]:
    """A task, and its receipt: `dims`, their `seconds`, and the number of `references`."""
    dims = sorted(set(models.used_dims))
    kept = Checkpoints(ctx, ctx.kept("timing", name_for(dataset.key, models.key, dims)))
    return kept("timing", partial(_measure, dataset, models.final, dims)), kept.receipt("timing")


def _measure(dataset: Dataset, spaces: Sequence[Space], wanted: Sequence[int]) -> Arrays:
    """Each dimension is timed with the model that is nearest to it."""
    rows = dataset.sample(QUERIES + REFERENCES)
    seconds: dict[int, float] = {}
    queries = max(1, min(QUERIES, len(rows) // 6))
    for space in spaces:
        if own := [dims for dims in wanted if space is min(spaces, key=partial(_gap, dims))]:
            points = space.coding.coordinates(reducing(space.model, max(own))(rows))
            seconds |= {dims: _seconds(points[:, :dims], queries) / queries for dims in own}
    timed = {"dims": wanted, "seconds": [seconds[dims] for dims in wanted], "references": len(rows) - queries}
    return {name: np.array(values) for name, values in timed.items()}


def _gap(dims: int, space: Space) -> int:
    return min(abs(length - dims) for length in space.lengths)


def _seconds(points: np.ndarray, queries: int) -> float:
    """Processor time, which other work on the machine does not inflate."""
    from dr_dask.core.neighbors.index import Index

    points = np.ascontiguousarray(points)
    Index(points[:65]).search(points[:1])  # loads the kernel
    started = time.thread_time()
    Index(points[min(queries, len(points) - 1) :], queries=queries).search(points[:queries])
    return time.thread_time() - started
