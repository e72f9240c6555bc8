"""Work on given pairs of stored rows, shared among the workers."""

import hashlib
from collections.abc import Callable
from functools import partial

import numpy as np

from dr_dask.core import views
from dr_dask.core.space import Arrays, Saved
from dr_dask.stages.checkpoints import Checkpoints, spans
from dr_dask.stages.context import Context
from dr_dask.store import arrays
from dr_dask.store.receipts import Receipt, name_for, save_arrays
from dr_dask.store.schema import Dataset

FEWEST_PAIRS = 2048
BATCH_VALUES = 2**18


def digest(values: np.ndarray) -> str:
    return hashlib.sha1(np.ascontiguousarray(values).data).hexdigest()


def for_pairs(
    ctx: Context, stage: str, key: str, work: Callable[..., np.ndarray], pair_bytes: int, *columns: np.ndarray
) -> np.ndarray:
    """`work(*columns)` for a share of the pairs at a time. Each task reads many chunks, so there are few."""
    count, resources = len(columns[0]), ctx.pool.resources
    step = max(
        1, min(resources.task_bytes // (4 * pair_bytes), max(FEWEST_PAIRS, 1 + count // resources.slots))
    )
    key = name_for(stage, key, step, *map(digest, columns))
    tasks, parts = Checkpoints(ctx, ctx.scratch("findings", key)), []
    for start, stop in spans(count, step):
        order = Receipt(tasks.folder / f"order-{start}.npz")
        if not order.location.exists():
            save_arrays(order.location, **{str(at): column[start:stop] for at, column in enumerate(columns)})
        parts.append(tasks(f"{stage}-{start}", partial(_work, work, order)))
    return np.concatenate([np.empty(0), *(part.load()["found"] for part in tasks.settle(stage, parts))])


def _work(work: Callable[..., np.ndarray], order: Saved) -> Arrays:
    return {"found": work(*order.load().values())}


def distances(ctx: Context, one: Dataset, rows: np.ndarray, other: Dataset, others: np.ndarray) -> np.ndarray:
    """Between the stored features of each of `rows` and the same place of `others`."""
    work = partial(_distances, one, other)
    return for_pairs(ctx, "distances", name_for(one.key, other.key), work, one.row_bytes + 64, rows, others)


def _distances(one: Dataset, other: Dataset, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    left, right = (
        arrays.take(one.location / "features", rows),
        arrays.take(other.location / "features", others),
    )
    batches = spans(len(rows), max(1, BATCH_VALUES // one.features))
    return np.concatenate([views.distances(left[start:stop], right[start:stop]) for start, stop in batches])
