"""Rows to float32 points, and points to 8-bit codes."""

import numpy as np
from numba.extending import register_jitable

from dr_dask.core.neighbors.kernels.exact import prefetch_row, row_of, value
from dr_dask.core.neighbors.kernels.lanes import at, inlined, kernel, square_root, view
from dr_dask.core.neighbors.structs import CLIP, CODE, F32, F64, I8, I64, LEAF, Leaves, Matrix, Quantizer


@kernel
def centre_rows(
    rows: Matrix, chosen: I64, count: int, centre: F64, scale: float, width: int, points: F32
) -> None:
    for place in range(count):
        row, point = row_of(rows, chosen[place]), at(points, place * width)
        prefetch_row(rows, chosen[min(place + 3, count - 1)], width)
        for column in range(width):
            point[column] = _within((value(row, rows.itemsize, column) - centre[column]) * scale, CLIP)


@inlined
def _within(number: float, bound: float) -> float:
    """Even of a NaN, so that nothing later can go astray."""
    below = number if number < bound else bound
    return below if below > -bound else -bound


@register_jitable(error_model="numpy", fastmath={"reassoc", "nsz"})
def _round(point: F32, count: int, step: float, codes: I8) -> tuple[int, int, float, bool]:
    """Values beyond ±CODE steps are reflected back, again and again, which lengthens no distance.

    Returns the codes' sum, the sum of their squares, the squared distance that rounding moved them, and
    whether reflection moved them enough to matter.
    """
    total, squares, moved, beyond, inverse = np.int32(0), np.int32(0), 0.0, 0.0, 1 / (step * 4 * CODE)
    for column in range(count):
        turns = point[column] * inverse + 0.25
        reflected = _within(abs(turns - np.rint(turns)) * (4 * CODE) - CODE, CODE)
        beyond += abs(point[column] * inverse * (4 * CODE) - reflected)
        rounded = np.rint(reflected)
        code = np.int32(rounded)
        codes[column], moved = code, moved + (reflected - rounded) * (reflected - rounded)
        total, squares = np.int32(total + code), np.int32(squares + code * code)
    return int(total), int(squares), moved * step * step, beyond > count / 8


@inlined
def encode(quantizer: Quantizer, point: F32, segment: int, codes: I8) -> tuple[int, int, float, bool]:
    start, count = quantizer.edges[segment], quantizer.edges[segment + 1] - quantizer.edges[segment]
    codes[count] = 0
    return _round(at(point, start), count, quantizer.step[segment], codes)


@kernel
def pack(quantizer: Quantizer, leaves: Leaves, codes: I8, points: F32, first: int, count: int) -> None:
    """Fill the leaves from the one at member `first` with these points. `codes` has room for a segment."""
    segments, width = quantizer.segments, quantizer.edges[quantizer.segments]
    for start in range(0, count, LEAF):
        leaf, held = (first + start) // LEAF, min(LEAF, count - start)
        _bound(
            at(points, start * width), held, width, leaves.boxed, at(leaves.boxes, leaf * 3 * leaves.boxed)
        )
        packed = view(at(leaves.codes, leaf * quantizer.pairs[segments] * 2 * LEAF), np.uint16)
        for lane in range(LEAF):
            point, error = at(points, (start + min(lane, held - 1)) * width), 0.0
            for column in range(leaves.boxed):
                leaves.leading[(leaf * leaves.boxed + column) * LEAF + lane] = point[column]
            for segment in range(segments):
                total, squares, moved, reflected = encode(quantizer, point, segment, codes)
                leaves.reflected[leaf] |= reflected << lane
                leaves.bias[(leaf * segments + segment) * LEAF + lane] = (squares >> 1) - CODE * total
                error += moved
                leaves.error[segment] = max(leaves.error[segment], square_root(error))
                begin = quantizer.pairs[segment]
                for pair in range(quantizer.pairs[segment + 1] - begin):
                    packed[(begin + pair) * LEAF + lane] = view(codes, np.uint16)[pair]


@kernel
def _bound(points: F32, count: int, width: int, boxed: int, box: F32) -> None:
    for column in range(boxed):
        low, high, total = points[column], points[column], 0.0
        for place in range(count):
            number = points[place * width + column]
            low, high, total = min(low, number), max(high, number), total + number
        box[column], box[boxed + column], box[2 * boxed + column] = low, high, total / count
