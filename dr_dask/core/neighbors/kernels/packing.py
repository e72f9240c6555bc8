"""Rows to float32 points, and points to 8-bit codes, a leaf or a team at a time."""

import numpy as np

from dr_dask.core.neighbors.kernels import lanes
from dr_dask.core.neighbors.kernels.exact import eight, prefetch_row, row_of, value
from dr_dask.core.neighbors.kernels.lanes import at, converted, filled, inlined, kernel, load, store, view
from dr_dask.core.neighbors.structs import (
    BOXED,
    CLIP,
    CODE,
    F32,
    F64,
    I64,
    LEAF,
    Coded,
    Leaves,
    Matrix,
    Quantizer,
)


@kernel
def centre_rows(
    rows: Matrix, chosen: I64, count: int, centre: F64, scale: float, width: int, points: F32, squares: F64
) -> None:
    """Also gives each point's squared length."""
    for place in range(count):
        row, point, sums = row_of(rows, chosen[place]), at(points, place * width), filled(0.0, 8)
        prefetch_row(rows, chosen[min(place + 3, count - 1)], width)
        for run in range(width >> 3):
            apart = eight(row, rows.itemsize, 8 * run) - load(centre, 8 * run, 8)
            sums += lanes.squared(_put(point, 8 * run, apart * scale))
        squares[place] = lanes.pairwise_sum(sums)
        for column in range(width & -8, width):
            last = filled((value(row, rows.itemsize, column) - centre[column]) * scale, 1)
            squares[place] += lanes.pairwise_sum(lanes.squared(_put(point, column, last)))


@inlined
def _put(point: F32, column: int, numbers: F64) -> F64:
    clipped = lanes.within(numbers, -CLIP, CLIP)
    store(point, column, converted(clipped, np.float32))
    return clipped


@kernel
def transpose(points: F32, count: int, width: int, columns: int, filling: int, across: F32) -> None:
    """points (count, width) -> across (columns, LEAF), whose last point repeats up to lane `filling`."""
    for lane in range(0, filling, 4):
        a, b = at(points, min(lane, count - 1) * width), at(points, min(lane + 1, count - 1) * width)
        c, d = at(points, min(lane + 2, count - 1) * width), at(points, min(lane + 3, count - 1) * width)
        for column in range(columns):
            to = at(across, column * LEAF + lane)
            to[0], to[1], to[2], to[3] = a[column], b[column], c[column], d[column]


@kernel
def encode(quantizer: Quantizer, points: F32, count: int, filling: int, segment: int, coded: Coded) -> int:
    """One segment of up to LEAF points, after the segments before it.

    Values beyond ±CODE steps are reflected back, again and again, which lengthens no distance. Returns a bit
    for each point that this moved enough to matter.
    """
    start, size = quantizer.edges[segment], quantizer.edges[segment + 1] - quantizer.edges[segment]
    step, reflected = quantizer.step[segment], 0
    transpose(at(points, start), count, quantizer.edges[quantizer.segments], size, filling, coded.across)
    store(coded.across, size * LEAF, filled(np.float32(0), LEAF))
    for lane in range(0, filling, 8):
        total = squares = moved = beyond = filled(0.0, 8)
        for pair in range((size + 1) // 2):
            both = filled(0.0, 8)
            for half in range(2):
                steps = converted(load(coded.across, (2 * pair + half) * LEAF + lane, 8), np.float64) * (
                    1 / step
                )
                turns = steps * (1 / (4 * CODE)) + 0.25
                inside = lanes.magnitude(turns - lanes.rounded(turns)) * (4 * CODE) - CODE
                inside = lanes.within(inside, -CODE, CODE)
                code = lanes.rounded(inside)
                total, squares = total + code, squares + code * code
                moved, beyond = moved + lanes.squared(inside - code), beyond + lanes.magnitude(steps - inside)
                both += (code + CODE) * (256 if half else 1)
            store(coded.pairs, pair * LEAF + lane, converted(converted(both, np.int32), np.uint16))
        store(coded.total, lane, converted(total, np.int32))
        store(coded.squares, lane, converted(squares, np.int32))
        earlier = load(coded.moved, lane, 8) if segment else filled(0.0, 8)
        store(coded.moved, lane, earlier + moved * (step * step))
        reflected |= (255 ^ lanes.at_most(beyond, size / 8)) << lane
    return reflected


@kernel
def pack(quantizer: Quantizer, leaves: Leaves, coded: Coded, points: F32, first: int, count: int) -> None:
    """Fill the leaves from the one at member `first` with these points."""
    segments, width = quantizer.segments, quantizer.edges[quantizer.segments]
    for start in range(0, count, LEAF):
        leaf, held, own = (first + start) // LEAF, min(LEAF, count - start), at(points, start * width)
        leading = at(leaves.leading, leaf * quantizer.uncoded * LEAF)
        transpose(own, held, width, quantizer.uncoded, LEAF, leading)
        _bound(leading, leaves.boxed, at(leaves.boxes, leaf * 3 * BOXED))
        for segment in range(segments):
            leaves.reflected[leaf] |= encode(quantizer, own, held, LEAF, segment, coded)
            begin = quantizer.pairs[segment]
            codes = at(leaves.codes, (leaf * quantizer.pairs[segments] + begin) * 2 * LEAF)
            for run in range(2 * (quantizer.pairs[segment + 1] - begin)):
                store(codes, run * LEAF, load(view(coded.pairs, np.int8), run * LEAF, LEAF) - CODE)
            for lane in range(LEAF):
                bias = (coded.squares[lane] >> 1) - CODE * coded.total[lane]
                leaves.bias[(leaf * segments + segment) * LEAF + lane] = bias
            farthest = lanes.square_root(-lanes.least(load(coded.moved, 0, LEAF) * -1))
            leaves.error[segment] = max(leaves.error[segment], farthest)


@inlined
def _bound(leading: F32, boxed: int, box: F32) -> None:
    for column in range(boxed):
        numbers = load(leading, column * LEAF, LEAF)
        box[column], box[BOXED + column] = lanes.least(numbers), -lanes.least(numbers * -1)
        box[2 * BOXED + column] = lanes.pairwise_sum(numbers) / LEAF
