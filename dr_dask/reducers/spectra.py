"""Eigenpairs up to the numerical rank, from a scatter matrix or from a factor of one."""

import numpy as np

from dr_dask.reducers.base import Columns, Spectrum
from dr_dask.reducers.shapes import SVD_ENTRIES

EPSILON = float(np.finfo(np.float64).eps)


def of_scatter(scatter: np.ndarray, noise: float = 0.0) -> Spectrum:
    """scatter (features, features), of which the upper triangle is read. It may be overwritten."""
    from scipy.linalg import eigh

    values, vectors = eigh(scatter, lower=False, overwrite_a=True, check_finite=False, driver="evd")
    rank = np.count_nonzero(values > max(noise, values.max(initial=0) * max(len(values), 16) * EPSILON))
    return Spectrum(values[::-1][:rank], vectors.T[::-1][:rank].copy())


def of_factor(factor: np.ndarray, noise: float = 0.0, squared: bool = False) -> Spectrum:
    """The spectrum of factor.T @ factor, from no matrix larger than `factor`, which may be overwritten.

    `noise` is the sum of squares that rounding can explain. `squared` permits the quicker cross-products.
    """
    from scipy.linalg import svd

    if not factor.size:
        return Spectrum(np.zeros(0), factor[:0])
    if squared or factor.size > SVD_ENTRIES:
        return _by_cross_products(factor, noise)
    right, singular, _ = svd(factor.T, full_matrices=False, overwrite_a=True, check_finite=False)
    rank = np.count_nonzero(singular > max(noise**0.5, singular[0] * max(factor.shape) * EPSILON))
    return Spectrum(singular[:rank] ** 2, right.T[:rank])


def _by_cross_products(factor: np.ndarray, noise: float) -> Spectrum:
    if len(factor) >= factor.shape[1]:
        return of_scatter((factor.T @ factor).T, noise)
    left = of_scatter((factor @ factor.T).T, noise)
    return Spectrum(left.values, (left.axes / np.sqrt(left.values)[:, None]) @ factor)


def rounding_noise(columns: Columns, weights: np.ndarray) -> float:
    """Rows far from the origin are stored with an error that would otherwise pass for more rank."""
    return columns.rows * float(np.sum((EPSILON * columns.mean * weights) ** 2))
