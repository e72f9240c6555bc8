"""Sorting points into the leaves of a k-d tree."""

from dr_dask.core.neighbors.kernels.lanes import at, bits_of, kernel
from dr_dask.core.neighbors.structs import F32, I64, LEAF

SPLIT_SAMPLE = 64
POSITION = 2**32 - 1


@kernel
def arrange(points: F32, count: int, width: int, order: I64) -> None:
    """Permute `order` so that each run of LEAF is a leaf. Each round halves every node."""
    leaves, nodes = (count + LEAF - 1) // LEAF, 1
    while nodes < leaves:
        for node in range(nodes):
            start, stop = leaves * node // nodes * LEAF, min(count, leaves * (node + 1) // nodes * LEAF)
            middle = leaves * (2 * node + 1) // (2 * nodes) * LEAF
            if start < middle < stop:
                _split(points, width, at(order, start), stop - start, middle - start)
        nodes *= 2


@kernel
def _split(points: F32, width: int, node: I64, size: int, half: int) -> None:
    column = _widest(points, width, node, size)
    for place in range(size):  # Keys that are distinct, and in the order of the coordinate.
        bits = bits_of(points[node[place] * width + column])
        node[place] |= (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32
    low, high, draw = 0, size, 1
    while high - low > 1:
        draw = draw * 48271 % 0x7FFFFFFF
        rank = low + _partition(at(node, low), high - low, draw % (high - low))
        low, high = (rank + 1, high) if rank < half else (low, rank)
    for place in range(size):
        node[place] &= POSITION


@kernel
def _partition(keys: I64, size: int, drawn: int) -> int:
    pivot, below = keys[drawn], 0
    keys[drawn] = keys[size - 1]
    for place in range(size - 1):  # No branch: it would be mispredicted half the time.
        key = keys[place]
        keys[place], keys[below] = keys[below], key
        below += key < pivot
    keys[size - 1], keys[below] = keys[below], pivot
    return below


@kernel
def _widest(points: F32, width: int, node: I64, size: int) -> int:
    widest, most = 0, 0.0
    for column in range(width):
        total, squares, origin = 0.0, 0.0, points[node[0] * width + column]
        for taken in range(SPLIT_SAMPLE):
            value = points[node[taken * size // SPLIT_SAMPLE] * width + column] - origin
            total, squares = total + value, squares + value * value
        spread = squares - total * total / SPLIT_SAMPLE
        if spread > most:
            widest, most = column, spread
    return widest
