"""Whether two pictures are copies: lay one over the other, and see how much fine detail still differs.

Distance alone cannot tell a turned or dimmed copy from another picture of the same kind. The overlay is an
affine map with a gain, an offset and a blur, found by inverse compositional Gauss-Newton steps (Baker and
Matthews, 2004) on a coarse grid, where most pairs are given up for little.
"""

from typing import NamedTuple

import numpy as np

from dr_dask.core.audit.miniatures import SIDE, batches, blur, blurring, points, warp, with_spare
from dr_dask.core.neighbors.native import Kernel

STRICT = 0.016
"""The most mismatch between copies, unless something else speaks for the pair."""
LONE, LONE_LIMIT = 0.25, 0.05
"""A pair as little crowded as this may differ by more, as a heavily compressed copy does."""
CORE, CORE_LIMIT = slice(11, 21), 0.2
"""So may a pair with one middle. A small turn without interpolation leaves that, and roughens the rest."""
SAME_CORE = ([0.4, 0.7], [0.15, 0.01])
"""By crowding, the most that may differ in one middle."""
MOST_STRETCH, MOST_SHIFT, MOST_GAIN = 0.25, 0.15 * SIDE, 1.8
"""Two copies of one picture may have been changed in opposite ways, so these allow for twice the change."""
LEAST_DETAIL = 0.05
"""Squared grey levels a pixel. Less is rounding, and says nothing about where a picture came from."""
STEPS = 4
COARSE_SHARE = 0.4
"""Copies differ less in outline than in detail: by at most this share of their limit."""
UNSETTLED = 0.1
"""How much more may differ after a step, for each squared pixel that it moved."""
SETTLED = 0.01

# Both grids keep clear of the border, which a crop may have removed or a turn filled in.
COARSE_BLUR, COARSE_GRID = blurring(points(SIDE, 0), 1.4), points(10, 4.5)
FINE_BLUR, FINE_GRID = blurring(points(SIDE, 0), 1.0), points(28, 2)
INNER_BLUR = blurring(FINE_GRID, 1.0)


class Overlays(NamedTuple):
    pair: np.ndarray
    maps: np.ndarray
    """(overlay, 2, 3), from places in a pair's first picture to places in its second."""


def mismatch(miniatures: np.ndarray, pairs: np.ndarray, crowding: np.ndarray) -> np.ndarray:
    """miniatures (n, SIDE, SIDE), pairs (p, 2) of places in it, crowding (p,) -> (p,) float32.

    The share of fine detail that differs, where the two are copies; infinity where they are not.
    `crowding` is the distance of the pair's signatures, as a share of that to farther neighbours.
    It is fastest where pairs with the same first picture stand together.
    """
    found = np.full(len(pairs), np.inf, np.float32)
    for part in batches(len(pairs), 512):
        rows, places = np.unique(pairs[part], return_inverse=True)
        limits = _limits(miniatures[:, CORE, CORE][pairs[part]], crowding[part])
        overlays = _align(blur(miniatures[rows], COARSE_BLUR), places, limits)
        for some in batches(len(overlays.pair), 128):
            pair, maps = part.start + overlays.pair[some], overlays.maps[some]
            left = _detail_left(miniatures[pairs[pair, 0]], miniatures[pairs[pair, 1]], maps)
            same = left <= limits[overlays.pair[some]]
            np.minimum.at(found, pair[same], left[same])
    return found


def _limits(cores: np.ndarray, crowding: np.ndarray) -> np.ndarray:
    """cores (p, 2, y, x) -> (p,) the most mismatch for each pair."""
    cores = cores.astype(np.float32)
    gram = _gram((cores[..., 1:, 1:] - cores[..., :-1, :-1]).reshape(len(cores), 2, -1))
    least = np.sqrt((1 - np.interp(crowding, *SAME_CORE)) * gram[:, 0, 0] * gram[:, 1, 1])
    return np.select([gram[:, 0, 1] > least, crowding <= LONE], [CORE_LIMIT, LONE_LIMIT], STRICT)


def _align(pictures: np.ndarray, pairs: np.ndarray, limits: np.ndarray) -> Overlays:
    """The overlays, plain or mirrored, under which a pair's outlines agree."""
    firsts, template = np.unique(pairs[:, 0], return_inverse=True)
    changes = _changes(pictures, firsts)
    inverse = np.linalg.inv(_gram(changes))
    pair, maps = np.arange(len(pairs)).repeat(2), _unmoved(2 * len(pairs))
    maps[1::2, 0, 0] = -1
    settled = []
    for step in range(1, STEPS + 1):
        seen = warp(pictures, pairs[pair, 1], maps, COARSE_GRID).reshape(-1, changes.shape[2])
        left, moves = _regress(seen, changes[template[pair]], inverse[template[pair]])
        maps = maps - maps[:, :, :2] @ moves
        moved = np.square(moves * [SIDE / 4, SIDE / 4, 1]).sum(axis=(1, 2)) * (step < STEPS)
        hopeful = left <= np.minimum(COARSE_SHARE * limits[pair] + UNSETTLED * moved, 0.5)
        done, going = hopeful & (moved < SETTLED) & _slight(maps), hopeful & (moved >= SETTLED)
        settled.append((pair[done], maps[done]))
        pair, maps = pair[going], maps[going]
    return Overlays(*map(np.concatenate, zip(*settled, strict=True)))


