"""Pictures of more than 8 bits a sample. They keep their own numbers until the job's range is known."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PIL import Image

from dr_dask.sources.images.geometry import STRIP_PIXELS, UPRIGHT, Turn, fit
from dr_dask.sources.images.recipe import Decoded, PixelRecipe, Unreadable

LUMA = np.array([0.299, 0.587, 0.114])
"""The weights of Pillow's convert("L")."""
LARGEST = 1e37
"""Beyond this, resampling overflows float32. Maps use such numbers to mean "no data"."""


@dataclass(frozen=True)
class Samples:
    """A decoded picture as an array."""

    values: np.ndarray
    """(height, width, channels): grey or RGB, and then alpha if there is any."""
    turn: Turn = UPRIGHT
    slope: float = 1
    intercept: float = 0
    """Brightness is `slope * value + intercept`."""
    premultiplied: bool = False

    def upright(self) -> np.ndarray:
        swap, mirror, flip = self.turn
        values = self.values.swapaxes(0, 1) if swap else self.values
        return values[:: -1 if flip else 1, :: -1 if mirror else 1]

    def split(self, strip: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Rows of `values` -> brightness, which is NaN where there is none, and opacity from 0 to 1."""
        colors = 3 if strip.shape[2] >= 3 else 1
        brightness, opacity = strip[..., :colors].astype(np.float64), None
        if strip.shape[2] > colors:
            opacity = strip[..., colors:] / (1 if strip.dtype.kind == "f" else np.iinfo(strip.dtype).max)
            opacity = np.clip(np.nan_to_num(opacity), 0, 1)
            if self.premultiplied:
                np.divide(brightness, opacity, out=brightness, where=opacity > 0)
            brightness[opacity[..., 0] == 0] = np.nan
        if strip.dtype.kind == "f":
            brightness[np.abs(brightness) > LARGEST] = np.nan
        brightness *= self.slope
        brightness += self.intercept
        return brightness, opacity


def deep_pixels(samples: Samples, recipe: PixelRecipe) -> Decoded:
    """float32 pixels within the picture's own extremes, and those extremes."""
    values = samples.upright()
    height, width, channels = values.shape
    darkest, backdrop, brightest = _levels(samples)
    if recipe.shape[2] not in (1, 3):
        raise recipe.other_bands(3 if channels >= 3 else 1)

    def strips(channel: int | None, top: int, bottom: int) -> Image.Image:
        brightness, opacity = samples.split(values[top:bottom])
        brightness[np.isnan(brightness)] = darkest
        if opacity is not None:
            brightness = brightness * opacity + backdrop * (1 - opacity)
        plane = brightness @ LUMA if channel is None else brightness[..., channel]
        return Image.fromarray(plane.astype(np.float32, order="C"))

    wanted = [0] if channels < 3 else [0, 1, 2] if recipe.color else [None]
    planes = [fit(partial(strips, c), (width, height), (0, 0, width, height), recipe) for c in wanted]
    pixels = np.concatenate(planes * (recipe.shape[2] // len(planes)), axis=2)
    return Decoded(np.clip(pixels, darkest, brightest), darkest, brightest)


def band_pixels(values: np.ndarray, turn: Turn, recipe: PixelRecipe) -> Decoded:
    """(height, width, bands) -> all the bands with `color`, and otherwise their mean."""
    count, grey = values.shape[2], replace(recipe, color=False)
    if recipe.color and count == recipe.shape[2]:
        # Band by band, since a strip of hundreds of them would not fit in memory.
        bands = [values[..., band : band + 1] for band in range(count)]
    elif recipe.color and recipe.resize != "shrink":  # A model takes any number, as grey.
        raise recipe.other_bands(count)
    else:
        bands = [values.mean(axis=2, dtype=np.float64, keepdims=True)]
    planes = [deep_pixels(Samples(band, turn), grey) for band in bands]
    pixels = np.concatenate([plane.pixels for plane in planes] * (recipe.shape[2] // len(planes)), axis=2)
    if values.dtype == np.uint8:
        return Decoded(np.rint(np.nan_to_num(pixels)).astype(np.uint8))
    return Decoded(pixels, min(plane.low or 0 for plane in planes), max(plane.high or 0 for plane in planes))


def _levels(samples: Samples) -> tuple[float, float, float]:
    """The darkest visible value, the grey that shows through transparent pixels, and the brightest."""
    values = samples.values
    low, high, clear = np.nan, np.nan, False
    rows = max(1, STRIP_PIXELS // values.shape[1])
    for top in range(0, len(values), rows):
        brightness, opacity = samples.split(values[top : top + rows])
        low = np.fmin.reduce(brightness, axis=None, initial=low)
        high = np.fmax.reduce(brightness, axis=None, initial=high)
        clear = clear or (opacity is not None and opacity.min() < 1)
    if clear and not low < high:
        # A drawing in one colour would vanish on a backdrop of that colour.
        grey = 0.5 if values.dtype.kind == "f" else np.iinfo(values.dtype).max / 2
        return float(np.fmin(low, grey)), grey, float(np.fmax(high, grey))
    if np.isnan(low):
        raise Unreadable("holds no finite value")
    return float(low), float(low + high) / 2, float(high)


def mirror_point(recipe: PixelRecipe, least: float, most: float) -> float:
    """A negative's values are subtracted from this, which maps the range in use onto itself."""
    return sum(recipe.range or (least, most))
