"""References as 8-bit codes in k-d leaves, and the search that they filter."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dr_dask.core.neighbors.chains import Chains
from dr_dask.core.neighbors.frames import Placed, spaced
from dr_dask.core.neighbors.native import Kernel, encoded
from dr_dask.core.neighbors.quantizers import fit_quantizer
from dr_dask.core.neighbors.scratch import aligned, coded, scratch_for
from dr_dask.core.neighbors.structs import (
    ABROAD,
    BOXED,
    LEAF,
    ROW,
    TEAM,
    Contest,
    Leaves,
    Quantizer,
    Team,
)

SAMPLE_VALUES = 2**18
SEEDBED = 48
"""Leaves among which a team's seeds are sought, and more where queries are sparser than references."""


class _Workspace(NamedTuple):
    k: int
    order: np.ndarray
    rank: Kernel
    search: Kernel


class Filter:
    """Of the first of each chain, as they are `placed`. Filters that share a quantizer can meet."""

    def __init__(
        self, placed: Placed, chains: Chains, dims: np.ndarray, quantizer: Quantizer | None = None
    ) -> None:
        self.frame = frame = placed.frame
        self.quantizer = quantizer = quantizer or _quantizer(placed, dims)
        self._idle: list[_Workspace] = []
        members = placed.chosen[placed.order]
        self.folds, fold = np.unique(chains.fold(members), return_inverse=True)
        count, uncoded = math.ceil(len(members) / LEAF), quantizer.uncoded
        self.leaves = Leaves(
            size=len(members),
            boxed=min(BOXED, uncoded),
            has_cells=int(frame.centres is not None),
            members=members,
            fold=np.resize(fold, count * LEAF).astype(np.uint32),
            reflected=np.zeros(count, np.int64),
            lowest=np.minimum.reduceat(chains.links[members, ROW], np.arange(count) * LEAF),
            codes=aligned((count, quantizer.pairs[-1], LEAF, 2), np.int8),
            bias=aligned((count, quantizer.segments, LEAF), np.uint16),
            leading=aligned((count, uncoded, LEAF), np.float32),
            boxes=np.zeros((count, 3, BOXED), np.float32),
            error=np.zeros(quantizer.segments),
        )
        pack = Kernel("pack").given(quantizer, self.leaves, coded())
        for start in range(0, len(members), frame.block):
            points = placed.points(slice(start, start + frame.block))[0]
            pack(points, start, len(points))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def search(self, contest: Contest, queries: Placed) -> None:
        """Offer each of these queries every reference of another fold that could win."""
        space = self._workspace(min(TEAM, len(queries.chosen)), contest.k)
        search = space.search.given(contest)
        for team in self.teams(contest, queries):
            words = encoded(team)
            space.rank(words)
            space.order.sort()
            search(words)
        if len(queries.chosen) == 1:
            self._idle.append(space)

    def teams(self, contest: Contest, queries: Placed) -> Iterator[Team]:
        frame, count = self.frame, len(queries.chosen)
        seedbed = SEEDBED + 8 * self.leaves.size // max(1, count)
        for first in range(0, count, frame.block):
            block = slice(first, first + frame.block)
            chosen, (points, lengths) = queries.chosen[queries.order[block]], queries.points(block)
            fold, (stretch, slack) = self._places(contest.fold[chosen]), frame.margins(lengths)
            for start in range(0, len(chosen), TEAM):
                own = slice(start, start + TEAM)
                members = len(fold[own]), chosen[own], fold[own], points[own]
                yield Team(*members, seedbed, frame.scale, stretch, slack[own])

    def _workspace(self, members: int, k: int) -> _Workspace:
        """Making one takes as long as a look-up, so those of single queries are used again."""
        with suppress(IndexError):
            if members == 1 and (space := self._idle.pop()).k == k:
                return space
        scratch = scratch_for(self.quantizer, len(self.leaves.lowest), members, k)
        kernels = (Kernel(name).given(self.quantizer, self.leaves, scratch) for name in ("rank", "search"))
        return _Workspace(k, scratch.order, *kernels)

    def _places(self, fold: np.ndarray) -> np.ndarray:
        places = np.minimum(self.folds.searchsorted(fold), len(self.folds) - 1)
        return np.where(self.folds[places] == fold, places, ABROAD).astype(np.uint32)


def _quantizer(placed: Placed, dims: np.ndarray) -> Quantizer:
    frame, count = placed.frame, len(placed.chosen)
    places = spaced(np.arange(count), min(256, max(16, SAMPLE_VALUES // len(frame.centre))))
    near = np.minimum(places ^ (LEAF // 2), count - 1)
    quantizer = fit_quantizer(placed.points(places)[0], placed.points(near)[0], np.minimum(dims, frame.width))
    return quantizer._replace(doubt=np.inf) if frame.width < dims[-1] else quantizer
