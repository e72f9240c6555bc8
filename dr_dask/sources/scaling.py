"""The last step in making a row, which is the same for every source."""

import numpy as np


def stored_rows(rows: np.ndarray, dtype: str, normalize: bool) -> np.ndarray:
    """(n, d) -> (n, d) of `dtype`, as the data group keeps them."""
    stored = np.ascontiguousarray(_unit_rows(rows) if normalize else rows, dtype)
    return (
        stored if dtype == "uint8" or rows.dtype.kind != "f" else stored + 0
    )  # -0.0 and 0.0 must hash alike


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    """(n, d) -> (n, d) float64 rows of length 1. Rows of zeros stay as they are."""
    scaled = np.array(rows, np.float64, order="C")
    peak = np.maximum(scaled.max(axis=1), -scaled.min(axis=1))[:, None]
    np.divide(scaled, peak, out=scaled, where=peak > 0)  # squares would overflow or vanish
    length = np.sqrt(np.square(scaled).sum(axis=1, keepdims=True))
    return np.divide(scaled, length, out=scaled, where=peak > 0)
