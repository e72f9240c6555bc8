"""Factor analysis by principal factors: eigenvectors of the correlations, applied to standardized rows."""

from functools import partial

from dr_dask.core.reducers import pca
from dr_dask.core.reducers.base import Reducer

REDUCER = Reducer(partial(pca.fit, standardized=True), standardized=True, standardized_rules=True)
