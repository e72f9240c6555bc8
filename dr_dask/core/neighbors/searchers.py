"""Ways to the same answers: on the references' coordinates, or on estimates of them."""

from typing import Any, NamedTuple

import numpy as np

from dr_dask.core.neighbors.chains import Chains, chain_copies
from dr_dask.core.neighbors.estimates import Estimate
from dr_dask.core.neighbors.found import Neighbors
from dr_dask.core.neighbors.frames import Frame, Placed
from dr_dask.core.neighbors.framing import frame_for, turned_head
from dr_dask.core.neighbors.leaves import Filter
from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.projection import Projection
from dr_dask.core.neighbors.structs import LEAF, ROUNDING, Contest, matrix

FEW_DISTANCES = 12
"""For each reference. So few are computed sooner than a filter is built."""
SPARE = (2, 16, 128)
"""Neighbours that are sought beyond k, in case the estimates cannot tell them from the k-th."""
FEW_PLACES = 2048
PROJECTED = 960


class DirectSearcher:
    """Of points (n, coordinate), for `asked` queries in all."""

    def __init__(
        self, points: np.ndarray, chains: Chains, dims: np.ndarray, asked: int, frame: Frame | None = None
    ) -> None:
        self.points, self.chains, self.dims, self.filter = points, chains, dims, None
        self.placed: Placed | None = None
        """Kept where the points may be their own queries."""
        if len(chains.first) >= LEAF // 4 and asked * dims.sum() > FEW_DISTANCES * dims[-1]:
            placed = Placed(frame or frame_for(points, chains.first, dims, asked), points, chains.first)
            self.filter = Filter(placed, chains, dims)
            self.placed = placed if asked == len(points) == len(chains.first) else None

    def improve(self, found: Neighbors, queries: np.ndarray, fold: np.ndarray, **narrowing: Any) -> None:
        """`narrowing` may give the contest a smaller `k`, and a `tolerance`."""
        contest = contest_of(found, queries, fold, self.points, self.chains, self.dims)._replace(**narrowing)
        if self.filter:
            own = self.placed if queries is self.points else None
            self.filter.search(contest, own or Placed(self.filter.frame, queries, np.arange(len(queries))))
        else:
            Kernel("scan")(self.chains.first, len(self.chains.first), contest)


class SearcherInRuns(NamedTuple):
    """Of points, with a sweep for each run of the lengths. It holds one run's filter at a time."""

    points: np.ndarray
    chains: Chains
    dims: np.ndarray
    runs: list[slice]

    def improve(self, found: Neighbors, queries: np.ndarray, fold: np.ndarray) -> None:
        for run in self.runs:
            frame = turned_head(self.points, self.chains.first, self.dims[run])
            own = Neighbors(found.squared[run], found.rows[run])
            DirectSearcher(self.points, self.chains, self.dims[run], len(queries), frame).improve(
                own, queries, fold
            )


class EstimatingSearcher:
    """Of unprojected rows of bytes. It searches their estimates, and projects those that may have won."""

    def __init__(
        self,
        rows: np.ndarray,
        chains: Chains,
        dims: np.ndarray,
        asked: int,
        projection: Projection,
        estimate: Estimate,
    ) -> None:
        self.rows, self.chains, self.dims, self.projection = rows, chains, dims, projection
        self.error, points = estimate.error[dims - 1, None, None], estimate(rows, chains.first)
        own = chain_copies(points, int(dims[-1]), chains.first, chains.fold(chains.first))
        self.rough = DirectSearcher(points, own, dims, asked)

    def improve(self, found: Neighbors, queries: np.ndarray, fold: np.ndarray) -> None:
        k, unsure = found.rows.shape[-1], np.arange(len(queries))
        for spare in SPARE:
            if len(unsure) * (k + spare) > max(len(queries) * (k + SPARE[0]), FEW_PLACES):
                break  # The estimates tell too little apart, and so many places would outgrow the plan.
            reach = Neighbors(found.squared[:, unsure, -1:], found.rows).distances * ROUNDING + self.error
            with np.errstate(over="ignore"):
                bounds = np.square(reach).repeat(k + spare, axis=-1)
            near = Neighbors(np.ascontiguousarray(bounds), np.full(bounds.shape, -1))
            asked = queries[unsure] if spare > SPARE[0] else queries
            self.rough.improve(near, asked, fold[unsure], k=k, tolerance=2 * self.error.ravel())
            distances = near.distances
            possible = (near.rows >= 0) & (
                distances <= distances[..., k - 1, None] * ROUNDING + 2 * self.error
            )
            length, query, _ = np.nonzero(possible)
            self._decide(found, queries, fold, unsure[query], length, near.rows[possible])
            unsure = unsure[possible[..., -1].any(axis=0)]
            if not len(unsure):
                return
        exact = self.projection(self.rows, width=int(self.dims[-1]))
        DirectSearcher(exact, self.chains, self.dims, len(queries)).improve(found, queries, fold)

    def _decide(
        self,
        found: Neighbors,
        queries: np.ndarray,
        fold: np.ndarray,
        query: np.ndarray,
        length: np.ndarray,
        reference: np.ndarray,
    ) -> None:
        """Make these offers, projecting each reference once, and little further than it is needed."""
        needed = np.zeros(len(self.rows), np.int32)
        np.maximum.at(needed, reference, self.dims.astype(np.int32)[length])
        distinct, place = np.flatnonzero(needed), np.empty(len(needed), np.int64)
        distinct = distinct[np.argsort(needed[distinct], kind="stable")]
        place[distinct] = np.arange(len(distinct))
        batch, within = np.divmod(place[reference], PROJECTED)
        order = np.argsort(batch.astype(np.min_scalar_type(len(distinct) // PROJECTED)), kind="stable")
        offers = np.split(
            np.stack([query, length, within, reference], axis=1)[order], np.bincount(batch).cumsum()
        )
        for start, own in zip(range(0, len(distinct), PROJECTED), offers, strict=False):
            chosen = distinct[start : start + PROJECTED]
            points = self.projection(self.rows, chosen, int(needed[chosen[-1]]))
            Kernel("offer_all")(
                own, len(own), contest_of(found, queries, fold, points, self.chains, self.dims)
            )


def contest_of(
    found: Neighbors,
    queries: np.ndarray,
    fold: np.ndarray,
    points: np.ndarray,
    chains: Chains,
    dims: np.ndarray,
) -> Contest:
    lengths, asked, k = found.rows.shape
    shape = lengths, asked, k, k
    return Contest(
        matrix(queries), fold, matrix(points), chains.links, dims, *shape, np.zeros(lengths), *found
    )