def _changes(pictures: np.ndarray, which: np.ndarray) -> np.ndarray:
    """(which, 8, place): how each picture changes with its gain, each entry of a map, and its blur."""
    side, step = len(COARSE_GRID), COARSE_GRID[1] - COARSE_GRID[0]
    wider = np.concatenate([COARSE_GRID[:1] - step, COARSE_GRID, COARSE_GRID[-1:] + step])
    picture = warp(pictures, which, _unmoved(len(which)), wider)
    middle, left, right, above, below = (part.reshape(len(which), -1) for part in _neighborhood(picture))
    across, down = (right - left) / (2 * step), (below - above) / (2 * step)
    x, y, bend = np.tile(COARSE_GRID, side), np.repeat(COARSE_GRID, side), left + right + above + below
    changes = np.stack(
        [middle, across * x, across * y, across, down * x, down * y, down, bend - 4 * middle], 1
    )
    return _centred(changes)


def _regress(seen: np.ndarray, changes: np.ndarray, inverse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of what is seen that the changes leave unexplained, and the move (2, 3) among them."""
    seen = _centred(seen)
    along = np.matvec(changes, seen)
    amounts = np.matvec(inverse, along)
    left = 1 - np.vecdot(along, amounts) / (np.vecdot(seen, seen) + 1e-6)
    gain = amounts[:, :1]
    moves = amounts[:, 1:7] / np.maximum(gain, 0.1)
    return np.where(gain[:, 0] > 0.1, left, 1), moves.reshape(-1, 2, 3).astype(np.float32)


def _slight(maps: np.ndarray) -> np.ndarray:
    most = [[MOST_STRETCH, MOST_STRETCH, MOST_SHIFT]] * 2
    return (np.abs(np.abs(maps) - np.eye(2, 3)) <= most).all(axis=(1, 2))


def _detail_left(first: np.ndarray, second: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """The energy in the slopes of the pictures' difference, over that in the slopes of their mean.

    What a change of tone or of sharpness explains is taken out of the difference first.
    """
    count, side = len(maps), len(FINE_GRID)
    pictures = blur(first, INNER_BLUR), warp(blur(second, FINE_BLUR), np.arange(count), maps, FINE_GRID)
    one, other = (picture.reshape(count, -1) for picture in pictures)
    one[:], other[:] = _centred(one), _centred(other)
    gain = np.sqrt((np.vecdot(one, one) + 1e-6) / (np.vecdot(other, other) + 1e-6))
    other *= gain[:, None]
    gram, inside = np.empty((count, 5, 5)), (np.arange(SIDE) < side - 3).astype(np.float32)
    Kernel("slope_products")(one, other, count, side, inside, with_spare(15, SIDE), gram)
    gram = _invertible(gram, 2e-3)
    detail = gram[:, 1, 1]
    telling = (detail >= LEAST_DETAIL * 2 * (side - 2) ** 2) & (np.maximum(gain, 1 / gain) <= MOST_GAIN)
    return np.where(telling, 1 / (np.linalg.inv(gram)[:, 0, 0] * detail), np.inf)


def _neighborhood(pictures: np.ndarray) -> tuple[np.ndarray, ...]:
    """The inner pixels, then those to their left, to their right, above and below."""
    lines, columns = pictures[:, 1:-1], pictures[:, :, 1:-1]
    return lines[:, :, 1:-1], lines[:, :, :-2], lines[:, :, 2:], columns[:, :-2], columns[:, 2:]


def _gram(vectors: np.ndarray) -> np.ndarray:
    return _invertible((vectors @ vectors.transpose(0, 2, 1)).astype(np.float64), 1e-3)


def _invertible(gram: np.ndarray, least: float) -> np.ndarray:
    """With enough on its diagonal, even for a blank picture."""
    unit = np.eye(gram.shape[1])
    return gram * (1 + 1e-5 * unit) + least * unit


def _unmoved(count: int) -> np.ndarray:
    return np.tile(np.eye(2, 3, dtype=np.float32), (count, 1, 1))


def _centred(values: np.ndarray) -> np.ndarray:
    return values - np.vecdot(values, np.full(values.shape[-1], 1 / values.shape[-1], np.float32))[..., None]
