"""The loops of the audit's comparison of small square pictures.

A line of a picture is one vector of LINE lanes. Shorter lines lie end to end, and a vector runs on into the
next, so every such array ends in LINE spare values.
"""

import numpy as np

from dr_dask.core.neighbors.kernels import lanes
from dr_dask.core.neighbors.kernels.lanes import add_product, at, converted, filled, kernel, load, store
from dr_dask.core.neighbors.structs import F32, F64, I64, LINE, U8

HALF, PARTS = LINE // 2, 5


@kernel
def blur(pictures: U8, count: int, weights: F32, across: F32, size: int, space: F32, blurred: F32) -> None:
    """pictures (count, LINE, LINE) -> weights @ picture @ across, of which `size` columns are kept."""
    lines = at(space, LINE * LINE)
    for picture in range(count):
        for y in range(LINE):
            store(space, y * LINE, converted(load(pictures, (picture * LINE + y) * LINE, LINE), np.float32))
        _times(weights, size, space, LINE, lines)
        _times(lines, size, across, size, at(blurred, picture * size * size))


@kernel
def _times(left: F32, rows: int, right: F32, pitch: int, product: F32) -> None:
    for row in range(rows):
        even = odd = filled(np.float32(0), LINE)
        for place in range(0, LINE, 2):
            even = add_product(even, load(right, place * LINE, LINE), left[row * LINE + place])
            odd = add_product(odd, load(right, (place + 1) * LINE, LINE), left[row * LINE + place + 1])
        store(product, row * pitch, even + odd)


@kernel
def pool_edges(
    pictures: F32, count: int, side: int, tuning: F32, directions: int, pooling: F32, space: F32, pooled: F32
) -> None:
    """pictures (count, side, side), with side under HALF -> (count, direction, 3, 3) strengths of edges.

    tuning (direction, 3) mixes a slope's two parts and its length. pooling (3, HALF) weighs places.
    """
    for number in range(count):
        picture = at(pictures, number * side * side)
        for y in range(side - 1):
            falling = load(picture, (y + 1) * side + 1, HALF) - load(picture, y * side, HALF)
            rising = load(picture, y * side + 1, HALF) - load(picture, (y + 1) * side, HALF)
            store(space, 3 * y * HALF, falling + rising)
            store(space, (3 * y + 1) * HALF, falling - rising)
            store(space, (3 * y + 2) * HALF, lanes.roots((falling * falling + rising * rising) * 2))
        for direction in range(directions):
            top = middle = bottom = filled(np.float32(0), HALF)
            for y in range(side - 1):
                mixed = filled(np.float32(0), HALF)
                for part in range(3):
                    mixed = add_product(
                        mixed, load(space, (3 * y + part) * HALF, HALF), tuning[3 * direction + part]
                    )
                mixed = lanes.larger(mixed, 0)
                top, middle = (
                    add_product(top, mixed, pooling[y]),
                    add_product(middle, mixed, pooling[HALF + y]),
                )
                bottom = add_product(bottom, mixed, pooling[2 * HALF + y])
            for row, band in enumerate((top, middle, bottom)):
                for column in range(3):
                    place = ((number * directions + direction) * 3 + row) * 3 + column
                    pooled[place] = lanes.pairwise_sum(band * load(pooling, column * HALF, HALF))


@kernel
def slope_products(
    ones: F32, others: F32, count: int, side: int, inside: F32, space: F32, products: F64
) -> None:
    """Pairs of pictures (count, side, side) -> (count, PARTS, PARTS) products of their parts' slopes.

    The parts are the difference, the mean, its square, and its sums beside and above and below each pixel.
    Slopes are diagonal. `inside` (LINE,) is 1 for the side - 3 of a line, and 0 beyond.
    """
    area, slopes, lines = LINE * LINE, at(space, PARTS * LINE * LINE), side - 3
    for pair in range(count):
        one, other = at(ones, pair * side * side), at(others, pair * side * side)
        for y in range(side - 2):
            here = (y + 1) * side + 1
            mean = _mean(one, other, here)
            store(space, y * LINE, load(one, here, LINE) - load(other, here, LINE))
            store(space, area + y * LINE, mean)
            store(space, 2 * area + y * LINE, mean * mean)
            store(space, 3 * area + y * LINE, _mean(one, other, here - 1) + _mean(one, other, here + 1))
            store(space, 4 * area + y * LINE, _mean(one, other, here - side) + _mean(one, other, here + side))
        for part in range(PARTS):
            own = at(slopes, 2 * part * area)
            for line in range(2 * lines):
                above, way = at(space, part * area + (line >> 1) * LINE), line & 1
                slope = load(above, LINE + 1 - way, LINE) - load(above, way, LINE)
                store(own, line * LINE, slope * load(inside, 0, LINE))
            for earlier in range(part + 1):
                total, theirs = filled(np.float32(0), LINE), at(slopes, 2 * earlier * area)
                for line in range(2 * lines):
                    total = add_product(total, load(own, line * LINE, LINE), load(theirs, line * LINE, LINE))
                square = at(products, pair * PARTS * PARTS)
                square[part * PARTS + earlier] = square[earlier * PARTS + part] = lanes.pairwise_sum(total)


@lanes.inlined
def _mean(one: F32, other: F32, place: int) -> F32:
    return (load(one, place, LINE) + load(other, place, LINE)) * 0.5


@kernel
def interpolate(
    pictures: F32, side: int, which: I64, count: int, maps: F32, places: F32, size: int, warped: F32
) -> None:
    """pictures (n, side, side), which (count,), maps (count, 2, 3), places (size,) -> (count, size, size)."""
    zero, last = np.float32(0), np.float32(side - 1.001)
    for i in range(count):
        picture, to = at(pictures, which[i] * side * side), at(maps, 6 * i)
        xx, xy, x0, yx, yy, y0 = to[0], to[1], to[2], to[3], to[4], to[5]
        for row in range(size):
            x_start, y_start = xy * places[row] + x0, yy * places[row] + y0
            for column in range(size):
                x = min(last, max(zero, xx * places[column] + x_start))
                y = min(last, max(zero, yx * places[column] + y_start))
                corner = at(picture, np.int32(y) * side + np.int32(x))
                x, y = x - np.float32(np.int32(x)), y - np.float32(np.int32(y))
                above = corner[0] + x * (corner[1] - corner[0])
                below = corner[side] + x * (corner[side + 1] - corner[side])
                warped[(i * size + row) * size + column] = above + y * (below - above)
