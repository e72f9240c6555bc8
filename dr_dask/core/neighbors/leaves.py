"""References as 8-bit codes in k-d leaves, and the search that they filter."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dr_dask.core.neighbors.chains import Chains
from dr_dask.core.neighbors.frames import Frame, Placed, spaced
from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.quantizers import LONGEST_SEGMENT, fit_quantizer
from dr_dask.core.neighbors.structs import (
    BOXED,
    LEAF,
    ROW,
    RUN,
    SEEDS,
    TEAM,
    Coded,
    Contest,
    Leaves,
    Scratch,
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
    """Of the first of each chain among references (n, feature)."""

    def __init__(
        self, references: np.ndarray, chains: Chains, dims: np.ndarray, frame: Frame, asks_itself: bool
    ) -> None:
        self.frame, placed = frame, Placed(frame, references, chains.first)
        members = chains.first[placed.order]
        self._idle: list[_Workspace] = []
        places = spaced(np.arange(len(members)), min(256, max(16, SAMPLE_VALUES // len(frame.centre))))
        near = np.minimum(places ^ (LEAF // 2), len(members) - 1)
        sample = placed.points(places)[0], placed.points(near)[0]
        self.quantizer = quantizer = fit_quantizer(*sample, np.minimum(dims, frame.width))
        if frame.width < dims[-1]:
            self.quantizer = quantizer._replace(doubt=np.inf)
        self.folds, fold = np.unique(chains.fold(members), return_inverse=True)
        count, boxed = math.ceil(len(members) / LEAF), min(BOXED, frame.width)
        self.leaves = Leaves(
            size=len(members),
            boxed=boxed,
            members=members,
            fold=np.resize(fold, count * LEAF).astype(np.uint32),
            reflected=np.zeros(count, np.int64),
            lowest=np.minimum.reduceat(chains.links[members, ROW], np.arange(count) * LEAF),
            codes=_aligned((count, quantizer.pairs[-1], LEAF, 2), np.int8),
            bias=_aligned((count, quantizer.segments, LEAF), np.uint16),
            leading=_aligned((count, boxed, LEAF), np.float32),
            boxes=np.zeros((count, 3, BOXED), np.float32),
            error=np.zeros(quantizer.segments),
        )
        pack = Kernel("pack").given(quantizer, self.leaves, _coded())
        for start in range(0, len(members), frame.block):
            points = placed.points(slice(start, start + frame.block))[0]
            pack(points, start, len(points))
        self._own = placed if asks_itself and len(members) == len(references) else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def search(self, contest: Contest, queries: np.ndarray) -> None:
        """Offer each of the contest's queries every reference of another fold that could win."""
        frame, space = self.frame, self._workspace(min(TEAM, len(queries)), contest.k)
        is_own = self._own and self._own.rows is queries
        placed = self._own if self._own and is_own else Placed(frame, queries, np.arange(len(queries)))
        search, seedbed = space.search.given(contest), SEEDBED + 8 * self.leaves.size // len(queries)
        for first in range(0, len(queries), frame.block):
            block = slice(first, first + frame.block)
            chosen, (points, lengths) = placed.order[block], placed.points(block)
            fold, (stretch, slack) = self._places(contest.fold[chosen]), frame.margins(lengths)
            for start in range(0, len(chosen), TEAM):
                own = slice(start, start + TEAM)
                members = len(fold[own]), chosen[own], fold[own], points[own]
                team = Team(*members, seedbed, frame.scale, stretch, slack[own])
                space.rank(team)
                space.order.sort()
                search(team)
        if len(queries) == 1:
            self._idle.append(space)

    def _workspace(self, members: int, k: int) -> _Workspace:
        """Making one takes as long as a look-up, so those of single queries are used again."""
        with suppress(IndexError):
            if members == 1 and (space := self._idle.pop()).k == k:
                return space
        scratch = self._scratch(members, len(self.quantizer.end), k)
        kernels = (Kernel(name).given(self.quantizer, self.leaves, scratch) for name in ("rank", "search"))
        return _Workspace(k, scratch.order, *kernels)

    def _places(self, fold: np.ndarray) -> np.ndarray:
        places = np.minimum(self.folds.searchsorted(fold), len(self.folds) - 1)
        return np.where(self.folds[places] == fold, places, len(self.folds)).astype(np.uint32)

    def _scratch(self, members: int, lengths: int, k: int) -> Scratch:
        ranked, room = RUN * math.ceil(k / RUN), 3 * k + LEAF + 16
        segments, leaves = self.quantizer.segments, len(self.leaves.lowest)
        return Scratch(
            coded=_coded(),
            codes=np.empty((members, self.quantizer.pairs[-1]), np.uint32),
            bias=np.empty((segments, TEAM), np.uint16),
            error=np.empty((members, segments)),
            across=_aligned((BOXED, TEAM), np.float32),
            guessing=np.empty(TEAM, np.uint8),
            reach=np.empty((lengths, TEAM)),
            box_limits=np.zeros((lengths, TEAM), np.float32),
            limits=np.zeros((lengths, TEAM), np.uint16),
            sums=_aligned((TEAM, LEAF), np.uint16),
            smallest=np.empty(TEAM, np.uint16),
            nearest=np.empty((SEEDS + 1, TEAM), np.float32),
            seeds=np.empty((SEEDS, TEAM), np.int64),
            ranked=ranked,
            least=np.empty((members, lengths, ranked), np.uint16),
            room=room,
            shortlists=np.empty((members, lengths, room), np.int64),
            waiting=np.empty((lengths, TEAM), np.int64),
            expected=np.empty(leaves, np.int64),
            order=np.empty(leaves, np.int64),
        )


def _coded() -> Coded:
    across, pairs = (
        _aligned((LONGEST_SEGMENT + 1, LEAF), np.float32),
        _aligned((LONGEST_SEGMENT, LEAF), np.uint16),
    )
    return Coded(across, pairs, np.empty(LEAF, np.int32), np.empty(LEAF, np.int32), np.empty(LEAF))


def _aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
