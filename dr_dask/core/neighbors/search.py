"""Exact nearest neighbours at several prefix lengths, with references that arrive in pieces."""

from collections.abc import Iterator, Sequence

import numpy as np

from dr_dask.core.neighbors import dense, leaves, pruned
from dr_dask.core.neighbors.exact import NO_ROW, Contest
from dr_dask.core.neighbors.filters import AXES, Filter
from dr_dask.core.neighbors.projection import as_kernel_rows

MANY_QUERIES = 3 * AXES
"""With fewer, finding principal axes costs more than it saves."""
SHORT = 20
"""Up to this length, turning coordinates gains nothing."""
WIDEST_ROTATION = 16_384


class Search:
    """The nearest references of each query at every prefix length in `dims`, which rise.

    The answer is that of a float64 brute-force search with ties to the lowest row number, however the
    references are split or ordered. A query never meets a reference of its own fold.
    """

    def __init__(
        self, queries: np.ndarray, dims: Sequence[int], fold: np.ndarray | None = None, neighbors: int = 1
    ) -> None:
        """queries (m, k) with m >= 1 and k >= dims[-1]; fold (m,)."""
        queries, fold = as_kernel_rows(queries), _folds(fold, len(queries), -1)
        self._bands = [_Band(queries, fold, neighbors, *band) for band in _bands(queries, list(dims))]

    def add(self, references: np.ndarray, rows: np.ndarray, fold: np.ndarray | None = None) -> None:
        """references (n, k) with their row numbers (n,) and folds (n,). No row may come twice."""
        if len(references):
            offered = as_kernel_rows(references), np.array(rows, np.int64), _folds(fold, len(rows), -2)
            for band in self._bands:
                band.add(*offered)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and row numbers, each (len(dims), m, neighbors), nearest first.

        Where there are too few references, they are infinity and -1.
        """
        squared = np.concatenate([band.contest.squared.swapaxes(0, 1) for band in self._bands])
        winners = np.concatenate([band.contest.winners.swapaxes(0, 1) for band in self._bands])
        return squared, np.where(winners == NO_ROW, -1, winners)


class _Band:
    """Prefix lengths that share one filter and one pass."""

    def __init__(
        self, queries: np.ndarray, fold: np.ndarray, neighbors: int, dims: list[int], through: Filter
    ):
        self.fold, self.filter, self.points = fold, through, through(queries)
        shape, no_rows = (len(queries), len(dims), neighbors), np.empty(0, np.int64)
        best = np.full(shape, np.inf), np.full(shape, NO_ROW)
        self.contest = Contest(queries, queries, no_rows, np.array(dims), *best, *through.margins(queries))

    def add(self, references: np.ndarray, rows: np.ndarray, fold: np.ndarray) -> None:
        references = references.astype(self.contest.queries.dtype, casting="safe", copy=False)
        contest = self.contest._replace(references=references, rows=rows)
        if len(contest.dims) == 1 and self.filter.width > AXES:
            dense.search(contest, self.points, self.fold, fold, self.filter)
        else:
            pruned.search(contest, self.points, self.fold, leaves.build(references, fold, self.filter))


def _bands(queries: np.ndarray, dims: list[int]) -> Iterator[tuple[list[int], Filter]]:
    """Pruning wants the spread in the first coordinates, where PCA has it but pixels and RP do not.

    Turning the first k coordinates keeps the distances at k and beyond, and loses those below. So where
    turning pays, the lengths are split into bands, each turned up to its shortest length.
    """
    plain = Filter.around(queries[:, : dims[-1]])
    if len(queries) < MANY_QUERIES or not SHORT < dims[-1] <= WIDEST_ROTATION:
        yield dims, plain
        return
    turned = plain.rotated(queries, dims[-1], dims[-1])
    gathered = turned.share(queries, leaves.BOXED) > max(0.25, 2 * plain.share(queries, leaves.BOXED))
    if not gathered or turned.share(queries, AXES) < 0.8:
        yield dims, plain
    elif len(dims) == 1:
        yield dims, turned
    else:
        for band in _octaves(dims):
            yield band, plain.rotated(queries, band[0] if band[-1] > SHORT else 0, band[-1])


def _octaves(dims: list[int]) -> list[list[int]]:
    if not dims or dims[-1] <= SHORT:
        return [dims] if dims else []
    top = [length for length in dims if 2 * length > dims[-1] or 2 * length == dims[-1] <= 50]
    return [*_octaves(dims[: -len(top)]), top]


def _folds(fold: np.ndarray | None, count: int, absent: int) -> np.ndarray:
    return np.full(count, absent, np.int32) if fold is None else np.array(fold, np.int32)
