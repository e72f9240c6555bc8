"""Exact nearest neighbours at several prefix lengths, with references that arrive in pieces."""

from collections.abc import Sequence

import numpy as np

from dr_dask.neighbors import dense, leaves, pruned
from dr_dask.neighbors.exact import NO_ROW, Contest
from dr_dask.neighbors.filters import AXES, Filter
from dr_dask.neighbors.projection import as_kernel_rows

WIDE = 2 * AXES
"""Above this many coordinates, a search at one length is worth compressing first."""
MANY_QUERIES = 4 * AXES


class Search:
    """The nearest references of each query at every prefix length in `dims`, which rise to queries.shape[1].

    The answer is that of a float64 brute-force search with ties to the lowest row number, however the
    references are split or ordered. A query never meets a reference of its own fold.
    """

    def __init__(
        self, queries: np.ndarray, dims: Sequence[int], fold: np.ndarray | None = None, neighbors: int = 1
    ) -> None:
        self._queries, self._dims = as_kernel_rows(queries), np.array(dims, np.int64)
        self._fold = _folds(fold, len(queries), -1)
        self._squared = np.full((len(queries), len(dims), neighbors), np.inf)
        self._winners = np.full(self._squared.shape, NO_ROW)
        if len(queries):
            self._filter = Filter.around(self._queries)
            wide = len(dims) == 1 and dims[0] > WIDE
            compressed = self._filter.compressed(self._queries) if wide and len(queries) >= MANY_QUERIES else None
            self._dense = wide and compressed is None
            self._filter = compressed or self._filter
            self._points = self._filter(self._queries)
            self._margins = self._filter.margins(self._queries)

    def add(self, references: np.ndarray, rows: np.ndarray, fold: np.ndarray | None = None) -> None:
        """references (n, k) with their row numbers (n,) and folds (n,). No row may come twice."""
        if not (len(references) and len(self._queries)):
            return
        references, fold = as_kernel_rows(references), _folds(fold, len(references), -2)
        best = self._squared, self._winners
        contest = Contest(self._queries, references, np.array(rows, np.int64), self._dims, *best, *self._margins)
        if self._dense:
            dense.search(contest, self._points, self._fold, fold, self._filter)
        else:
            pruned.search(contest, self._points, self._fold, leaves.build(references, fold, self._filter))

    @property
    def rows(self) -> np.ndarray:
        """(len(dims), query, neighbors) row numbers, nearest first; -1 where there are too few references."""
        return np.where(self._winners == NO_ROW, -1, self._winners).swapaxes(0, 1)

    @property
    def squared_distances(self) -> np.ndarray:
        return self._squared.swapaxes(0, 1)


def _folds(fold: np.ndarray | None, count: int, absent: int) -> np.ndarray:
    return np.full(count, absent, np.int32) if fold is None else np.array(fold, np.int32)
