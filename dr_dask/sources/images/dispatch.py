"""Sends each file to the reader for its content, and turns whatever goes wrong into a reason."""

import importlib
import io
import re
import warnings
from functools import cache

import numpy as np
from PIL import Image, UnidentifiedImageError

from dr_dask.errors import InputError
from dr_dask.sources.images.deep import Samples, band_pixels, deep_pixels
from dr_dask.sources.images.deep_files import deep_samples, tiff_pixels
from dr_dask.sources.images.geometry import UPRIGHT
from dr_dask.sources.images.jpeg import jpeg_pixels
from dr_dask.sources.images.magic import format_of
from dr_dask.sources.images.plain import orientation, plain_pixels
from dr_dask.sources.images.recipe import Decoded, PixelRecipe, Unreadable

END_IN_A_MARK = ("JPEG", "PNG", "JPEG2000")
"""Zeros at the end of these are padding, or fill an unfinished download and would be decoded as picture."""

# Remarks on metadata, once for each of a million files, would bury the log.
warnings.filterwarnings("ignore", module=r"PIL\.")


def decode(content: bytes, recipe: PixelRecipe) -> Decoded:
    """A file's first page as the recipe asks. Raises Unreadable, or InputError for a missing extra."""
    kind = format_of(content)
    if kind is None:
        raise Unreadable(_instead(content))
    _prepare(kind)
    try:
        return _decode(content, kind, recipe)
    except (Unreadable, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError:
        raise recipe.too_large() from None
    except UnidentifiedImageError:
        raise Unreadable(f"damaged or unsupported {kind} header") from None
    except Exception as error:  # Decoders raise every kind of exception on damaged files.
        detail = re.sub(r" at 0x[0-9a-f]+", "", " ".join(str(error).split()))[:200]
        raise Unreadable(f"damaged or unsupported {kind} file: {detail or type(error).__name__}") from None


def from_array(image: np.ndarray, recipe: PixelRecipe) -> Decoded:
    """(height, width) or (height, width, channels). Types other than uint8 and bool are deep."""
    values = np.atleast_3d(image * np.uint8(255) if image.dtype == bool else image)
    if array_bands(values.shape[2], values.dtype) != 3 and (recipe.bands or values.shape[2] > 4):
        return band_pixels(values, UPRIGHT, recipe)
    if values.dtype != np.uint8:
        return deep_pixels(Samples(values), recipe)
    return Decoded(plain_pixels(Image.fromarray(values[..., 0] if values.shape[2] == 1 else values), recipe))


def array_bands(channels: int, dtype: np.dtype) -> int:
    """The channels that --color keeps of an array's images. Only 8-bit ones are taken to have alpha."""
    return 3 if channels == 1 or (channels <= 4 and dtype in (np.uint8, bool)) else channels


def _decode(content: bytes, kind: str, recipe: PixelRecipe) -> Decoded:
    # Pillow refuses at twice its own limit. That stays on: some readers allocate while they open a file.
    if recipe.max_pixels > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):
        Image.MAX_IMAGE_PIXELS = recipe.max_pixels
    if kind in END_IN_A_MARK:
        content = content.rstrip(b"\0")
    if kind == "JPEG":
        return Decoded(jpeg_pixels(content, recipe))
    if kind == "DICOM":
        from dr_dask.sources.images.dicom import decode_dicom

        return decode_dicom(content, recipe)
    if kind == "TIFF" and (found := tiff_pixels(content, recipe)):
        return found
    return _through_pillow(content, kind, recipe)


def _through_pillow(content: bytes, kind: str, recipe: PixelRecipe) -> Decoded:
    with Image.open(io.BytesIO(content), formats=[kind]) as image:
        recipe.admit(*image.size)
        pages = getattr(image, "n_frames", 1)
        if samples := deep_samples(image, content):
            return deep_pixels(samples, recipe)._replace(pages=pages)
        image.load()  # Loading turns a TIFF upright and drops its tag, so it comes first.
        if kind == "PNG" and image.mode == "L" and "transparency" in image.info:
            # Pillow stretches 2- and 4-bit greys to 8 bits, but not the grey that is transparent.
            most = 2 ** content[24] - 1
            image.info["transparency"] = (image.info["transparency"] & most) * (255 // most)
        return Decoded(plain_pixels(image, recipe, orientation(image)), pages=pages)


def _instead(content: bytes) -> str:
    if not content:
        return "the file is empty"
    if re.search(rb"<!doctype html|<html", content[:1024], re.IGNORECASE):
        return "a web page, not an image"
    return "not an image in a supported format"


@cache
def _prepare(kind: str) -> None:
    """Loads a format's reader, and keeps it to one core: the other cores have workers of their own."""
    if kind == "DICOM":
        _need("pydicom", "dicom", "DICOM")
    elif kind == "HEIF":
        _need("pillow_heif", "heic", "HEIC")
        import pillow_heif

        pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False)
    elif kind == "AVIF":
        from PIL import AvifImagePlugin

        AvifImagePlugin.DEFAULT_MAX_THREADS = 1


def _need(module: str, extra: str, kind: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{kind} images need the `{extra}` extra, on every worker.\n"
            f'In the dr-dask folder, run: pip install ".[{extra}]"'
        ) from None
