"""Pictures of up to 8 bits a sample: orientation, transparency and colour."""

import numpy as np
from PIL import ExifTags, Image

from dr_dask.sources.images.geometry import TURNS, UPRIGHT, fit
from dr_dask.sources.images.recipe import PixelRecipe

BACKDROP = (128, 128, 128)
"""Shows through transparent pixels. White would hide a white drawing, and black a black one."""
DRAFT_MARGIN = 3
"""A JPEG is decoded at a reduced scale, but to at least this many times the size that is wanted."""


def orientation(image: Image.Image) -> tuple[bool, bool, bool]:
    """One of geometry.TURNS. Viewers show a picture as stored when its EXIF block is damaged."""
    try:
        return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), UPRIGHT)
    except Exception:
        return UPRIGHT


def plain_pixels(image: Image.Image, recipe: PixelRecipe) -> np.ndarray:
    """An opened image -> (height, width, channels) uint8."""
    mode = "RGB" if recipe.color else "L"
    margin = 1 if recipe.resize == "shrink" else DRAFT_MARGIN  # A model's size has a margin already.
    draft = image.draft(mode, (margin * max(recipe.size),) * 2)
    image.load()
    swap, mirror, flip = turn = orientation(image)
    order = slice(None, None, -1 if swap else 1)
    width, height = image.size[order]
    # A draft's last row and column can be fractions of a pixel, and turning moves them.
    across, down = (draft[1][2:] if draft else image.size)[order]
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


def _turned(image: Image.Image, turn: tuple[bool, bool, bool]) -> Image.Image:
    steps = (Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM)
    for wanted, step in zip(turn, steps, strict=True):
        if wanted:
            image = image.transpose(step)
    return image
