"""Summaries of tall data: all that fitting needs of a set of rows, in a size that does not grow with them.

Each kind takes blocks of rows, merges with its like, and finishes as columns and spectra. Triangles are kept
packed, which halves both memory and storage.
"""

from abc import ABC, abstractmethod
from typing import Any, Literal, Self

import numpy as np
import scipy  # Its `linalg` loads when it is first used, which a driver never does.

from dr_dask.core.reducers import spectra
from dr_dask.core.reducers.base import Columns, Spectrum
from dr_dask.core.reducers.shapes import BLOCK_ROWS, is_8_bit
from dr_dask.core.reducers.sums import Sums

PANEL = 32
LEAST_INDEPENDENCE = 1e-7
"""An eigenvalue of the correlations. Above it, cross-products give every variance to about 8 digits."""
LEAST_SQUARES = 1e-200
"""Products of smaller features may have underflowed."""


class Summary(ABC):
    def __init__(self, sums: Sums, scatter: np.ndarray) -> None:
        self.sums, self.scatter, self.features = sums, scatter, len(sums.total)

    @classmethod
    def empty(cls, features: int, classes: np.ndarray) -> Self:
        return cls(Sums.empty(features, classes), np.zeros(features * (features + 1) // 2))

    @classmethod
    def from_arrays(cls, scatter: np.ndarray, **sums: Any) -> Self:
        return cls(Sums(**sums), scatter)

    def arrays(self) -> dict[str, Any]:
        return {**vars(self.sums), "scatter": self.scatter}

    @abstractmethod
    def add_rows(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """At most BLOCK_ROWS of them."""

    @abstractmethod
    def merge(self, other: Self) -> None: ...

    @abstractmethod
    def finish(self) -> Columns:
        """Ends adding and merging."""

    @abstractmethod
    def spectrum(self, columns: Columns, standardized: bool) -> Spectrum: ...


class CrossProducts(Summary):
    """For 8-bit data. Every sum is a whole number that its type holds exactly, so order does not matter."""

    def add_rows(self, rows: np.ndarray, labels: np.ndarray) -> None:
        # Products are at most 2**14 and there are at most 2**10 of them: float32 counts to 2**24.
        assert len(rows) <= BLOCK_ROWS
        middle = 128 if rows.dtype == np.uint8 else 0
        shifted = np.subtract(rows, middle, dtype=np.float32)
        self.sums.origin[:] = middle
        self.sums.add_rows(shifted, labels)
        self.scatter += scipy.linalg.lapack.strttp(scipy.linalg.blas.ssyrk(1.0, shifted.T, lower=1), "L")[0]

    def merge(self, other: Self) -> None:
        self.sums.merge(other.sums)
        self.scatter += other.scatter

    def arrays(self) -> dict[str, Any]:
        whole = np.int32 if self.sums.rows < 2**17 else np.int64
        small = np.int32 if self.sums.class_counts.max(initial=0) < 2**24 else np.int64
        compact = {"scatter": self.scatter.astype(whole), "class_sums": self.sums.class_sums.astype(small)}
        return super().arrays() | compact

    def finish(self) -> Columns:
        # Moving to the whole numbers nearest the mean is exact, and leaves nothing large to cancel.
        rows, total = self.sums.rows, self.sums.total
        step = np.round(total / rows)
        rest, in_place = total - rows * step, {"lower": 1, "overwrite_ap": 1}
        self.scatter = scipy.linalg.blas.dspr2(
            self.features, -1.0, step, total - rows * step / 2, self.scatter, **in_place
        )
        self.scatter = scipy.linalg.blas.dspr(self.features, -1.0 / rows, rest, self.scatter, **in_place)
        lengths = np.arange(self.features, 0, -1)
        return self.sums.into_columns(self.scatter[np.cumsum(lengths) - lengths])

    def spectrum(self, columns: Columns, standardized: bool) -> Spectrum:
        scatter = scipy.linalg.lapack.dtpttr(self.features, self.scatter, "L")[0]
        if standardized:
            scatter *= columns.weights(True)
            scatter *= columns.weights(True)[:, None]
        return spectra.of_scatter(scatter)


class Factor(Summary):
    """The R of the centred rows' QR factorization, which does not square their condition number."""

    order: Literal["C", "F"] = "F"

    def add_rows(self, rows: np.ndarray, labels: np.ndarray) -> None:
        if not self.sums.rows:
            self.sums.origin = rows[0].astype(np.float64)
        stacked = np.empty((len(rows) + 1, self.features), order=self.order)
        shifted = np.subtract(rows, self.sums.origin, out=stacked[1:])
        block = Sums.empty(self.features, np.arange(0))
        block.origin = self.sums.origin
        block.add_rows(shifted, labels)
        stacked[0] = self.sums.gap(block)
        self.sums.add_rows(shifted, labels)
        shifted -= block.total / block.rows
        self._absorb(stacked, triangular_rows=0)

    def merge(self, other: Self) -> None:
        if self.sums.rows and other.sums.rows:
            stacked = np.empty((self.features + 1, self.features), order="F")
            stacked[0], stacked[1:] = self.sums.gap(other.sums), other._unpacked()
            self._absorb(stacked, triangular_rows=self.features)
        elif other.sums.rows:
            self.scatter = other.scatter
        self.sums.merge(other.sums)

    def _absorb(self, rows: np.ndarray, triangular_rows: int) -> None:
        panel, factor = min(PANEL, self.features), self._unpacked()
        factor = scipy.linalg.lapack.dtpqrt(
            triangular_rows, panel, factor, rows, overwrite_a=1, overwrite_b=1
        )[0]
        self.scatter = scipy.linalg.lapack.dtrttp(factor)[0]

    def _unpacked(self) -> np.ndarray:
        return scipy.linalg.lapack.dtpttr(self.features, self.scatter)[0]

    def finish(self) -> Columns:
        factor = self._unpacked()
        return self.sums.into_columns(np.einsum("ij,ij->j", factor, factor))

    def spectrum(self, columns: Columns, standardized: bool) -> Spectrum:
        weights = columns.weights(standardized)
        factor = self._unpacked()
        factor *= weights
        return spectra.of_factor(factor, spectra.rounding_noise(columns, weights))


class Draft(Factor):
    """Takes rows as cross-products, in a quarter of the time. Its only use is to become a Factor."""

    order = "C"

    def add_rows(self, rows: np.ndarray, labels: np.ndarray) -> None:
        if not (_are_whole(rows[:1]) and _are_whole(rows) and self._added_exactly(rows, labels)):
            super().add_rows(rows, labels)

    def _added_exactly(self, rows: np.ndarray, labels: np.ndarray) -> bool:
        """Small whole numbers, such as pixels in a wider type, multiply exactly in the quicker float32."""
        block = Sums.empty(self.features, self.sums.classes)
        block.origin = np.rint(rows.mean(axis=0, dtype=np.float64))
        shifted = np.subtract(rows, block.origin, dtype=np.float32)
        if np.einsum("ij,ij->j", shifted, shifted).max() >= 2**24:  # which bounds every sum of products
            return False
        block.add_rows(shifted, labels)
        products = np.zeros(len(self.scatter), np.float32)
        self.scatter += scipy.linalg.lapack.ssfrk(
            self.features, len(rows), 1.0, shifted.T, 0.0, products, overwrite_c=1
        )
        self._add_squares(block.total[None], -1 / block.rows)
        self._add_squares(self.sums.gap(block)[None])
        self.sums.merge(block)
        return True

    def _absorb(self, rows: np.ndarray, triangular_rows: int) -> None:
        self._add_squares(rows)

    def _add_squares(self, rows: np.ndarray, weight: float = 1.0) -> None:
        self.scatter = scipy.linalg.lapack.dsfrk(
            self.features, len(rows), weight, rows.T, 1.0, self.scatter, overwrite_c=1
        )

    def proven(self) -> Factor | None:
        """By Cholesky, unless some feature is so nearly a sum of others that squaring has lost digits."""
        scatter = scipy.linalg.lapack.dtfttr(self.features, self.scatter)[0]
        squares = scatter.diagonal().copy()
        varying = squares != 0
        if not (np.isfinite(squares).all() and (squares[varying] > LEAST_SQUARES).all()):
            return None
        lengths = np.sqrt(np.where(varying, squares, 1))
        scatter *= varying / lengths
        scatter *= (varying / lengths)[:, None]
        np.fill_diagonal(scatter, 1)
        factor, failed = scipy.linalg.lapack.dpotrf(scatter, overwrite_a=1)
        if failed or not scipy.linalg.lapack.dpocon(factor, 1.0)[0] > LEAST_INDEPENDENCE:
            return None
        factor *= varying * lengths
        return Factor(self.sums, scipy.linalg.lapack.dtrttp(factor)[0])


def _are_whole(rows: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((rows.astype(np.int16) == rows).all())


def kind_for(dtype: str) -> type[Summary]:
    return CrossProducts if is_8_bit(dtype) else Factor
