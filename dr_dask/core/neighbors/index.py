"""An index of references, which answers exact nearest neighbours at several prefix lengths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.frames import SAMPLE, frame_around, rotated
from dr_dask.core.neighbors.leaves import Filter
from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.projection import Projection, as_kernel_rows
from dr_dask.core.neighbors.sizes import WIDEST_ROTATION
from dr_dask.core.neighbors.structs import BOXED, FOLD, LEAF, LINKS, PLAIN, ROW, Contest, matrix

FEW_DISTANCES = 16
"""For each reference. So few are computed sooner than a filter is built."""
MANY_QUERIES = 768
"""With fewer, finding principal axes costs more than it saves."""
NO_FOLD = np.iinfo(np.int64).min


class Neighbors(NamedTuple):
    """Each is (len(dims), queries, k), nearest first. Where there are too few: infinity and -1.

    `squared` orders the neighbours. It is the squared distance from 1e-77 to 1e77. Beyond, where squares
    soon underflow or overflow, it goes on rising as the distance's square root.
    """

    squared: np.ndarray
    rows: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        distances = np.sqrt(self.squared)
        for beyond, edge in ((self.squared < PLAIN**-2, 1 / PLAIN), (self.squared > PLAIN**2, PLAIN)):
            with np.errstate(over="ignore", under="ignore"):
                distances[beyond] = np.square(self.squared[beyond] / edge**2) * edge
        return distances


class Index:
    """references (n, feature), in the coordinates that `projection` gives them, if any.

    `dims` are rising prefix lengths of those coordinates, `rows` (n,) the references' row numbers, and
    `fold` (n,) their folds. The answer is that of a float64 brute-force search with ties to the lowest row.
    `queries` is how many will be asked in all, if that is known: few do not repay a thorough index.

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
    ) -> None:
        self.references = projection(references) if projection else as_kernel_rows(references)
        count, width = self.references.shape
        self.dims = np.array([width] if dims is None else dims, np.int64)
        if not len(self.dims) or (np.diff(self.dims, prepend=0) < 1).any() or self.dims[-1] > width:
            raise ValueError(f"dims must rise from at least 1 to at most {width}, not {self.dims.tolist()}.")
        self._links = np.empty((count, LINKS), np.int64)
        self._links[:, ROW] = np.arange(count) if rows is None else rows
        self._links[:, FOLD] = NO_FOLD if fold is None else fold
        self._distinct = _link_copies(self.references, int(self.dims[-1]), self._links)
        self._filter = self._filter_for(np.inf if queries is None else queries)

    def search(
        self, queries: np.ndarray, k: int = 1, fold: np.ndarray | None = None, best: Neighbors | None = None
    ) -> Neighbors:
        """queries (m, coordinate), already projected. A query never meets a reference of its own fold.

        `best` is what other references gave these queries. It is merged in, and may be overwritten.
        """
        queries = as_kernel_rows(queries)
        if queries.shape[1] < self.dims[-1] or k < 1:
            raise ValueError(f"A search needs queries of {self.dims[-1]} coordinates, and k of at least 1.")
        shape = (len(self.dims), len(queries), k)
        found, own = _starting_from(best, shape), np.empty(len(queries), np.int64)
        own[:] = NO_FOLD + 1 if fold is None else fold
        contest = Contest(
            matrix(queries), own, matrix(self.references), self._links, self.dims, *shape, *found
        )
        if self._filter:
            self._filter.search(contest, queries)
        else:
            Kernel("scan")(self._distinct, len(self._distinct), contest)
        return found

    def _filter_for(self, queries: float) -> Filter | None:
        references, members, width = self.references, self._distinct, int(self.dims[-1])
        if len(members) < LEAF // 4 or queries * self.dims.sum() <= FEW_DISTANCES * width:
            return None
        frame = frame_around(references, members, width)
        repaid = queries >= MANY_QUERIES and len(members) >= 2 * SAMPLE
        if repaid and len(self.dims) == 1 and 2 * BOXED < width <= WIDEST_ROTATION:
            frame = rotated(frame, references, members)
        return Filter(references, members, self._links, self.dims, frame)


def merge(one: Neighbors, other: Neighbors) -> Neighbors:
    """The nearest among two sets of references that share no row."""
    squared, rows = (np.concatenate(pair, axis=-1) for pair in zip(one, other, strict=True))
    order = np.lexsort((rows.astype(np.uint64), squared))[..., : one.rows.shape[-1]]
    return Neighbors(np.take_along_axis(squared, order, -1), np.take_along_axis(rows, order, -1))


def _starting_from(best: Neighbors | None, shape: tuple[int, int, int]) -> Neighbors:
    if best is None:
        return Neighbors(np.full(shape, np.inf), np.full(shape, -1, np.int64))
    if best.squared.shape != shape or best.rows.shape != shape:
        raise ValueError(f"The best so far must have the shape {shape}, not {best.rows.shape}.")
    return Neighbors(np.require(best.squared, np.float64, "CWA"), np.require(best.rows, np.int64, "CWA"))


def _link_copies(references: np.ndarray, width: int, links: np.ndarray) -> np.ndarray:
    """Chains identical references in `links`, and returns the position of the first of each chain."""
    falling = np.argsort(-links[:, ROW], kind="stable")
    salts = np.random.default_rng(0).integers(2**32, size=2 * width + 4, dtype=np.uint32)
    table = np.full((2 * len(references) + 1, 2), -1, np.int64)
    Kernel("link_copies")(matrix(references), width, falling, len(falling), salts, table, len(table), links)
    return np.sort(table[table[:, 1] >= 0, 1])
