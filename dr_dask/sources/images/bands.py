"""TIFF files whose channels are measurements of their own: as samples of one page, or as pages."""

import io
from typing import Any

import numpy as np

from dr_dask.sources.images.magic import format_of
from dr_dask.sources.images.recipe import PixelRecipe, Unreadable

RGB = 2
NARROWEST = 16
"""Pages no wider than this are taken for no pictures."""
ALPHA = ((1,), (2,))
"""How a page's extra samples begin where the first is opacity."""


def count_bands(content: bytes) -> int:
    """The channels that --color keeps of a file: 3, unless it has bands. Raises Unreadable."""
    import tifffile

    if format_of(content) != "TIFF":
        return 3
    try:
        with tifffile.TiffFile(io.BytesIO(content)) as file:
            series = channel_series(file)
            return _channels(series) if series else page_bands(file.pages.first) or 3
    except Exception:  # Decoders raise every kind of exception on damaged files.
        raise Unreadable("damaged") from None


def page_bands(page: Any) -> int:
    """0 for grey or RGB, with or without alpha, and for inks and palettes."""
    channels = (3 if page.photometric == RGB else 1) + (page.extrasamples[:1] in ALPHA)
    return page.samplesperpixel if page.photometric <= RGB and page.samplesperpixel > channels else 0


def channel_series(file: Any) -> Any:
    """The first image of a file, where its metadata declares channels that lie in several pages."""
    if not (file.is_imagej or file.is_ome or file.is_shaped or file.is_lsm) or not file.series:
        return None
    series = file.series[0]
    in_pages = {"C", "Y", "X"} <= set(_axes(series)) and series.size > file.pages.first.size
    # OME can give each channel a file of its own.
    return series if in_pages and not series.is_multifile and all(series.pages) else None


def series_values(series: Any, recipe: PixelRecipe) -> tuple[np.ndarray, int]:
    """(height, width, bands) at the first time and depth, and how many such planes there are."""
    width, height = (series.shape[_axes(series).index(axis)] for axis in "XY")
    recipe.admit(width, height, series.size // (width * height))
    values = series.asarray(maxworkers=1)
    kept = [_axes(series).index(axis) for axis in "YXCS" if axis in _axes(series)]
    values = np.moveaxis(values, kept, range(-len(kept), 0))
    plane = values[(0,) * (values.ndim - len(kept))]
    return plane.reshape(*plane.shape[:2], -1), values.size // plane.size


def _axes(series: Any) -> str:
    """Told nothing, tifffile saves (height, width, bands) as a page for each line of the picture."""
    if series.kind != "shaped" or series.axes != "QYX":
        return series.axes
    height, width, bands = series.shape
    return "YXC" if bands < min(height, width) and (bands <= NARROWEST or height == width) else "QYX"


def _channels(series: Any) -> int:
    sizes = dict(zip(_axes(series), series.shape, strict=True))
    return sizes["C"] * sizes.get("S", 1)
