"""Reading deep files in full. Pillow keeps only the top 8 bits of colour, and knows few kinds of TIFF."""

import io
import logging
from typing import Any

import numpy as np
from PIL import Image

from dr_dask.sources.images.bands import RGB, channel_series, page_bands, series_values
from dr_dask.sources.images.deep import Samples, band_pixels, deep_pixels, mirror_point
from dr_dask.sources.images.geometry import TURNS, UPRIGHT
from dr_dask.sources.images.plain import orientation
from dr_dask.sources.images.recipe import Decoded, PixelRecipe, Unreadable

# Both log remarks on files that they read well, and raise on those that they cannot.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)

WHITE_IS_ZERO, BLACK_IS_ZERO = range(2)
"""With RGB, TIFF's kinds of picture that can be measurements. Inks, palettes and Lab are not."""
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


def tiff_pixels(content: bytes, recipe: PixelRecipe) -> Decoded | None:
    """The first page, or all the channels of the first plane; None if Pillow reads the file in full."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        recipe.admit(page.imagewidth, page.imagelength)
        if page.is_tiled:  # A tile is decoded whole, however small the picture.
            recipe.admit(page.tilewidth, page.tilelength * page.tiledepth)
        if page.dtype is None:
            return None
        if page.dtype.kind == "c":
            raise Unreadable("holds complex numbers")
        if recipe.bands and _lacks_pages(file, content):  # They may have been channels.
            raise Unreadable("the TIFF file is truncated")
        turn = TURNS.get(page.tags.valueof("Orientation", 1), UPRIGHT)
        if recipe.bands and (series := channel_series(file)):
            values, planes = series_values(series, recipe)
            return band_pixels(values, turn, recipe)._replace(pages=planes)
        kind, bands = page.tags.valueof("PhotometricInterpretation", BLACK_IS_ZERO), page_bands(page)
        padded = kind == RGB and bands == 4 and (recipe.shape[2] == 3 or not recipe.bands)
        if recipe.bands and bands and not padded:
            recipe.admit(page.imagewidth, page.imagelength, bands)
            return band_pixels(_page_values(page, len(content)), turn, recipe)._replace(pages=len(file.pages))
        if kind > RGB or page.dtype in (np.uint8, bool):
            return None
        if bands and not padded:
            raise Unreadable(f"has {bands} bands, and the stored rows were made of grey or RGB")
        values = _page_values(page, len(content))[..., : 3 if padded else None]
        samples = Samples(values, turn, premultiplied=page.extrasamples[:1] == (1,))
        if kind == WHITE_IS_ZERO:
            most = {"u": 2**page.bitspersample - 1, "i": -1, "f": 1}[page.dtype.kind]
            samples = Samples(values, turn, -1, mirror_point(recipe, 0, most))
        return deep_pixels(samples, recipe)._replace(pages=len(file.pages))


def _lacks_pages(file: Any, content: bytes) -> bool:
    """Whether the last page that is there points to another, past the end."""
    at = file.pages.next_page_offset
    pointer = content[at : at + file.tiff.offsetsize]
    return int.from_bytes(pointer, "little" if file.byteorder == "<" else "big") + 2 > len(content)


def _page_values(page: Any, file_bytes: int) -> np.ndarray:
    """(height, width, samples)."""
    if max(np.add(page.dataoffsets, page.databytecounts)) > file_bytes:
        raise Unreadable("the TIFF file is truncated")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
