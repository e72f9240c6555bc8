"""Each coordinate's extremes, mean and spread, in a form that merges."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np


class Ranges(NamedTuple):
    """Each is (coordinate,), or (fold, coordinate)."""

    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    """Summed about the mean."""

    @classmethod
    def by_fold(cls, values: np.ndarray, fold: np.ndarray, folds: int) -> "Ranges":
        """values (row, coordinate) and fold (row,) -> (fold, coordinate)."""
        found = cls(*(np.full((folds, values.shape[1]), empty) for empty in (0.0, np.inf, -np.inf, 0.0, 0.0)))
        for one in np.unique(fold):
            own = values[fold == one]
            found.rows[one], found.low[one], found.high[one] = len(own), own.min(axis=0), own.max(axis=0)
            found.mean[one] = own.mean(axis=0, dtype=np.float64)
            centred = own - found.mean[one]
            found.squares[one] = np.einsum("ij,ij->j", centred, centred)
        return found

    @classmethod
    def merged(cls, parts: Iterable["Ranges"]) -> "Ranges":
        return reduce(lambda one, other: cls(*np.stack([one, other], axis=1)).outside(None), parts)

    def outside(self, fold: int | None) -> "Ranges":
        """Of the rows of every other fold."""
        rows, low, high, mean, squares = (part if fold is None else np.delete(part, fold, 0) for part in self)
        total = rows.sum(axis=0)
        centre = (mean * (rows / np.maximum(total, 1))).sum(axis=0)
        with np.errstate(over="ignore"):
            squares = squares + (mean - centre) * ((mean - centre) * rows)
        return Ranges(total, low.min(axis=0), high.max(axis=0), centre, squares.sum(axis=0))

    def divided(self, scale: np.ndarray) -> "Ranges":
        rows, low, high, mean, squares = self
        return Ranges(rows, low / scale, high / scale, mean / scale, squares / scale / scale)

    def scale(self, scaling: str) -> np.ndarray:
        """The range for `minmax`, the deviation for `whiten`, and 1 for a coordinate that does not vary."""
        span = self.high - self.low
        if scaling == "whiten":
            deviation = np.sqrt(self.squares / np.maximum(self.rows - 1, 1))
            span = np.where((span > 0) & (deviation > 0) & (deviation < np.inf), deviation, span)
        return np.where(span > 0, span, 1.0)
