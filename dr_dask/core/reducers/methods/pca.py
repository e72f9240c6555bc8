"""Principal components: the leading eigenvectors of the covariance."""

import numpy as np

from dr_dask.core.reducers.base import Columns, Model, Reducer, Spectrum, oriented


def fit(columns: Columns, spectrum: Spectrum, dimensions: int, standardized: bool = False) -> Model:
    weights = columns.weights(standardized)
    variances = {
        "explained_variance": spectrum.values[:dimensions] / (columns.rows - 1),
        "total_variance": np.sum((columns.deviation * weights) ** 2) * columns.rows / (columns.rows - 1),
    }
    return Model(oriented(spectrum.axes(dimensions)) * weights, variances)


REDUCER = Reducer("PCA", "Principal components: the directions in which the data varies most.", fit)
