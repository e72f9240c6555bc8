"""Eigenpairs up to the numerical rank, from a scatter matrix or from a factor of one."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dr_dask.core.reducers.base import Columns, Spectrum
from dr_dask.core.reducers.leading import leading_pairs
from dr_dask.core.reducers.shapes import SVD_ENTRIES

EPSILON = float(np.finfo(np.float64).eps)
PANEL = 64
QUICK_SVD = 128
"""Features. With no more, an SVD takes no time to speak of."""
LEAST_SHARE = 1e-10
"""Of the largest variance. Cross-products give one of this size to about 6 digits."""


class Reflections:
    """The transpose of an orthogonal matrix that is kept as Householder reflections, for use with `@`."""

    __array_ufunc__ = None  # so that `array @ self` comes here

    def __init__(self, vectors: np.ndarray, scales: np.ndarray) -> None:
        self.vectors, self.scales = vectors, scales

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        return self._applied("T", columns)

    def __rmatmul__(self, rows: np.ndarray) -> np.ndarray:
        return self._applied("N", rows.T).T

    def _applied(self, transposed: str, columns: np.ndarray) -> np.ndarray:
        from scipy.linalg.lapack import dormqr

        work = PANEL * (columns.shape[1] + 2 * PANEL)
        return (
            dormqr("L", transposed, self.vectors, self.scales, columns, work)[0] if columns.size else columns
        )


def of_scatter(scatter: np.ndarray, noise: float = 0.0, count: int | None = None) -> Spectrum:
    """scatter (features, features), of which the lower triangle is read. It may be overwritten.

    It may stop at `count` pairs. Otherwise these are the steps of LAPACK's `syevd` but the last, which
    is left to whoever asks for an axis.
    """
    from scipy.linalg import eigh_tridiagonal
    from scipy.linalg.lapack import dsytrd

    if count and (found := leading_pairs(scatter, count)) and found.values[-1] > noise:
        return found
    vectors, diagonal, beside, scales, _ = dsytrd(scatter, lower=1, lwork=PANEL * len(scatter), overwrite_a=1)
    vectors[:, 1:] = vectors[:, :-1]  # onto the diagonal, where a QR factorization has them
    negated, inner = eigh_tridiagonal(-diagonal, -beside, check_finite=False, lapack_driver="stevd")
    values = -negated
    rank = np.count_nonzero(values > max(noise, values[0] * max(len(values), 16) * EPSILON))
    return Spectrum(values[:rank], (inner.T[:rank], Reflections(vectors, np.append(0.0, scales))))


def of_factor(factor: np.ndarray, noise: float = 0.0, squared: bool = False) -> Spectrum:
    """The spectrum of factor.T @ factor, from no matrix larger than `factor`, which may be overwritten.

    `noise` is the sum of squares that rounding can explain. `squared` permits the quicker cross-products,
    which otherwise stand only where no variance is small enough for them to blur.
    """
    from scipy.linalg import svd

    if not factor.size:
        return Spectrum(np.zeros(0), (factor[:0],))
    if squared or factor.size > SVD_ENTRIES:
        return _by_cross_products(factor, noise)
    if factor.shape[0] == factor.shape[1] > QUICK_SVD:
        pivots = np.square(factor.diagonal()[factor.any(axis=0)])
        if quick := _if_clear(pivots, partial(_by_cross_products, factor, noise)):
            return quick
    right, singular, _ = svd(factor.T, full_matrices=False, overwrite_a=True, check_finite=False)
    rank = np.count_nonzero(singular > max(noise**0.5, singular[0] * max(factor.shape) * EPSILON))
    return Spectrum(singular[:rank] ** 2, (right.T[:rank],))


def of_squares(scatter: np.ndarray, noise: float, count: int | None) -> Spectrum | None:
    """As `of_scatter`, where `of_factor` would let these cross-products stand."""
    squares, decompose = scatter.diagonal(), partial(of_scatter, scatter, noise, count)
    return decompose() if scatter.size > SVD_ENTRIES else _if_clear(squares[squares > 0], decompose)


def _if_clear(pivots: np.ndarray, decompose: Callable[[], Spectrum]) -> Spectrum | None:
    """If every variance is well above the cross-products' rounding. A diagonal may say no at once."""
    if not len(pivots) or pivots.min() <= max(LEAST_SHARE * pivots.max(), 1e-200):
        return None
    found = decompose()
    clear = np.count_nonzero(found.values > LEAST_SHARE * found.values[:1])
    return found if clear == len(pivots if found.complete else found.values) else None


def _by_cross_products(factor: np.ndarray, noise: float) -> Spectrum:
    if len(factor) >= factor.shape[1]:
        return of_scatter((factor.T @ factor).T, noise)
    left = of_scatter((factor @ factor.T).T, noise)
    inner, reflections = left.factors
    inner /= np.sqrt(left.values)[:, None]
    return Spectrum(left.values, (inner, reflections, factor))


def rounding_noise(columns: Columns, weights: np.ndarray) -> float:
    """Rows far from the origin are stored with an error that would otherwise pass for more rank."""
    return columns.rows * float(np.sum((EPSILON * columns.mean * weights) ** 2))
