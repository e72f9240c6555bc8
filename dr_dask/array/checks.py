"""A caller's arrays, checked on the way in. A Dask array's values are checked when they are computed."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from dr_dask.errors import InputError

if TYPE_CHECKING:
    import dask.array as da


class ArrayError(InputError, ValueError):
    """A bad array or parameter. scikit-learn's tools expect a ValueError."""


def is_lazy(*arrays: Any) -> bool:
    """Whether any is a Dask array. Workers ask too, and are spared the slow import of `dask.array`."""
    return any(hasattr(type(array), "numblocks") for array in arrays)


def is_zarr(values: Any) -> bool:
    return "zarr" in sys.modules and isinstance(values, sys.modules["zarr"].Array)


def is_lazy_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def as_array(values: Any) -> Any:
    """A Zarr array or a Dask DataFrame, whose rows are counted now, becomes a Dask array."""
    if is_zarr(values):
        import dask.array as da

        return da.from_array(values, values.chunks, name=False)  # A name from its path could be stale.
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        is_narrow = values.is_floating_point() and values.element_size() < 4  # NumPy lacks most such types.
        return (values.float() if is_narrow else values).numpy()
    if hasattr(values, "columns"):
        types = set(values.dtypes)
        is_plain = len(types) == 1 and all(isinstance(one, np.dtype) for one in types)
        if not is_plain and all(one.kind in "biuf" for one in types):
            values = values.astype(np.float64)
    return values.to_dask_array(lengths=True) if is_lazy_frame(values) else values


def as_rows(array: Any, name: str) -> Any:
    """(row, feature) finite numbers, as a Dask array if they came as one and else in NumPy."""
    array = as_array(array)
    array = with_known_shape(array) if is_lazy(array) else np.asarray(array)
    if array.ndim != 2 or not array.shape[1] or array.dtype.kind not in "biuf":
        raise ArrayError(
            f"{name} must be numbers of shape (rows, features), not {array.dtype} of shape {array.shape}. "
            "Flatten images with .reshape(len(images), -1)."
        )
    if array.dtype.kind != "f":
        return array
    return (
        array.map_blocks(_finite, name, meta=np.empty((0, 0), array.dtype))
        if is_lazy(array)
        else _finite(array, name)
    )


def with_known_shape(array: "da.Array") -> "da.Array":
    """After a filter, Dask must count the rows before they can be numbered."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        raise ArrayError(f"Found NaN or infinity in {name}. Fill those values in, or drop their rows.")
    return values
