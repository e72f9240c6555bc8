"""References that are stored reduced serve as their own index, so that few or none are projected again."""

from collections.abc import Callable, Iterator

import numpy as np

from dr_dask.array import blocks
from dr_dask.array.blocks import Window
from dr_dask.core.neighbors.sizes import pays_to_estimate
from dr_dask.core.neighbors.structs import ROUNDING
from dr_dask.core.space import Space

SPARE = 8
"""Neighbours that are sought beyond k, in case rounding cannot tell them from the k-th."""

Pieces = Iterator[tuple[np.ndarray, np.ndarray]]
"""(row numbers, points)"""


def restored(space: Space, rows: range, step: int) -> Pieces | None:
    """The points of these references, where they are delivered as they are searched."""
    if space.delivered is None or space.coding.precision == "float32":
        return None
    return (
        (numbers, space.coding.restored(stored, space.width)) for numbers, stored in _read(space, rows, step)
    )


def shortlisted(
    space: Space,
    project: Callable[[np.ndarray], np.ndarray],
    features: Window,
    queries: np.ndarray,
    k: int,
    step: int,
) -> Pieces | None:
    """The points of some references, with each query's k nearest among them. None where all are needed."""
    from dr_dask.core.neighbors.index import Index

    if space.delivered is None:
        return None
    if exact := restored(space, features.rows, step):
        return exact
    if not pays_to_estimate(len(queries), k, len(features)):
        return None
    queries, near = queries / space.coding.divisor(space.width), None
    for numbers, stored in _read(space, features.rows, step):
        near = Index(stored, rows=numbers, queries=len(queries)).search(queries, k + SPARE, best=near)
    assert near
    [distances], [rows] = near.distances, near.rows
    possible = (rows >= 0) & (distances <= _reach(queries, distances[:, k - 1], space.delivered.dtype))
    if possible[:, -1].any():
        return None
    chosen = np.unique(rows[possible])
    return (
        (numbers, space.coding.points(project(features.array.take(numbers))[:, : space.width]))
        for numbers in np.array_split(chosen, range(step, len(chosen), step))
    )


def _reach(queries: np.ndarray, kth: np.ndarray, dtype: str) -> np.ndarray:
    """How far a true neighbour's rounded row can be. Rounding moves it by a share of |query| + distance."""
    limits = np.finfo(dtype)
    with np.errstate(over="ignore"):
        moved = float(limits.eps) * (np.hypot.reduce(np.abs(queries), axis=1) + kth) + float(limits.tiny)
        return (kth * ROUNDING + 4 * moved)[:, None]


def _read(space: Space, rows: range, step: int) -> Pieces:
    for places, stored in blocks.pieces(Window(space.delivered, rows), step):
        yield rows.start + np.arange(places.start, places.stop), stored
