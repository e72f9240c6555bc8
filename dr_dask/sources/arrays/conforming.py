"""Whether an array's rows can be taken as they are, beside those that a stored recipe made."""

from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.arrays.items import ArrayRows
from dr_dask.sources.images import axes


def are_pictures(items: ArrayRows, stored: dict[str, Any]) -> bool:
    """Whether the rows go through the stored recipe for pictures. Refuses what fits neither way."""
    if items.ragged or ("pixels" in stored and axes.is_picture(items.item_shape)):
        return True
    own, needed = row_shape(items), stored.get("row_shape") or []
    # The same numbers in another order, such as channels first, would be other features.
    if min(len(own), len(needed)) > 1 and own != needed:
        raise _misfit(f"the shape {tuple(own)}", str(tuple(needed)))
    if items.features != stored["features"]:
        raise _misfit(f"{items.features:,} features", f"{stored['features']:,}")
    if items.recipe.get("normalize") and not stored["normalize"]:
        raise _misfit("been through --normalize", "rows that have not")
    return False


def row_shape(items: ArrayRows) -> list[int]:
    return [length for length in items.item_shape if length > 1]


def fill_values(stored: dict[str, Any] | None) -> np.ndarray | None:
    """What stands in for a missing value in each column, where the stored table's were filled."""
    filled = stored and stored.get("table", {}).get("missing") == "mean"
    return np.array(stored["means"]) if stored and filled else None


def finite(values: np.ndarray, fill: np.ndarray | None, rows: Any, what: str = "The array") -> np.ndarray:
    """`values` (n, d) with its gaps filled. Refuses NaN and infinity; `rows` has the rows' numbers."""
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return values
    if fill is not None:
        return np.where(np.isfinite(values), values, fill)
    row, feature = np.argwhere(~np.isfinite(values))[0]
    raise InputError(
        f"{what} holds {values[row, feature]} in row {rows[row]}, feature {feature}, from 0. "
        "A value equal to a _FillValue or missing_value counts as nan.\n"
        "Fill or remove such values, or save the rows as a table and give --missing."
    )


def _misfit(own: str, needed: str) -> InputError:
    return InputError(
        f"The new rows have {own}; the stored model needs {needed}. "
        "Give rows like those that it was fitted on."
    )
