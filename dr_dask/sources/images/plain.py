"""Pictures of up to 8 bits a sample: orientation, transparency and colour."""

import numpy as np
from PIL import ExifTags, Image

from dr_dask.sources.images.geometry import TURNS, UPRIGHT, Turn, fit
from dr_dask.sources.images.recipe import PixelRecipe

BACKDROP = (128, 128, 128)
"""Shows through transparent pixels. White would hide a white drawing, and black a black one."""


def orientation(image: Image.Image) -> Turn:
    """Viewers show a picture as stored when its EXIF block is damaged."""
    try:
        return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), UPRIGHT)
    except Exception:
        return UPRIGHT


def upright_array(image: Image.Image) -> np.ndarray:
    """What a PIL image shows: grey or RGB, with alpha only where it has transparency."""
    image.load()
    image = _turned(image, orientation(image))
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        return np.asarray(image)
    grey = image.mode in ("1", "L")
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "L" if grey else "RGB"))


def plain_pixels(
    image: Image.Image, recipe: PixelRecipe, turn: Turn = UPRIGHT, extent: tuple[float, float] | None = None
) -> np.ndarray:
    """(height, width, channels) uint8. `extent` is the size where the last row and column are fractions."""
    if recipe.shape[2] not in (1, 3):
        raise recipe.other_bands(Image.getmodebands(Image.getmodebase(image.mode)))
    mode = "RGB" if recipe.color else "L"
    swap, mirror, flip = turn
    (width, height), (across, down) = image.size, extent or image.size
    if swap:
        width, height, across, down = height, width, down, across
    left, top = (width - across) * mirror, (height - down) * flip
    box = (left, top, min(left + across, width), min(top + down, height))

    def strips(first: int, last: int) -> Image.Image:
        first, last = (height - last, height - first) if flip else (first, last)
        part = (first, 0, last, width) if swap else (0, first, width, last)
        return _turned(_opaque(image if last - first == height else image.crop(part), mode), turn)

    return fit(strips, (width, height), box, recipe)


def _opaque(image: Image.Image, mode: str) -> Image.Image:
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, BACKDROP)
        image.paste(layer, mask=layer)
    elif image.mode == "LAB":
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode)


def _turned(image: Image.Image, turn: Turn) -> Image.Image:
    steps = (Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM)
    for wanted, step in zip(turn, steps, strict=True):
        if wanted:
            image = image.transpose(step)
    return image
