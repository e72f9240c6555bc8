"""Exact nearest neighbours of some queries, among references that arrive in pieces."""

from collections.abc import Sequence

import numpy as np

from dr_dask.core.neighbors.index import Index, Neighbors


class Search:
    def __init__(
        self, queries: np.ndarray, dims: Sequence[int], fold: np.ndarray | None = None, neighbors: int = 1
    ) -> None:
        self.queries, self.dims, self.fold, self.k = queries, dims, fold, neighbors
        self.best = Index(queries[:0], dims).search(queries, neighbors)

    def add(self, references: np.ndarray, rows: np.ndarray, fold: np.ndarray | None = None) -> None:
        index = Index(references, self.dims, fold, rows, queries=len(self.queries))
        self.best = index.search(self.queries, self.k, self.fold, self.best)

    def result(self) -> Neighbors:
        return self.best
