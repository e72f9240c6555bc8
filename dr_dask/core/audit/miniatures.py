"""Small grey squares, in which pictures of any size are compared.

Every product here is one picture's own, so that no result depends on the rows beside it.
"""

from functools import cache

import numpy as np

from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.structs import LINE

SIDE = LINE
BATCH = 256
"""Pictures handled at a time, so that they stay in the processor's cache."""
BATCH_VALUES = 2**20


def shrink(pictures: np.ndarray) -> np.ndarray:
    """pictures (n, y, x) or (n, y, x, channel) -> (n, SIDE, SIDE) uint8.

    Pictures of another type than uint8 are stretched, each from its lowest to its highest value.
    """
    pictures = pictures[..., None] if pictures.ndim == 3 else pictures
    count, height, width, channels = pictures.shape
    if pictures.dtype == np.uint8 and (height, width, channels) == (SIDE, SIDE, 1):
        return pictures[..., 0]
    small = np.empty((count, SIDE, SIDE), np.uint8)
    for part in batches(count, max(1, BATCH_VALUES // (height * width * channels))):
        grey = resize(_within_float32(pictures[part]), SIDE).mean(axis=1)
        small[part] = np.rint(grey if pictures.dtype == np.uint8 else _stretched(grey))
    return small


def resize(pictures: np.ndarray, side: int) -> np.ndarray:
    """(n, y, x, channel) -> (n, channel, side, side) float32."""
    planes = np.moveaxis(pictures, -1, 1).astype(np.float32, order="C")
    return _resampling(planes.shape[2], side) @ planes @ _resampling(planes.shape[3], side).T.copy()


def batches(count: int, size: int = BATCH) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


@cache
def _resampling(length: int, side: int) -> np.ndarray:
    """(side, length) weights of a triangle filter."""
    step = length / side
    apart = np.abs((np.arange(side)[:, None] + 0.5) * step - (np.arange(length) + 0.5))
    return _summing_to_one(np.maximum(1 - apart / max(step, 1), 0))


def _within_float32(pictures: np.ndarray) -> np.ndarray:
    if pictures.dtype == np.uint8:
        return pictures
    peak = np.abs(pictures).max(axis=(1, 2, 3), keepdims=True)
    return pictures / np.where(peak > 0, peak, 1)


def _stretched(grey: np.ndarray) -> np.ndarray:
    low, high = grey.min(axis=(1, 2), keepdims=True), grey.max(axis=(1, 2), keepdims=True)
    blank = high - low <= 1e-5 * np.abs(high)  # but for rounding
    return 255 * ((grey - low) / np.where(blank, np.inf, high - low))


def _summing_to_one(weights: np.ndarray) -> np.ndarray:
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def points(count: int, margin: float) -> np.ndarray:
    """Evenly spaced places along a side, in pixels from its middle, up to `margin` from the outer pixels."""
    reach = (SIDE - 1) / 2 - margin
    return np.linspace(-reach, reach, count, dtype=np.float32)


def blurring(places: np.ndarray, sigma: float, border: int = 0) -> np.ndarray:
    """(places, SIDE) Gaussian weights, which give none to `border` pixels at either end."""
    weights = np.exp(-0.5 * np.square((places[:, None] - points(SIDE, 0)) / sigma))
    weights[:, :border] = weights[:, SIDE - border :] = 0
    return _summing_to_one(np.where(weights > 1e-6, weights, 0))


def with_spare(count: int, side: int) -> np.ndarray:
    """Blank float32 pictures, followed in memory by the spare values that kernels run on into."""
    return np.zeros(count * side * side + LINE, np.float32)[:-LINE].reshape(count, side, side)


def blur(miniatures: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, SIDE, SIDE) uint8 -> weights @ miniature @ weights.T, `with_spare`."""
    count, size = len(miniatures), len(weights)
    across, blurred = np.zeros((SIDE, SIDE), np.float32), with_spare(count, size)
    across[:, :size] = weights.T
    pictures, space = np.ascontiguousarray(miniatures, np.uint8), with_spare(2, SIDE)
    Kernel("blur")(pictures, count, weights, across, size, space, blurred)
    return blurred


def warp(pictures: np.ndarray, which: np.ndarray, maps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Reads each of pictures[which] where its map (2, 3) takes (x, y, 1), for x and y in `places`.

    pictures (n, s, s) are float32 and span a miniature. -> (len(which), places, places)
    """
    middle = (pictures.shape[1] - 1) / 2
    maps = maps * (2 * middle / (SIDE - 1))
    maps[:, :, 2] += middle
    warped = with_spare(len(which), len(places))
    pictures, maps, places = (np.ascontiguousarray(part, np.float32) for part in (pictures, maps, places))
    which = np.ascontiguousarray(which, np.int64)
    Kernel("interpolate")(pictures, pictures.shape[1], which, len(which), maps, places, len(places), warped)
    return warped
