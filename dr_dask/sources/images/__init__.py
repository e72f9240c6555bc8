"""Image files and arrays in, the pixels that a person would see out. Knows nothing of Dask or storage."""

from dr_dask.sources.images.bands import count_bands
from dr_dask.sources.images.dispatch import array_bands, decode, from_array
from dr_dask.sources.images.levels import shared_range, to_bytes
from dr_dask.sources.images.magic import HEAD_BYTES, is_image
from dr_dask.sources.images.plain import upright_array
from dr_dask.sources.images.recipe import Decoded, PixelRecipe, Unreadable

__all__ = [
    "HEAD_BYTES",
    "Decoded",
    "PixelRecipe",
    "Unreadable",
    "array_bands",
    "count_bands",
    "decode",
    "from_array",
    "is_image",
    "shared_range",
    "to_bytes",
    "upright_array",
]
