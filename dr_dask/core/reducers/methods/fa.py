"""Factor analysis by principal factors: eigenvectors of the correlations, applied to standardized rows."""

from functools import partial

from dr_dask.core.reducers.base import Reducer
from dr_dask.core.reducers.methods import pca

REDUCER = Reducer(
    "factor analysis",
    "Principal components after giving every feature the same spread.",
    partial(pca.fit, standardized=True),
    standardized=True,
    standardized_rules=True,
)
