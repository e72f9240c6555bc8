"""Fitting a picture of any size to the recipe's, a strip at a time so that it is never copied whole."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from dr_dask.sources.images.recipe import PixelRecipe

Size = tuple[int, int]
Box = tuple[float, float, float, float]
Turn = tuple[bool, bool, bool]
"""Whether to swap the axes, then mirror left to right, then top to bottom."""
Strips = Callable[[int, int], Image.Image]
"""Rows `top` to `bottom` of an upright picture, in mode L, RGB or F."""

STRIP_PIXELS = 2_000_000
THINNEST = 16
"""A model enlarges a picture's short side to its own, so the ends of a thinner one are cut off first."""
BICUBIC = Image.Resampling.BICUBIC

TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
"""What sets an EXIF orientation upright."""
UPRIGHT = (False, False, False)


def fit(strips: Strips, size: Size, box: Box, recipe: PixelRecipe) -> np.ndarray:
    """The part `box` of a picture of `size` -> (height, width, channels). Padding is 0, or NaN in mode F."""
    box, target = _placement(box, recipe)
    pixels = np.asarray(_resized(strips, size, box, target)).reshape(target[1], target[0], -1)
    return _padded(pixels, recipe.size) if recipe.resize == "pad" else pixels


def _placement(box: Box, recipe: PixelRecipe) -> tuple[Box, Size]:
    """The part of the picture that is kept, and the size that it gets."""
    width, height = box[2] - box[0], box[3] - box[1]
    if recipe.resize == "crop":
        return _middle(box, recipe.size), recipe.size
    if recipe.resize == "pad":
        return box, _scaled(width, height, min(recipe.size[0] / width, recipe.size[1] / height))
    if recipe.resize == "shrink":
        width, height = min(width, THINNEST * height), min(height, THINNEST * width)
        scale = min(1, max(recipe.size[0] / width, recipe.size[1] / height))
        return _middle(box, (width, height)), _scaled(width, height, scale)
    return box, recipe.size


def _resized(strips: Strips, size: Size, box: Box, target: Size) -> Image.Image:
    """Pillow resamples along rows and then along columns, so strips give the same pixels as one call."""
    rows = max(1, STRIP_PIXELS // size[0])
    if size[1] <= rows:
        return strips(0, size[1]).resize(target, BICUBIC, box)
    narrow = Image.new(strips(0, 1).mode, (target[0], size[1]))
    for top in range(0, size[1], rows):
        strip = strips(top, min(top + rows, size[1]))
        across = (box[0], 0, box[2], strip.height)
        narrow.paste(strip.resize((target[0], strip.height), BICUBIC, across), (0, top))
    return narrow.resize(target, BICUBIC, (0, box[1], target[0], box[3]))


def _middle(box: Box, shape: tuple[float, float]) -> Box:
    """The largest centred part of `box` with the proportions of `shape`."""
    left, top, right, bottom = box
    x = max(0, right - left - (bottom - top) * shape[0] / shape[1]) / 2
    y = max(0, bottom - top - (right - left) * shape[1] / shape[0]) / 2
    return left + x, top + y, right - x, bottom - y


def _scaled(width: float, height: float, scale: float) -> Size:
    return max(1, round(width * scale)), max(1, round(height * scale))


def _padded(pixels: np.ndarray, frame: Size) -> np.ndarray:
    x, y = frame[0] - pixels.shape[1], frame[1] - pixels.shape[0]
    margins = ((round(y / 2), y - round(y / 2)), (round(x / 2), x - round(x / 2)), (0, 0))
    return np.pad(pixels, margins, constant_values=0 if pixels.dtype == np.uint8 else np.nan)
