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
    def spectrum(self, columns: Columns, standardized: bool, count: int | None) -> Spectrum: ...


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

    def spectrum(self, columns: Columns, standardized: bool, count: int | None) -> Spectrum:
        scatter = scipy.linalg.lapack.dtpttr(self.features, self.scatter, "L")[0]
        scatter = _weighted(scatter, columns.weights(True)) if standardized else scatter
        return spectra.of_scatter(scatter, count=count)


class Factor(Summary):
    """The R of the centred rows' QR factorization, or its square where that keeps enough digits."""

    order: Literal["C", "F"] = "F"

    def __init__(self, sums: Sums, scatter: np.ndarray, independence: float = 0.0) -> None:
        super().__init__(sums, scatter)
        self.independence = float(independence)
        """Unless it is 0, `scatter` holds R.T @ R, whose correlations have no eigenvalue far below it.

        Such summaries merge by addition.
        """

    @classmethod
    def from_arrays(cls, scatter: np.ndarray, independence: float = 0.0, **sums: Any) -> Self:
        return cls(Sums(**sums), scatter, independence)

    def arrays(self) -> dict[str, Any]:
        return super().arrays() | {"independence": self.independence}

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
        if not self.sums.rows:
            self.scatter, self.independence = other.scatter, other.independence
        elif other.sums.rows and not self._added(other, gap := self.sums.gap(other.sums)):
            stacked = np.empty((self.features + 1, self.features), order="F")
            stacked[0], stacked[1:] = gap, other._triangle()
            self._absorb(stacked, triangular_rows=self.features)
        self.sums.merge(other.sums)

    def _added(self, other: Self, gap: np.ndarray) -> bool:
        """The gap between the two means makes features depend on each other, as far as it widens them."""
        if not (least := min(self.independence, other.independence)):
            return False
        with np.errstate(all="ignore"):
            widening = gap**2 / (self._squares() + other._squares())
        if not (least := least / (1 + widening[gap != 0].max(initial=0))) > LEAST_INDEPENDENCE:
            return False
        self.scatter = scipy.linalg.blas.dspr(
            self.features, 1.0, gap, self.scatter + other.scatter, overwrite_ap=1
        )
        self.independence = least
        return True

    def _absorb(self, rows: np.ndarray, triangular_rows: int) -> None:
        panel, factor = min(PANEL, self.features), self._triangle()
        factor = scipy.linalg.lapack.dtpqrt(
            triangular_rows, panel, factor, rows, overwrite_a=1, overwrite_b=1
        )[0]
        self.scatter, self.independence = scipy.linalg.lapack.dtrttp(factor)[0], 0.0

    def _unpacked(self) -> np.ndarray:
        return scipy.linalg.lapack.dtpttr(self.features, self.scatter)[0]

    def _lower(self, weights: np.ndarray) -> np.ndarray:
        return np.asfortranarray(_weighted(self._unpacked(), weights).T)

    def _triangle(self) -> np.ndarray:
        if not self.independence:
            return self._unpacked()
        factor = _of_correlations(self._unpacked())[0]
        factor *= np.sqrt(self._squares())
        return factor

    def _squares(self) -> np.ndarray:
        if self.independence:
            return self.scatter[np.cumsum(np.arange(1, self.features + 1)) - 1]
        factor = self._unpacked()
        return np.einsum("ij,ij->j", factor, factor)

    def finish(self) -> Columns:
        return self.sums.into_columns(self._squares())

    def spectrum(self, columns: Columns, standardized: bool, count: int | None) -> Spectrum:
        weights = columns.weights(standardized)
        noise = spectra.rounding_noise(columns, weights)
        if self.independence and (found := spectra.of_squares(self._lower(weights), noise, count)):
            return found
        factor = self._triangle()
        factor *= weights
        return spectra.of_factor(factor, noise)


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
        """Unless some feature is so nearly a sum of others that squaring has lost digits."""
        scatter = scipy.linalg.lapack.dtfttr(self.features, self.scatter)[0]
        squares = scatter.diagonal().copy()
        if not (np.isfinite(squares).all() and (squares[squares != 0] > LEAST_SQUARES).all()):
            return None
        self.scatter = scipy.linalg.lapack.dtrttp(scatter)[0]
        factor, failed = _of_correlations(scatter)
        independence = 0.0 if failed else scipy.linalg.lapack.dpocon(factor, 1.0)[0]
        if not independence > LEAST_INDEPENDENCE:
            return None
        if self.features <= spectra.QUICK_SVD:  # Such triangles merge at once, and an SVD wants them.
            return Factor(self.sums, scipy.linalg.lapack.dtrttp(factor * np.sqrt(squares))[0])
        return Factor(self.sums, self.scatter, independence)


def _of_correlations(scatter: np.ndarray) -> tuple[np.ndarray, int]:
    """Their Cholesky factor, in place of the upper triangle, and whether that failed."""
    lengths = np.sqrt(scatter.diagonal())
    np.fill_diagonal(_weighted(scatter, (lengths > 0) / np.where(lengths > 0, lengths, 1)), 1)
    return scipy.linalg.lapack.dpotrf(scatter, overwrite_a=1)


def _weighted(scatter: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scatter *= weights
    scatter *= weights[:, None]
    return scatter


def _are_whole(rows: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((rows.astype(np.int16) == rows).all())


def kind_for(dtype: str) -> type[Summary]:
    return CrossProducts if is_8_bit(dtype) else Factor
