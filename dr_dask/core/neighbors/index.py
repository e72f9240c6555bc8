"""An index of references, which answers exact nearest neighbours at several prefix lengths."""

from collections.abc import Sequence

import numpy as np

from dr_dask.core.neighbors.chains import STRANGER, chain_copies
from dr_dask.core.neighbors.found import Neighbors, merge, starting_from
from dr_dask.core.neighbors.framing import runs_of
from dr_dask.core.neighbors.projection import Projection, as_kernel_rows
from dr_dask.core.neighbors.searchers import DirectSearcher, EstimatingSearcher, SearcherInRuns

__all__ = ["Index", "Neighbors", "merge"]

USUAL_QUERIES = 8192


class Index:
    """references (n, feature), in the coordinates that `projection` gives them, if any.

    `dims` are rising prefix lengths of those coordinates, `rows` (n,) the references' row numbers, and
    `fold` (n,) their folds. The answer is that of a float64 brute-force search with ties to the lowest row.
    `queries` is how many will be asked in all, if that is known: few do not repay a thorough index.
    `estimating` lets it project only those rows of bytes that may win, which pays where few do.

    An index may share the memory of `references`, and a search changes nothing in it.
    """

    def __init__(
        self,
        references: np.ndarray,
        dims: Sequence[int] | None = None,
        fold: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        projection: Projection | None = None,
        queries: int | None = None,
        estimating: bool = False,
    ) -> None:
        references = as_kernel_rows(references)
        width = projection.width if projection else references.shape[1]
        self.dims = np.array([width] if dims is None else dims, np.int64)
        if not len(self.dims) or (np.diff(self.dims, prepend=0) < 1).any() or self.dims[-1] > width:
            raise ValueError(f"dims must rise from at least 1 to at most {width}, not {self.dims.tolist()}.")
        asked, longest = USUAL_QUERIES if queries is None else queries, int(self.dims[-1])
        if projection:
            projection.check(references)
        self._searcher: DirectSearcher | EstimatingSearcher | SearcherInRuns
        estimate = projection.estimate if projection and estimating and references.dtype == np.uint8 else None
        if projection and estimate and estimate.tells_apart(references, self.dims):
            chains = chain_copies(references, references.shape[1], rows, fold)
            self._searcher = EstimatingSearcher(references, chains, self.dims, asked, projection, estimate)
        else:
            points = projection(references, width=longest) if projection else references
            chains = chain_copies(points, longest, rows, fold)
            if len(runs := runs_of(points, chains.first, self.dims, asked)) > 1:
                self._searcher = SearcherInRuns(points, chains, self.dims, runs)
            else:
                self._searcher = DirectSearcher(points, chains, self.dims, asked)

    def search(
        self, queries: np.ndarray, k: int = 1, fold: np.ndarray | None = None, best: Neighbors | None = None
    ) -> Neighbors:
        """queries (m, coordinate), already projected. A query never meets a reference of its own fold.

        `best` is what other references gave these queries. It is merged in, and may be overwritten.
        """
        queries = as_kernel_rows(queries)
        if queries.shape[1] < self.dims[-1] or k < 1:
            raise ValueError(f"A search needs queries of {self.dims[-1]} coordinates, and k of at least 1.")
        found, own = starting_from(best, (len(self.dims), len(queries), k)), np.empty(len(queries), np.int64)
        own[:] = STRANGER if fold is None else fold
        self._searcher.improve(found, queries, own)
        return found
