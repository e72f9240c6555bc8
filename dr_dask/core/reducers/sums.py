"""Sums of rows, in all and by class, that can be merged."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dr_dask.core.reducers.base import Columns
from dr_dask.core.reducers.shapes import class_blocks
from dr_dask.errors import InputError

LARGEST = 1e60
"""Fitting takes fourth powers of values."""
SMALLEST = 1e-140
"""Below this, a feature's squares lose their digits."""


@dataclass
class Sums:
    """Sums are of rows less `origin`, which lies near them, so that a distant mean costs no precision."""

    rows: int
    origin: np.ndarray
    total: np.ndarray
    classes: np.ndarray
    """The classes that may occur, rising; none where labels are not wanted."""
    class_counts: np.ndarray
    class_sums: np.ndarray

    @classmethod
    def empty(cls, features: int, classes: np.ndarray) -> Self:
        counts, sums = np.zeros(len(classes), np.int64), np.zeros((len(classes), features))
        return cls(0, np.zeros(features), np.zeros(features), classes, counts, sums)

    def add_rows(self, shifted: np.ndarray, labels: np.ndarray) -> None:
        """shifted (rows, features) is already less the origin."""
        self.rows += len(shifted)
        self.total += np.ones(len(shifted), shifted.dtype) @ shifted
        if len(self.classes):
            present, counts = np.unique(labels, return_counts=True)
            places = np.searchsorted(self.classes, present)
            self.class_counts[places] += counts
            self.class_sums[places] += (present[:, None] == labels).astype(shifted.dtype) @ shifted

    def merge(self, other: "Sums") -> None:
        if not self.rows:
            self.origin = other.origin
        shift = other.origin - self.origin
        self.rows += int(other.rows)
        self.total += other.total + other.rows * shift
        for block in class_blocks(len(other.classes) if len(self.classes) else 0, len(shift)):
            places = np.searchsorted(self.classes, other.classes[block])
            self.class_counts[places] += other.class_counts[block]
            self.class_sums[places] += other.class_sums[block] + other.class_counts[block, None] * shift

    def gap(self, other: "Sums") -> np.ndarray:
        """The row whose square is what merging with `other` adds to the two centred scatters."""
        if not self.rows or not other.rows:
            return np.zeros_like(self.total)
        difference = (other.origin - self.origin) + (other.total / other.rows - self.total / self.rows)
        return difference * np.sqrt(self.rows / (self.rows + other.rows) * other.rows)

    def into_columns(self, squares: np.ndarray) -> Columns:
        """Takes the class sums away and centres them in place. `squares` are about the mean."""
        offset = self.total / self.rows
        for block in class_blocks(len(self.classes), len(offset)):
            self.class_sums[block] -= self.class_counts[block, None] * offset
        deviation = np.sqrt(squares / self.rows)
        mean = self.origin + offset
        if len(huge := np.flatnonzero(~(np.abs(mean) + deviation < LARGEST))):
            raise InputError(
                f"Feature {huge[0] + 1} has values too large to fit a model to, beyond {LARGEST:g}. "
                "Rescale it, or give --na-values if they are codes for missing values."
            )
        spread = np.maximum(deviation, np.abs(offset))
        least = SMALLEST if spread.max() > 1 / LARGEST else 1 / LARGEST
        if len(tiny := np.flatnonzero((spread > 0) & (spread < least))):
            raise InputError(
                f"Feature {tiny[0] + 1} varies by less than {least:g}, too little to fit a model to. "
                "Rescale it, or leave it out."
            )
        return Columns(self.rows, mean, deviation, self.class_counts, self.class_sums)
