"""Exact search and voting as scikit-learn estimators."""

from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from dr_dask.array import blocks
from dr_dask.array.checks import ArrayError, is_lazy
from dr_dask.array.nearest import nearest, on_all_cores
from dr_dask.array.validation import checked_labels, checked_rows
from dr_dask.core.coding import Coding
from dr_dask.core.neighbors.index import Index
from dr_dask.core.votes import Ballot


class NearestNeighbors(BaseEstimator):
    """The nearest of the fitted rows, as float64 brute force finds them. Ties go to the lowest row.

    `fit` indexes rows in memory, with a copy unless they are read-only. Every search streams a Dask array.
    `metric` is "euclidean", or "cosine" for one less the cosine.
    """

    def __init__(self, n_neighbors: int = 5, *, metric: str = "euclidean") -> None:
        self.n_neighbors, self.metric = n_neighbors, metric

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.metric not in ("euclidean", "cosine"):
            raise ArrayError(f"metric must be 'euclidean' or 'cosine', not {self.metric!r}.")
        rows, self._coding = checked_rows(self, X), Coding(cosine=self._is_cosine())
        if not is_lazy(rows) and rows.flags.writeable and not self._coding.cosine:
            rows = rows.copy()  # An index of rows that changed under it would be wrong for old and new alike.
        self._references, self.n_samples_fit_ = self._points(rows), len(rows)
        self._index = None if is_lazy(rows) else Index(self._references)
        return self

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """X (m, features) -> (distances, rows), each (m, n_neighbors); lazy if X is a Dask array.

        Without X, each fitted row gets its nearest others.
        """
        check_is_fitted(self, "n_samples_fit_")
        k, most = self.n_neighbors if n_neighbors is None else n_neighbors, self.n_samples_fit_ - (X is None)
        if not isinstance(k, int | np.integer) or not 1 <= k <= most:
            raise ArrayError(
                f"n_neighbors must be from 1 to {most:,} with n_samples = {self.n_samples_fit_:,}, not {k!r}."
            )
        queries = self._references if X is None else self._points(checked_rows(self, X, reset=False))
        if X is None:
            own = np.arange(len(queries))
            distances, rows = nearest(queries, queries, k, query_fold=own, reference_fold=own)
        elif self._index is None or is_lazy(queries):
            found = nearest(queries, self._references, k)
            distances, rows = found if is_lazy(queries) else da.compute(*found)
        else:
            answers = on_all_cores(self._index, queries, k)
            distances, rows = answers.distances[0], answers.rows[0]
        return (self._coding.distances(distances, self.n_features_in_), rows) if return_distance else rows

    def _is_cosine(self) -> bool:
        return self.metric == "cosine"

    def _points(self, rows: Any) -> Any:
        if self._coding.cosine and is_lazy(rows):
            return blocks.by_rows(rows).map_blocks(self._coding.points, meta=np.empty((0, 0)))
        return self._coding.points(rows) if self._coding.cosine else rows


class KNeighborsClassifier(ClassifierMixin, NearestNeighbors):
    """The class that wins the vote of the nearest fitted rows. Tied votes go to the lowest class.

    `weights` is "uniform", "distance" for its inverse, or "softmax" for exp(cosine / `temperature`), which
    always searches by the cosine.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        metric: str = "euclidean",
        temperature: float = 0.07,
    ) -> None:
        super().__init__(n_neighbors, metric=metric)
        self.weights, self.temperature = weights, temperature

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        if self.weights not in ("uniform", "distance", "softmax") or not self.temperature > 0:
            raise ArrayError(
                "weights must be 'uniform', 'distance' or 'softmax', with a temperature above 0."
            )
        super().fit(X)
        self.classes_, self._labels = checked_labels(self, y, self.n_samples_fit_)
        return self

    def predict(self, X: Any) -> Any:
        """X (m, features) -> (m,) labels, in the type in which they were given."""
        distances, rows = self.kneighbors(X)
        vote = partial(_winners, self._ballot(), self._labels, self.classes_)
        if not is_lazy(rows):
            return vote(distances, rows)
        return da.map_blocks(vote, distances, rows, drop_axis=1, meta=self.classes_[:0])

    def predict_proba(self, X: Any) -> Any:
        """X (m, features) -> (m, classes): each class's share of the vote, in the order of `classes_`."""
        distances, rows = self.kneighbors(X)
        vote = partial(_shares, self._ballot(), self._labels, len(self.classes_))
        if not is_lazy(rows):
            return vote(distances, rows)
        chunks = rows.chunks[0], (len(self.classes_),)
        return da.map_blocks(vote, distances, rows, chunks=chunks, meta=np.empty((0, 0)))

    def _is_cosine(self) -> bool:
        return self.metric == "cosine" or self.weights == "softmax"

    def _ballot(self) -> Ballot:
        return Ballot(self.weights, self.temperature)


def _winners(
    ballot: Ballot, labels: np.ndarray, classes: np.ndarray, distances: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    return classes[ballot.winners(labels[rows], distances)[0]]


def _shares(
    ballot: Ballot, labels: np.ndarray, classes: int, distances: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    return ballot.shares(labels[rows], distances, classes)
