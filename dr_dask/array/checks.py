"""A caller's arrays, checked on the way in. A Dask array's values are checked when they are computed."""

from typing import Any

import dask.array as da
import numpy as np

from dr_dask.errors import InputError


class ArrayError(InputError, ValueError):
    """A bad array or parameter. scikit-learn's tools expect a ValueError."""


def is_lazy(*arrays: Any) -> bool:
    return any(isinstance(array, da.Array) for array in arrays)


def as_rows(array: Any, name: str) -> Any:
    """(row, feature) finite numbers, as a Dask array if they came as one and else in NumPy."""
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


def with_known_shape(array: da.Array) -> da.Array:
    """After a filter, Dask must count the rows before they can be numbered."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        raise ArrayError(f"Found NaN or infinity in {name}. Fill those values in, or drop their rows.")
    return values
