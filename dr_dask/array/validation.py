"""scikit-learn's checks of an estimator's input, without computing a Dask array."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from dr_dask.array.checks import ArrayError, as_rows, is_lazy

KEPT_TYPES = [np.float64, np.float32, np.uint8]
"""Bytes are summarized and searched exactly, and much faster than floats."""


def checked_rows(estimator: Any, X: Any, reset: bool = True) -> Any:
    if hasattr(X, "to_dask_array"):
        X = X.to_dask_array(lengths=True)
    if is_lazy(X):
        rows = validate_data(estimator, as_rows(X, "X"), reset=reset, skip_check_array=True)
        if reset and not len(rows):
            raise ArrayError("X has no rows to fit to.")
        return rows
    is_plain = type(X) is np.ndarray and X.dtype in KEPT_TYPES and X.size and not reset
    if (
        is_plain
        and X.shape[1:] == (estimator.n_features_in_,)
        and not hasattr(estimator, "feature_names_in_")
    ):
        return as_rows(X, "X")  # The full check takes longer than a look-up.
    return validate_data(estimator, X, reset=reset, dtype=KEPT_TYPES)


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
