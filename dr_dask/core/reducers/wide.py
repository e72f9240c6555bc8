"""Data with no more rows than features is its own smallest summary."""

import numpy as np

from dr_dask.core.reducers import spectra
from dr_dask.core.reducers.base import Columns, Spectrum
from dr_dask.core.reducers.shapes import is_8_bit
from dr_dask.core.reducers.sums import Sums


class WideRows:
    def __init__(self, rows: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> None:
        self.rows, self.labels, self.classes = rows, labels, classes

    def finish(self) -> Columns:
        sums = Sums.empty(self.rows.shape[1], self.classes)
        sums.origin = self.rows[0].astype(np.float64)
        sums.add_rows(self.rows - sums.origin, self.labels)
        centred = self._centred()
        return sums.into_columns(np.einsum("ij,ij->j", centred, centred))

    def spectrum(self, columns: Columns, standardized: bool, count: int | None) -> Spectrum:
        weights = columns.weights(standardized)
        factor = self._centred()
        factor *= weights
        return spectra.of_factor(factor, spectra.rounding_noise(columns, weights), is_8_bit(self.rows.dtype))

    def _centred(self) -> np.ndarray:
        centred = np.subtract(self.rows, self.rows[0], dtype=np.float64)
        centred -= centred.mean(axis=0)
        return centred
