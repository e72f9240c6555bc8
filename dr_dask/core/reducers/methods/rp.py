"""Achlioptas's random projection."""

import numpy as np

from dr_dask.core.reducers.base import Reducer

DIE = np.array([1.0, -1.0, 0.0, 0.0, 0.0, 0.0])


def matrix(dimensions: int, features: int, seed: int, repeat: int) -> np.ndarray:
    """(dimensions, features) of +1, 0 and -1, without the factor sqrt(3 / dimensions).

    Drawn a row at a time, so that a smaller matrix is a prefix of a larger.
    """
    random = np.random.default_rng([seed, repeat])
    return DIE[
        np.stack([random.integers(len(DIE), size=features, dtype=np.uint8) for _ in range(dimensions)])
    ]


def unit(dimensions: int) -> float:
    """Left out of the matrix, so that pixels are searched in exact integers."""
    return (dimensions / 3) ** 0.5


REDUCER = Reducer(
    "random projection",
    "Random mixtures of the features, which need no fitting.",
    draw=matrix,
    unit=unit,
    solver="achlioptas",
)
