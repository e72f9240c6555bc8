"""Subspace iteration, for data with too many rows to hold and too many features to square.

Each pass multiplies the scatter into an orthonormal basis, a block of rows at a time. The scatter projected
on the basis gives variances that rise towards the exact ones, and the product gives the next basis.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dr_dask.core.reducers import spectra
from dr_dask.core.reducers.base import Spectrum
from dr_dask.core.reducers.sums import Sums

TOLERANCE = 3e-4
"""On the estimated relative error of every wanted variance: a third of what is promised."""
MOST_PASSES = 200


@dataclass
class Moments:
    """The first pass: sums, and each feature's sum of squares about its mean."""

    sums: Sums
    squares: np.ndarray

    @classmethod
    def empty(cls, features: int, classes: np.ndarray) -> Self:
        return cls(Sums.empty(features, classes), np.zeros(features))

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, labelled: bool) -> Self:
        sums = Sums.empty(rows.shape[1], np.unique(labels) if labelled else np.arange(0))
        sums.origin = rows[0].astype(np.float64)
        shifted = rows - sums.origin
        sums.add_rows(shifted, labels)
        shifted -= sums.total / sums.rows
        return cls(sums, np.einsum("ij,ij->j", shifted, shifted))

    @classmethod
    def from_arrays(cls, squares: np.ndarray, **sums: Any) -> Self:
        return cls(Sums(**sums), squares)

    def arrays(self) -> dict[str, Any]:
        return {**vars(self.sums), "squares": self.squares}

    def merge(self, other: Self) -> None:
        self.squares += other.squares + self.sums.gap(other.sums) ** 2
        self.sums.merge(other.sums)


class Product(NamedTuple):
    """For a basis Q (basis, features) and a scatter S: Q S, and Q S Q.T in double precision."""

    image: np.ndarray
    projected: np.ndarray

    @classmethod
    def zero(cls, basis: np.ndarray) -> "Product":
        return cls(np.zeros_like(basis), np.zeros((len(basis), len(basis))))

    def add(self, other: "Product") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine += theirs

    def add_rows(self, centred: np.ndarray, weighted_basis: np.ndarray) -> None:
        """Weights are applied to the basis before, and to the image after, rather than to every row."""
        from scipy.linalg import get_blas_funcs

        gemm = get_blas_funcs("gemm", (self.image,))
        scores = gemm(1.0, centred.T, weighted_basis.T, trans_a=True)
        gemm(1.0, centred.T, scores, beta=1.0, c=self.image.T, overwrite_c=True)
        precise = scores.astype(np.float64)
        np.add(self.projected, precise.T @ precise, out=self.projected)


def start(size: int, weights: np.ndarray, dtype: Any) -> np.ndarray:
    """A random orthonormal basis, the same for every run."""
    basis = np.random.default_rng(0).standard_normal((size, len(weights)), dtype)
    basis *= weights > 0
    return orthonormal(basis)


def orthonormal(rows: np.ndarray) -> np.ndarray:
    """Rows that span the same space, made in place."""
    from scipy.linalg import qr

    return qr(rows.T, mode="economic", overwrite_a=True, check_finite=False)[0].T


def step(basis: np.ndarray, product: Product, wanted: int, noise: float) -> Spectrum | np.ndarray:
    """The leading pairs if they have converged, and otherwise the next basis. Overwrites its arguments."""
    values, vectors = np.linalg.eigh(product.projected)
    values, rotation = values[::-1], vectors.T[::-1].astype(basis.dtype)
    image = product.image
    image[:] = rotation @ image
    basis[:] = rotation @ basis
    precision = max(len(values) * spectra.EPSILON, (16 * float(np.finfo(basis.dtype).eps)) ** 2)
    noise = max(noise, values[0] * precision)
    rank = int(np.count_nonzero(values > noise))
    kept = min(rank, wanted)
    if np.all(_errors(basis, image, values, kept) <= TOLERANCE * values[:kept] + noise):
        return Spectrum(values[:kept], (basis[:kept],), complete=rank <= wanted)
    # The unwanted variances lie between 0 and the least one here. Centring that range damps them the most.
    basis *= float(values[-1]) / 2
    image -= basis
    return orthonormal(image)


def _errors(basis: np.ndarray, image: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """How far each variance may still rise: its squared residual over its gap to what is left out."""
    outside = (image[:count] @ basis.T) @ basis
    outside -= image[:count]
    residuals = np.sqrt(np.einsum("ij,ij->i", outside, outside, dtype=np.float64))
    return residuals**2 / np.maximum(values[:count] - values[-1], np.maximum(residuals, np.finfo(float).tiny))
