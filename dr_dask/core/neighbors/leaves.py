"""Points sorted into k-d leaves, each stored one coordinate after another."""

from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.compiled import compiled
from dr_dask.core.neighbors.filters import Filter

LEAF = 64
BOXED = 15
"""Leading coordinates that leaves are split and bounded on."""
SPLIT_SAMPLE = 128


class Leaves(NamedTuple):
    members: np.ndarray  # (leaf, LEAF) positions among the points; -1 pads the last leaf
    points: np.ndarray  # (leaf, coordinate, LEAF) float32; padding is infinitely far
    fold: np.ndarray  # (leaf, LEAF) float32
    low: np.ndarray  # (leaf, boxed coordinate)
    high: np.ndarray
    centre: np.ndarray


def build(rows: np.ndarray, fold: np.ndarray, through: Filter) -> Leaves:
    """rows (n, k), fold (n,) -> the leaves of their filter coordinates."""
    points, centre, scale = through.prepare(rows)
    boxed = min(BOXED, through.width)
    leading = (points[:, :boxed] - centre[:boxed]) * scale
    order = spatial_order(leading.clip(-through.CLIP, through.CLIP, out=leading).astype(np.float32))
    members = np.pad(order, (0, -len(order) % LEAF), constant_values=-1).reshape(-1, LEAF)
    boxes = np.empty((3, len(members), boxed), np.float32)
    packed = aligned((len(members), through.width, LEAF))
    leaves = Leaves(members, packed, fold[members].astype(np.float32), *boxes)
    _pack(points, centre, scale, through.CLIP, leaves)
    return leaves


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def spatial_order(points: np.ndarray) -> np.ndarray:
    """An order in which each run of LEAF points is a cell of a k-d tree."""
    order = np.arange(len(points))
    columns = np.ascontiguousarray(points.T)
    pending = [order]
    while pending:
        cell = pending.pop()
        if len(cell) > LEAF:
            half = LEAF * (-(-len(cell) // LEAF) // 2)
            cell[:] = cell[columns[_widest(points, cell)].take(cell).argpartition(half)]
            pending += [cell[:half], cell[half:]]
    return order


@compiled
def _widest(points: np.ndarray, cell: np.ndarray) -> int:
    widest, most = 0, 0.0
    sample = cell[:: 1 + len(cell) // SPLIT_SAMPLE]
    for column in range(points.shape[1]):
        total = squares = 0.0
        for point in sample:
            value = np.float64(points[point, column] - points[cell[0], column])
            total, squares = total + value, squares + value * value
        spread = squares - total * total / len(sample)
        if spread > most:
            widest, most = column, spread
    return widest


@compiled
def _pack(points: np.ndarray, centre: np.ndarray, scale: float, clip: float, leaves: Leaves) -> None:
    for leaf in range(len(leaves.members)):
        count = min(LEAF, len(points) - leaf * LEAF)
        packed = leaves.points[leaf]
        packed[0, count:] = np.inf
        for lane in range(count):
            point = points[leaves.members[leaf, lane]]
            for column in range(len(packed)):
                packed[column, lane] = min(max((point[column] - centre[column]) * scale, -clip), clip)
        for column in range(leaves.low.shape[1]):
            low, high, total = np.inf, -np.inf, 0.0
            for value in packed[column, :count]:
                low, high, total = min(low, value), max(high, value), total + value
            leaves.low[leaf, column], leaves.high[leaf, column] = low, high
            leaves.centre[leaf, column] = total / count
