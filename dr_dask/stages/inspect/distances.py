"""Distances between given pairs of stored rows, measured by the workers and kept for later runs."""

import hashlib
from functools import partial
from typing import NamedTuple

import numpy as np

from dr_dask.report.likeness import coarse
from dr_dask.stages.context import Context
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, name_for, save_arrays

BATCH_VALUES = 2**18
FEWEST_ROWS = 256


class Space(NamedTuple):
    """An array of the data group. With a `shape` its rows are pictures, compared on the coarse grid."""

    array: Location
    row_bytes: int
    shape: tuple[int, ...] | None = None

    def points(self, rows: np.ndarray) -> np.ndarray:
        values = arrays.take(self.array, rows)
        return coarse(values.reshape(-1, *self.shape)) if self.shape else values


def measure(ctx: Context, data_key: str, space: Space, rows: np.ndarray) -> np.ndarray:
    """rows (n, 1 + k) -> (n, k): from the first row of each line to each of the others."""
    key = name_for(data_key, space.array.name, space.shape, rows.shape, hashlib.sha1(rows.data).hexdigest())
    receipt = ctx.kept("distances", key) / "distances.npz"
    if not receipt.exists():
        step, orders = _lines_per_task(ctx, space, rows), []
        for start in range(0, len(rows), step):
            orders.append(ctx.scratch("pairs", key) / f"{start}-{step}.npz")
            save_arrays(orders[-1], rows=rows[start : start + step])
        save_arrays(receipt, distance=np.concatenate(ctx.map("inspect", partial(_measure, space), orders)))
    return load_arrays(receipt)["distance"]


def _lines_per_task(ctx: Context, space: Space, rows: np.ndarray) -> int:
    resources = ctx.pool.resources
    fitting = resources.task_bytes // (2 * rows.shape[1] * (space.row_bytes + 512))
    return max(1, min(fitting, max(FEWEST_ROWS, -(-len(rows) // resources.slots))))


def _measure(space: Space, order: Location) -> np.ndarray:
    rows = load_arrays(order)["rows"]
    distinct, place = np.unique(rows, return_inverse=True)
    points, distances = space.points(distinct), []
    for lines in np.array_split(place.reshape(rows.shape), 1 + rows.size * points.shape[1] // BATCH_VALUES):
        batch = points[lines].astype(np.float64)
        distances.append(np.linalg.norm(batch[:, 1:] - batch[:, :1], axis=2))
    return np.concatenate(distances)
