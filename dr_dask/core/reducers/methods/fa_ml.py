"""Factor analysis by maximum likelihood (Jöreskog, 1967).

Given each feature's share of noise, the best loadings are the leading eigenvectors of the correlations scaled
by that noise. So only the noise is searched for, as a logarithm, with L-BFGS.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dr_dask.core.reducers.base import Columns, Model, Reducer, Spectrum, oriented
from dr_dask.core.reducers.spectra import of_factor

FLOOR = float(np.log(1e-6))
"""On each feature's log share of noise. Without it, a duplicated column has an infinite likelihood."""
TOLERANCE = 1e-4
"""On the gradient: the error in each feature's fitted variance, as a share of its noise."""
MOST_STEPS = 500
PLAIN_STEPS = 5
"""Fixed-point steps, which bring any start within the bounds and near a maximum."""
FEW_FEATURES = 100
"""Up to this many, a step costs so little that the search is more thorough."""


def fit(columns: Columns, spectrum: Spectrum, dimensions: int) -> Model:
    """Components that give the factors' expected values, as scikit-learn's `transform` does."""
    varying = columns.deviation > 0
    root = np.sqrt(spectrum.values / columns.rows)[:, None] * spectrum.axes()[:, varying]
    deviation = columns.deviation[varying]
    searches = (_search(root, dimensions, start) for start in _starts(root, deviation))
    found = min(searches, key=lambda search: search.fun)
    ratios, axes, _ = _factors(root, dimensions, found.x)
    components, noise = np.zeros((dimensions, len(varying))), np.zeros(len(varying))
    scores = axes * np.exp(-found.x / 2) * (np.sqrt(ratios - 1) / ratios)[:, None]
    components[: len(ratios), varying] = oriented(scores) / deviation
    noise[varying] = np.exp(found.x) * deviation**2
    return Model(components, {"noise_variance": noise}, _converged(found))


def _starts(root: np.ndarray, deviation: np.ndarray) -> Iterator[np.ndarray]:
    """The likelihood has local maxima, and no one start finds the best."""
    yield np.zeros(len(deviation))  # towards the principal components of the correlations
    yield np.clip(-2 * np.log(deviation), FLOOR, -FLOOR)  # of the covariance, as scikit-learn starts
    if len(root) == len(deviation) <= FEW_FEATURES:
        unexplained = 1 / np.sum((root / np.sum(root**2, axis=1, keepdims=True)) ** 2, axis=0)
        yield np.maximum(np.log(unexplained), FLOOR)  # what the other features leave of each one


def _search(root: np.ndarray, dimensions: int, log_noise: np.ndarray) -> Any:
    from scipy.optimize import Bounds, minimize

    for _ in range(PLAIN_STEPS):
        gradient = _misfit(log_noise, root, dimensions)[1]
        log_noise = np.clip(log_noise + np.log(np.maximum(1 - gradient, np.exp(FLOOR))), FLOOR, 0)
    aim = TOLERANCE / 100 if len(log_noise) <= FEW_FEATURES else TOLERANCE
    options, bounds = {"maxiter": MOST_STEPS, "gtol": aim, "ftol": 0}, Bounds(FLOOR, 0)
    return minimize(_misfit, log_noise, (root, dimensions), "L-BFGS-B", True, bounds=bounds, options=options)


def _converged(found: Any) -> bool:
    step = np.clip(found.x - found.jac, FLOOR, 0) - found.x
    return bool(np.abs(step).max() <= TOLERANCE)


def _misfit(log_noise: np.ndarray, root: np.ndarray, dimensions: int) -> tuple[float, np.ndarray]:
    """Minus twice the log-likelihood of a row, less a constant; and its gradient."""
    ratios, axes, rest = _factors(root, dimensions, log_noise)
    gradient = 1 - np.exp(-log_noise) + (ratios - 1) @ axes**2
    return log_noise.sum() + np.sum(np.log(ratios) + 1) + rest, gradient


def _factors(
    root: np.ndarray, dimensions: int, log_noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The leading ratios of variance to noise that exceed 1, their axes, and the sum of all other ratios."""
    scaled = of_factor(root * np.exp(-log_noise / 2), squared=True)
    count = int(np.sum(scaled.values[:dimensions] > 1))
    return scaled.values[:count], scaled.axes(count), scaled.values[count:].sum()


REDUCER = Reducer(
    "ML factor analysis",
    "Shared factors by maximum likelihood, with each feature's own noise set aside.",
    fit,
    standardized=True,
    standardized_rules=True,
    nested=False,
    needs_whole_spectrum=True,
)
