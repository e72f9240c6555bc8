"""The leading eigenpairs of a large scatter by block Lanczos, to the precision of a whole decomposition."""

import numpy as np

from dr_dask.core.reducers.base import Spectrum

BLOCK = 32
RESIDUAL = 1e-14
"""Of the largest eigenvalue, for every pair."""
LEAST_GROWTH = 1e-9
"""Of the trace. A new direction that is shorter may be rounding."""


def leading_pairs(scatter: np.ndarray, count: int) -> Spectrum | None:
    """Of the lower triangle. None where that would save no time, or is not shown to be right."""
    from scipy.linalg import qr
    from scipy.linalg.blas import dsymm

    features, due = len(scatter), 3 * count + 10.0 * BLOCK
    if features < 2.75 * due:
        return None
    most, least = features // 2, LEAST_GROWTH * scatter.trace()
    basis, projected = np.empty((most + BLOCK, features)), np.zeros((most, most))
    basis[:BLOCK] = qr(np.random.default_rng(0).normal(size=(features, BLOCK)), mode="economic")[0].T
    for size in range(BLOCK, most, BLOCK):
        new, recent = slice(size - BLOCK, size), slice(max(0, size - 2 * BLOCK), size)
        image = dsymm(1.0, scatter, basis[new].T, lower=1).T
        projected[new, recent] = image @ basis[recent].T
        image -= projected[new, recent] @ basis[recent]
        image -= image @ basis[:size].T @ basis[:size]
        directions, growth = qr(image.T, mode="economic", check_finite=False)
        if not np.abs(growth.diagonal()).min() > least:
            return None
        basis[size : size + BLOCK] = directions.T
        if size >= due:
            values, vectors = (
                part[..., : -count - 1 : -1] for part in np.linalg.eigh(projected[:size, :size])
            )
            if np.linalg.norm(growth @ vectors[new], axis=0).max() <= RESIDUAL * values[0]:
                found = Spectrum(values.copy(), (vectors.T @ basis[:size],), complete=False)
                del basis
                return found if values[-1] > least and _misses_none(scatter, found) else None
            due = size * 1.2
    return None


def _misses_none(scatter: np.ndarray, found: Spectrum) -> bool:
    """Whether all that is left lies below the last pair. Lanczos sees at most BLOCK equal eigenvalues."""
    from scipy.linalg.blas import dsyrk
    from scipy.linalg.lapack import dpotrf

    rest = dsyrk(1.0, found.axes().T * np.sqrt(found.values), -1.0, scatter, lower=1)
    rest[np.diag_indices(len(rest))] += found.values[-1]
    return not dpotrf(rest, lower=1, clean=0, overwrite_a=1)[1]
