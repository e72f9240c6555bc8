"""Matrix products: in float64, summing every coordinate in one fixed order, and in whole numbers."""

import numpy as np

from dr_dask.core.neighbors.kernels.exact import row_of, value
from dr_dask.core.neighbors.kernels.lanes import (
    add_pairs,
    add_product,
    at,
    filled,
    kernel,
    load,
    store,
    view,
)
from dr_dask.core.neighbors.processor import target
from dr_dask.core.neighbors.structs import BLOCK, DEPTH, F32, F64, I16, I32, I64, PITCH, STRIP, U32, Matrix

PANEL = target().panel
WIDE, WIDE_PAIRS = 2 * PANEL, 4 * PANEL


@kernel
def project(
    rows: Matrix, chosen: I64, count: int, mean: F64, panels: F64, width: int, space: F64, reduced: F64
) -> None:
    """panels (panel, feature, PANEL) -> reduced (count, width)."""
    features, panel_count = rows.stride, (width + PANEL - 1) // PANEL
    centred, sums = space, at(space, BLOCK * PITCH)  # (BLOCK, PITCH) and (panel, BLOCK, PANEL)
    for first in range(0, count, BLOCK):
        held = min(BLOCK, count - first)
        for place in range(panel_count * BLOCK * PANEL):
            sums[place] = 0.0
        for start in range(0, features, DEPTH):
            depth = min(DEPTH, features - start)
            _centre(rows, at(chosen, first), held, mean, start, depth, centred)
            for panel in range(panel_count):
                weights = at(panels, (panel * features + start) * PANEL)
                for row in range(0, held, STRIP):
                    _add_strip(
                        at(centred, row * PITCH), weights, depth, at(sums, (panel * BLOCK + row) * PANEL)
                    )
        for row in range(held):
            for column in range(width):
                place = (column // PANEL * BLOCK + row) * PANEL + column % PANEL
                reduced[(first + row) * width + column] = sums[place]


@kernel
def _centre(rows: Matrix, chosen: I64, count: int, mean: F64, start: int, depth: int, centred: F64) -> None:
    for place in range(count):
        row = row_of(rows, chosen[place])
        for feature in range(depth):
            centred[place * PITCH + feature] = (
                value(row, rows.itemsize, start + feature) - mean[start + feature]
            )


@kernel
def _add_strip(rows: F64, panel: F64, depth: int, sums: F64) -> None:
    a, b, c = load(sums, 0, PANEL), load(sums, PANEL, PANEL), load(sums, 2 * PANEL, PANEL)
    d, e, f = load(sums, 3 * PANEL, PANEL), load(sums, 4 * PANEL, PANEL), load(sums, 5 * PANEL, PANEL)
    for feature in range(depth):
        weights, column = load(panel, feature * PANEL, PANEL), at(rows, feature)
        a, b = add_product(a, weights, column[0]), add_product(b, weights, column[PITCH])
        c, d = add_product(c, weights, column[2 * PITCH]), add_product(d, weights, column[3 * PITCH])
        e, f = add_product(e, weights, column[4 * PITCH]), add_product(f, weights, column[5 * PITCH])
    for row, total in enumerate((a, b, c, d, e, f)):
        store(sums, row * PANEL, total)


@kernel
def estimate(
    rows: Matrix,
    chosen: I64,
    count: int,
    panels: I16,
    factor: F64,
    offset: F64,
    width: int,
    space: I16,
    sums: I32,
    points: F32,
) -> None:
    """Rows of bytes times whole weights, then times `factor` plus `offset`. space is (BLOCK, pair, 2)."""
    pairs = (rows.stride + 1) // 2
    for first in range(0, count, BLOCK):
        held = min(BLOCK, count - first)
        for place in range(held):
            row, widened = row_of(rows, chosen[first + place]), at(space, 2 * place * pairs)
            for feature in range(rows.stride):
                widened[feature] = row[feature]
        for start in range(0, width, WIDE):
            for row in range(0, held, STRIP):
                strip = at(view(space, np.uint32), row * pairs)
                _whole_strip(strip, at(panels, 2 * start * pairs), pairs, sums)
                for place in range(min(STRIP, held - row)):
                    point = at(points, (first + row + place) * width)
                    for column in range(start, min(start + WIDE, width)):
                        point[column] = sums[place * WIDE + column - start] * factor[column] + offset[column]


@kernel
def _whole_strip(rows: U32, panel: I16, pairs: int, sums: I32) -> None:
    a = b = c = d = e = f = filled(np.int32(0), WIDE)
    for pair in range(pairs):
        weights, column = load(panel, pair * WIDE_PAIRS, WIDE_PAIRS), at(rows, pair)
        a, b = add_pairs(a, weights, column[0]), add_pairs(b, weights, column[pairs])
        c, d = add_pairs(c, weights, column[2 * pairs]), add_pairs(d, weights, column[3 * pairs])
        e, f = add_pairs(e, weights, column[4 * pairs]), add_pairs(f, weights, column[5 * pairs])
    for row, total in enumerate((a, b, c, d, e, f)):
        store(sums, row * WIDE, total)
