"""scikit-learn's checks of an estimator's input, without computing a Dask array."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from dr_dask.array.checks import ArrayError, as_array, as_rows, is_lazy, is_lazy_frame, is_zarr


def checked_rows(estimator: Any, X: Any, reset: bool = True) -> Any:
    if hasattr(X, "detach") or is_zarr(X):
        X = as_array(X)
    if is_lazy(X) or is_lazy_frame(X):
        rows = as_rows(X, "X")
        named = rows if is_lazy(X) else X.columns.to_frame().T  # A frame's names are checked, as in pandas.
        validate_data(estimator, named, reset=reset, skip_check_array=True)
        if reset and not len(rows):
            raise ArrayError("X has no rows to fit to.")
        return rows
    is_plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.size and not reset
    if (
        is_plain
        and X.shape[1:] == (estimator.n_features_in_,)
        and not hasattr(estimator, "feature_names_in_")
    ):
        return as_rows(X, "X")  # The full check takes longer than a look-up.
    return validate_data(estimator, X, reset=reset)  # in its own type, so that a memory map is not read whole


def checked_labels(estimator: Any, y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes in their own type, and each row's number among them."""
    if y is None:
        raise ArrayError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = column_or_1d(y.compute() if hasattr(y, "compute") else y, warn=True)
    if len(y) != rows:
        raise ArrayError(f"Found inconsistent numbers of samples: X has {rows:,} rows, and y {len(y):,}.")
    check_classification_targets(y)
    classes, numbers = np.unique(y, return_inverse=True)
    return classes, numbers.astype(np.int32)
