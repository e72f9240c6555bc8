"""JPEG: decoded at a reduced scale, which halves the time, and strictly, since Pillow paints damage grey."""

import io
import math
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import Image

from dr_dask.sources.images.geometry import UPRIGHT
from dr_dask.sources.images.plain import orientation, plain_pixels
from dr_dask.sources.images.recipe import PixelRecipe, Unreadable

END_OF_IMAGE = b"\xff\xd9"
"""Some cameras leave this mark out of a whole picture."""
CUT_SHORT = "the JPEG file is truncated or damaged"
MARGIN = 2.25
"""The reduced picture is at least this many times the size wanted. At 2 the mean error nears half a level."""
DAMAGE = ("premature end", "bad huffman code", "bad arithmetic code", "instead of rst")
"""libjpeg's warnings that mean lost picture. Its others are about padding and odd headers."""
SCAN = b"\xff\xda"
BARE = {bytes([0xFF, marker]) for marker in b"\xe0\xfe\xdb\xc0\xc4\xdd"}
"""JFIF, comments, and a baseline picture's frame and tables."""


def jpeg_pixels(content: bytes, recipe: PixelRecipe) -> np.ndarray:
    """The first picture of a file. Further ones are previews and gain maps, not pages."""
    if _is_bare(content):  # Pillow's reading of the header would add a tenth to the time
        with suppress(ValueError):
            height, width, space, _ = simplejpeg.decode_jpeg_header(content)
            size = int(width), int(height)
            mode, factor, extent = _reduction(size, space in ("CMYK", "YCCK"), recipe)
            return plain_pixels(_strictly(content, mode, size, factor), recipe, UPRIGHT, extent)
    file = io.BytesIO(content)
    header = Image.open(file, formats=["JPEG"])
    mode, factor, extent = _reduction(header.size, header.mode == "CMYK", recipe)
    ended = content.rfind(END_OF_IMAGE, file.tell()) >= 0
    if not ended and header.info.get("progressive"):  # Cut between two scans, it would pass as blurred.
        raise Unreadable(CUT_SHORT)
    try:
        picture = _strictly(content if ended else content + END_OF_IMAGE, mode, header.size, factor)
    except ValueError as warning:
        if not ended or any(words in str(warning).lower() for words in DAMAGE):
            raise Unreadable(CUT_SHORT) from None
        header.draft(mode, (int(extent[0]), int(extent[1])))
        picture = header
    return plain_pixels(picture, recipe, orientation(header), extent)


def _is_bare(content: bytes) -> bool:
    """Whether the file is whole and has no metadata, and so no orientation."""
    at = 2
    while content[at : at + 2] in BARE:
        at += 2 + int.from_bytes(content[at + 2 : at + 4])
    return content.startswith(SCAN, at) and content.endswith(END_OF_IMAGE)


def _reduction(
    size: tuple[int, int], has_inks: bool, recipe: PixelRecipe
) -> tuple[str, int, tuple[float, float]]:
    """The mode to decode in, the factor to shrink by, and the size that this leaves."""
    recipe.admit(*size)
    least = max(recipe.size) * (1 if recipe.resize == "shrink" else MARGIN)  # A model's size has its margin.
    factor = next((f for f in (8, 4, 2) if min(size) >= f * least), 1)
    return (
        "CMYK" if has_inks else "RGB" if recipe.color else "L",
        factor,
        (size[0] / factor, size[1] / factor),
    )


def _strictly(content: bytes, mode: str, size: tuple[int, int], factor: int) -> Image.Image:
    width, height = (math.ceil(side / factor) if factor > 1 else 0 for side in size)
    space = "GRAY" if mode == "L" else mode
    values = simplejpeg.decode_jpeg(content, space, min_width=width, min_height=height, strict=True)
    # Inks are stored inverted, as Adobe's programs began.
    layout = "CMYK;I" if mode == "CMYK" else mode
    return Image.frombuffer(mode, values.shape[1::-1], values.data, "raw", layout, 0, 1)
