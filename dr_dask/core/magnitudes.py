"""Whether two sets of rows are on one scale, as pixels up to 255 and pixels up to 1 are not."""

from collections.abc import Sequence

import numpy as np

SAMPLE = 256
GAP = 10
"""Between the magnitudes of nearly all rows of one set and those of nearly all of the other."""


def magnitudes(rows: np.ndarray) -> list[float]:
    """The range of most rows' largest absolute values. Rows of zeros fit any scale, and give none."""
    peaks = np.abs(rows[:: 1 + len(rows) // SAMPLE], dtype=np.float64).max(axis=1)
    return np.quantile(peaks[peaks > 0], [0.05, 0.95]).tolist() if peaks.any() else []


def are_apart(one: Sequence[float], other: Sequence[float]) -> bool:
    return bool(one and other) and (one[0] > GAP * other[1] or other[0] > GAP * one[1])
