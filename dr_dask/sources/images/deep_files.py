"""Reading deep files in full. Pillow keeps only the top 8 bits of colour, and knows few kinds of TIFF."""

import io
import logging
from typing import Any

import numpy as np
from PIL import Image

from dr_dask.sources.images.deep import Samples, mirror_point
from dr_dask.sources.images.geometry import TURNS, UPRIGHT
from dr_dask.sources.images.plain import orientation
from dr_dask.sources.images.recipe import PixelRecipe, Unreadable

# Both log remarks on files that they read well, and raise on those that they cannot.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = range(3)
"""TIFF's kinds of picture that can be measurements. Inks, palettes and Lab have a scale of their own."""
EXIF_TEXTS = {"Raw profile type exif", "xmp"}


def deep_samples(image: Image.Image, content: bytes) -> Samples | None:
    """The samples of an opened PNG, JPEG 2000 or PNM file; None if 8 bits hold them."""
    if image.format == "PNG" and content[24] == 16:
        import imagecodecs

        # Asking a PNG for its EXIF block decodes it, so that is done only where there is one.
        turn = orientation(image) if b"eXIf" in content or image.info.keys() & EXIF_TEXTS else UPRIGHT
        image.close()
        return Samples(np.atleast_3d(imagecodecs.png_decode(content)), turn)
    if image.format == "JPEG2000" and _jpeg2000_bits(content) > 8:
        import imagecodecs

        return Samples(np.atleast_3d(imagecodecs.jpeg2k_decode(content, planar=False)))
    return _pnm(image, content) if image.format == "PPM" else None


def _jpeg2000_bits(content: bytes) -> int:
    """From the first component in the codestream's SIZ segment."""
    return (content[content.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1


def _pnm(image: Image.Image, content: bytes) -> Samples | None:
    """Pillow would scale these by the header's maximum, but --range is in the file's own numbers."""
    if image.mode == "F":
        return Samples(np.atleast_3d(np.asarray(image)))
    codec, _, offset, arguments = image.tile[0]  # type: ignore[attr-defined]
    if image.mode != "I" and not (codec != "raw" and image.mode == "RGB" and arguments[-1] > 255):
        return None
    count = image.width * image.height * len(image.getbands())
    if codec == "ppm_plain":
        values = np.fromstring(content[offset:], np.uint16, sep=" ")[:count]
    else:
        values = np.frombuffer(content, ">u2", count, offset)
    return Samples(values.reshape(image.height, image.width, -1))


def deep_tiff(content: bytes, recipe: PixelRecipe) -> tuple[Samples, int] | None:
    """The first page and the number of pages; None if Pillow reads the file in full."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        recipe.admit(page.imagewidth, page.imagelength)
        if page.is_tiled:  # A tile is decoded whole, however small the picture.
            recipe.admit(page.tilewidth, page.tilelength * page.tiledepth)
        kind = page.tags.valueof("PhotometricInterpretation", BLACK_IS_ZERO)
        if kind > RGB or page.dtype is None or page.dtype in (np.uint8, bool):
            return None
        values = _page_values(page, 3 if kind == RGB else 1, len(content))
        turn = TURNS.get(page.tags.valueof("Orientation", 1), UPRIGHT)
        samples = Samples(values, turn, premultiplied=page.extrasamples[:1] == (1,))
        if kind == WHITE_IS_ZERO:
            most = {"u": 2**page.bitspersample - 1, "i": -1, "f": 1}[page.dtype.kind]
            samples = Samples(values, turn, -1, mirror_point(recipe, 0, most))
        return samples, len(file.pages)


def _page_values(page: Any, colors: int, file_bytes: int) -> np.ndarray:
    """(height, width, channels), with alpha only where the file declares it."""
    if page.dtype.kind == "c":
        raise Unreadable("holds complex numbers")
    channels = colors + (page.extrasamples[:1] in ((1,), (2,)))
    if page.samplesperpixel > (4 if colors == 3 else channels):
        raise Unreadable(f"has {page.samplesperpixel} bands; expected grey or RGB, with or without alpha")
    if max(np.add(page.dataoffsets, page.databytecounts)) > file_bytes:
        raise Unreadable("the TIFF file is truncated")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return (planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2))[..., :channels]
