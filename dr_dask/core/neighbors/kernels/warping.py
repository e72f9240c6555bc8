"""Reading square pictures through affine maps, for the comparison of near-copies."""

import numpy as np

from dr_dask.core.neighbors.kernels.lanes import at, kernel
from dr_dask.core.neighbors.structs import F32, I64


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
