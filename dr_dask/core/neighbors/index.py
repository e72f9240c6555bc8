"""An index of references, which answers exact nearest neighbours at several prefix lengths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.projection import Projection, as_kernel_rows
from dr_dask.core.neighbors.search import Search


class Neighbors(NamedTuple):
    """Each is (len(dims), queries, k), nearest first. Where there are too few: infinity and -1."""

    squared: np.ndarray
    rows: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        return np.sqrt(self.squared)


class Index:
    """references (n, feature), in the coordinates that `projection` gives them, if any.

    `dims` are rising prefix lengths of those coordinates, `rows` (n,) the references' row numbers, and
    `fold` (n,) their folds. The answer is that of a float64 brute-force search with ties to the lowest row.
    `queries` is how many will be asked in all, if that is known: few do not repay a thorough index.
    """

    def __init__(
        self,
        references: np.ndarray,
        dims: Sequence[int] | None = None,
        fold: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        projection: Projection | None = None,
        queries: int | None = None,
    ) -> None:
        self.references = projection(references) if projection else as_kernel_rows(references)
        self.dims, self.fold = list(dims or [self.references.shape[1]]), fold
        self.rows = np.arange(len(references)) if rows is None else rows

    def search(
        self, queries: np.ndarray, k: int = 1, fold: np.ndarray | None = None, best: Neighbors | None = None
    ) -> Neighbors:
        """queries (m, coordinate), already projected. A query never meets a reference of its own fold.

        `best` is what other references gave these queries. It is merged in, and may be overwritten.
        """
        queries = as_kernel_rows(queries)
        search = Search(
            queries.astype(np.promote_types(queries.dtype, self.references.dtype)), self.dims, fold, k
        )
        search.add(self.references, self.rows, self.fold)
        found = Neighbors(*search.result())
        return found if best is None else merge(best, found)


def merge(one: Neighbors, other: Neighbors) -> Neighbors:
    """The nearest among two sets of references that share no row."""
    squared, rows = (np.concatenate(pair, axis=-1) for pair in zip(one, other, strict=True))
    order = np.lexsort((rows.astype(np.uint64), squared))[..., : one.rows.shape[-1]]
    return Neighbors(np.take_along_axis(squared, order, -1), np.take_along_axis(rows, order, -1))
