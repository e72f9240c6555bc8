"""Rows that are each other's queries and references, with each pair met once.

That halves the work where pruning saves little, as among embeddings. Where it saves much, an Index is faster.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.chains import NO_FOLD, STRANGER, chain_copies
from dr_dask.core.neighbors.found import Neighbors, starting_from
from dr_dask.core.neighbors.frames import Placed
from dr_dask.core.neighbors.framing import frame_for
from dr_dask.core.neighbors.leaves import Filter
from dr_dask.core.neighbors.native import Kernel, encoded, table
from dr_dask.core.neighbors.projection import as_kernel_rows
from dr_dask.core.neighbors.scratch import aligned, lasting, scratch_for
from dr_dask.core.neighbors.searchers import contest_of
from dr_dask.core.neighbors.structs import LEAF, TEAM


class Side(NamedTuple):
    points: np.ndarray
    fold: np.ndarray | None
    rows: np.ndarray


def mutual(sides: Sequence[Side], k: int) -> list[Neighbors]:
    """What an Index gives each of two sides among the other's points, or one side among its own."""
    parties: list[_Party] = []
    for side in sides:
        parties.append(_Party(side, k, parties[0].filter if parties else None))
    for party, other in zip(parties, reversed(parties), strict=True):
        party.prepare(other)
    one, other = parties[0], parties[-1]
    meet = Kernel("meet").given(one.table, other.table, aligned((TEAM, LEAF), np.uint16), int(one is other))
    for near in (True, False):  # Rows of one cell meet first, which gives them all tight limits.
        for team, (first, last) in enumerate(one.cells.T):
            due = near == ((other.cells[0] <= last) & (first <= other.cells[1]))
            due &= other.folds != max(one.folds[team], STRANGER)
            due[: team if one is other else 0] = False
            meet(team, np.flatnonzero(due), np.count_nonzero(due))
    for party, other in zip(parties, reversed(parties), strict=True):
        party.conclude(other)
    return [party.found for party in parties]


class _Party:
    """One side. Its teams are its own leaves, so that one meeting of a team and a leaf serves both."""

    def __init__(self, side: Side, k: int, like: Filter | None) -> None:
        self.points, self.k = as_kernel_rows(side.points), k
        count, width = self.points.shape
        self.dims, self.chains = np.array([width]), chain_copies(self.points, width, side.rows, side.fold)
        frame = like.frame if like else frame_for(self.points, self.chains.first, self.dims, count)
        self.placed = Placed(frame, self.points, self.chains.first, keeps=True)
        fold = self.chains.fold(self.chains.first)
        self.placed.sort_by(fold)
        fold, starts = fold[self.placed.order], np.arange(0, len(fold), LEAF)
        self.folds = np.where(fold[starts] == np.maximum.reduceat(fold, starts), fold[starts], NO_FOLD)
        """Each leaf's, if it has just one."""
        cell = self.placed.cell[self.placed.order]
        self.cells = np.stack([np.minimum.reduceat(cell, starts), np.maximum.reduceat(cell, starts)])
        """Each leaf's first and last."""
        self.filter = Filter(self.placed, self.chains, self.dims, like.quantizer if like else None)
        self.found, self.fold = starting_from(None, (1, count, k)), np.empty(count, np.int64)
        self.fold[:] = STRANGER if side.fold is None else side.fold

    def prepare(self, other: "_Party") -> None:
        self.contest = contest_of(self.found, self.points, self.fold, other.points, other.chains, self.dims)
        quantizer, leaves = other.filter.quantizer, other.filter.leaves
        shared = scratch_for(quantizer, len(leaves.lowest), TEAM, self.k)
        filtering, contest = encoded((quantizer, leaves)), encoded(self.contest)
        sweeps, self.kept = [], []
        """What the table's words point to."""
        for team in other.filter.teams(self.contest, self.placed):
            scratch = shared._replace(**lasting(quantizer, TEAM, self.k))
            own, members = encoded(scratch), encoded(team)
            Kernel("rank")(filtering, own, members)
            self.kept.append((scratch, team._replace(points=None)))
            sweeps.append((filtering, own, contest, members))
        del self.placed  # Its points are as large as the rows, and are not read again.
        self.table = table(sweeps)
        Kernel("begin")(self.table, len(sweeps))

    def conclude(self, other: "_Party") -> None:
        """Later copies of a row are in no team. They search alone, as do those whose guess was too small."""
        answered = np.zeros(len(self.points), np.uint8)
        by_cell = np.argsort(self.cells[0], kind="stable")  # Their neighbours are then in the cache.
        Kernel("conclude")(self.table, by_cell, len(by_cell), answered)
        if len(left := np.flatnonzero(answered == 0)):
            other.filter.search(self.contest, Placed(self.filter.frame, self.points, left))
