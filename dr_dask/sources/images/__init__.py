"""Image files and arrays in, the pixels that a person would see out. Knows nothing of Dask or storage."""

from dr_dask.sources.images.decoding import decode, from_array
from dr_dask.sources.images.formats import HEAD_BYTES, is_image
from dr_dask.sources.images.ranges import shared_range, to_bytes
from dr_dask.sources.images.recipe import Decoded, PixelRecipe, Unreadable

__all__ = [
    "HEAD_BYTES",
    "Decoded",
    "PixelRecipe",
    "Unreadable",
    "decode",
    "from_array",
    "is_image",
    "shared_range",
    "to_bytes",
]
