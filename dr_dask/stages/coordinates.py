"""Stored rows in a stored model's coordinates."""

from collections.abc import Callable

import numpy as np

from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays

Reduce = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
"""(rows, the positions of those that are wanted or None for all) -> their coordinates."""


def reducing(model: Location | None, width: int | None = None) -> Reduce:
    """Onto the model's first `width` components. Without a model, rows stay as they are."""
    if model is None:
        return lambda rows, chosen: rows if chosen is None else rows[chosen]
    from dr_dask.core.neighbors.projection import Projection

    stored = load_arrays(model)
    return Projection(stored["mean"], stored["components"][:width])


def scale_of(ranges: Location | None, fold: int | None, width: int | None = None) -> np.ndarray | None:
    """Each coordinate's range over the rows outside `fold`."""
    return (
        None if ranges is None else load_arrays(ranges)["scale"][-1 if fold is None else fold, :width].copy()
    )


def scaled(coordinates: np.ndarray, scale: np.ndarray | None) -> np.ndarray:
    return coordinates if scale is None else coordinates[:, : len(scale)] / scale


def unit(method: str, dims: int, is_scaled: bool) -> float:
    """What coordinates are divided by on export. A random projection is searched in exact integers."""
    return (dims / 3) ** 0.5 if method == "rp" and not is_scaled else 1.0
