"""Fisher's linear discriminant, with the within-class scatter shrunk towards a multiple of the identity.

Features are standardized first, so that the result does not depend on their units. On the axes of the
correlations the total scatter T is diagonal. The within-class scatter is T less the between-class scatter B,
so the generalized eigenproblem becomes an ordinary one of B with scaled rows and columns.
"""

import numpy as np

from dr_dask.core.reducers.base import Columns, Model, Reducer, Spectrum, oriented
from dr_dask.core.reducers.shapes import class_blocks
from dr_dask.core.reducers.spectra import of_factor, of_scatter

LEAST_WITHIN = 1e-10
"""The share of a direction's scatter that is taken to lie within classes, where none does."""
LEAST_BETWEEN = 1e-20
"""Below this share of a direction's scatter, class means differ by rounding only."""


def fit(columns: Columns, spectrum: Spectrum, dimensions: int, shrinkage: str | float) -> Model:
    """Components that give unit variance within classes, at most one fewer than there are classes."""
    weights, present = columns.weights(True), np.flatnonzero(columns.class_counts)
    between = _between(columns, spectrum, present)
    features = np.count_nonzero(weights) if spectrum.complete else len(spectrum.values)
    within = max(spectrum.values.sum() - between.values.sum(), LEAST_WITHIN * spectrum.values.sum())
    if isinstance(shrinkage, str):
        shrinkage = _oas(within, _squared_norm(spectrum.values, between), columns.rows, int(features))
    whitening = ((1 - shrinkage) * spectrum.values + shrinkage * within / features) ** -0.5
    ratios = of_factor(np.sqrt(between.values)[:, None] * between.axes() * whitening)
    kept = min(dimensions, len(present) - 1, int(np.sum(ratios.values > LEAST_BETWEEN)))
    spread = np.maximum(1 - (1 - shrinkage) * ratios.values[:kept], LEAST_WITHIN) / columns.rows
    directions = spectrum.combined(ratios.axes(kept) * whitening / np.sqrt(spread)[:, None])
    return Model(oriented(directions) * weights, {"shrinkage": shrinkage})


def _between(columns: Columns, spectrum: Spectrum, present: np.ndarray) -> Spectrum:
    """The between-class scatter, in the coordinates of the spectrum's axes."""
    weights = columns.weights(True)

    def factor(classes: np.ndarray) -> np.ndarray:
        sums = columns.class_sums[classes] * weights
        return spectrum.coordinates(sums) / np.sqrt(columns.class_counts[classes])[:, None]

    blocks = (factor(present[block]) for block in class_blocks(len(present), len(weights)))
    if len(present) <= len(spectrum.values):
        return of_factor(np.concatenate(list(blocks)))
    return of_scatter(np.asarray(sum(block.T @ block for block in blocks)).T)


def _squared_norm(total: np.ndarray, between: Spectrum) -> float:
    """The sum of the squared entries of T - B."""
    return total @ total - 2 * between.values @ between.axes() ** 2 @ total + between.values @ between.values


def _oas(trace: float, squared_norm: float, rows: int, features: int) -> float:
    """Oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010), in scikit-learn's form."""
    excess = (rows + 1) * (squared_norm - trace**2 / features)
    return min(1.0, (squared_norm + trace**2) / excess) if excess > 0 else 1.0


REDUCER = Reducer(
    "LDA",
    "Linear discriminants: the directions that best separate the classes.",
    fit,
    standardized=True,
    uses_labels=True,
    options=("shrinkage",),
)
