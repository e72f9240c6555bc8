"""Arrays in files or in the caller's memory."""

from dr_dask.sources.arrays.formats import is_array, is_array_name, stamp_of
from dr_dask.sources.arrays.items import ArrayRows

__all__ = ["ArrayRows", "is_array", "is_array_name", "stamp_of"]
