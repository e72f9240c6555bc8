"""Folds that split no unit, and are as stratified as that allows."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dr_dask.core import folds
from dr_dask.core.space import Arrays, Saved
from dr_dask.errors import InputError
from dr_dask.stages.context import Context
from dr_dask.stages.rows.census import Strata
from dr_dask.stages.rows.cutting import Cut, Entrants, cut
from dr_dask.stages.rows.passes import Block, Pass, Passes, deal, remembered, write_column
from dr_dask.stages.rows.units import Units
from dr_dask.store.arrays import StoredArray
from dr_dask.store.receipts import name_for

_FOLLOWER = np.dtype([("at", "u4"), ("label", "i4"), ("key", "u8")])


class Folds(NamedTuple):
    column: StoredArray
    key: str
    sizes: np.ndarray
    lone: np.ndarray
    """Whether each class lies in one unit."""


def assign(ctx: Context, strata: Strata, units: Units, count: int, seed: int) -> Folds:
    census, rows = strata.census(ctx, units), strata.dataset.rows
    folds.refuse_lone_units(census, strata.census(ctx))
    key = name_for(strata.key, units.key, count, seed)
    column = StoredArray(ctx.kept("folds", key) / "values", (rows,), "int16")

    def make(passes: Passes) -> Arrays:
        own = _Rows(strata, units, seed)
        joined = _Joined(own, passes("followers", own.followers), passes.shared("sizes", sizes=census.sizes))
        coarse, fold, placed = _place(passes, joined, census.sizes, count)
        shared = passes.shared("placed", unit=coarse, fold=fold)
        made = cut(passes, partial(joined.entrants, shared), census.sizes, partial(folds.fold_quotas, placed))
        leading = passes("leaders", _leading, made, shared)
        write_column(ctx, "folds", column, partial(_following, units, leading))
        return {"sizes": placed.sum(axis=0) + made.sizes}

    sizes = remembered(ctx, "folds", key, rows, make)["sizes"]
    if np.count_nonzero(sizes) == 1:
        raise InputError("All rows share one fold, which leaves none to train on. Use smaller groups.")
    return Folds(column, key, sizes, census.lone)


@dataclass(frozen=True)
class _Rows:
    strata: Strata
    units: Units
    seed: int

    def keys(self, block: Block) -> np.ndarray:
        return folds.shuffled(self.strata.dataset.column("id_hash", block.rows), self.seed, folds.FOLDS)

    def followers(self, block: Block) -> Arrays:
        """Each row that is not the lowest of its unit, dealt to the block of that one."""
        unit = self.units.column[block.rows]
        if not (follows := unit != block.numbers).any():
            return {}
        to, at = np.divmod(unit[follows], block.step)
        return deal(to, _FOLLOWER, at, self.strata[block.rows][follows], self.keys(block)[follows])

    def members(self, chosen: Saved, classes: int, block: Block) -> Arrays:
        """How many rows of each class the chosen units have here, by unit * classes + class."""
        unit = self.units.column[block.rows]
        inside = np.isin(unit, chosen.load()["unit"])
        pairs, rows = np.unique(unit[inside] * classes + self.strata[block.rows][inside], return_counts=True)
        return {"pairs": pairs, "rows": rows}


@dataclass(frozen=True)
class _Joined:
    """The units whose lowest rows lie in a block."""

    rows: _Rows
    followers: Pass
    sizes: Saved

    def coarse(self, count: int, block: Block) -> Arrays:
        """A unit's weight is the sum of its rows' shares of their classes in a fold."""
        share, (key, size) = count / np.maximum(self.sizes.load()["sizes"], 1), self._totals(block)
        weight = share[self.rows.strata[block.rows]] * (size > 1)
        for part in self.followers.parts_for(block):
            np.add.at(weight, part["at"], share[part["label"]])
        at = np.sort(folds.coarsest(key, weight))
        return {"unit": block.rows.start + at, "key": key[at], "weight": weight[at]}

    def entrants(self, placed: Saved, block: Block) -> Entrants:
        row, (key, size) = block.numbers, self._totals(block)
        enters = (self.rows.units.column[block.rows] == row) & ~np.isin(row, placed.load()["unit"])
        return Entrants(row[enters], self.rows.strata[block.rows][enters], key[enters], size[enters])

    def _totals(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """At each unit's lowest row: its least key, and its size."""
        key = self.rows.keys(block)
        size = np.ones(len(key), np.uint32)
        for part in self.followers.parts_for(block):
            np.minimum.at(key, part["at"], part["key"])
            np.add.at(size, part["at"], np.uint32(1))
        return key, size


def _place(passes: Passes, joined: _Joined, sizes: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The coarsest units, their folds, and their rows by (class, fold)."""
    found = passes("coarse", joined.coarse, count)
    units = found.joined("unit")[folds.coarsest(found.joined("key"), found.joined("weight"))]
    members: list[tuple[np.ndarray, np.ndarray]] = []
    if len(units):
        found = passes("members", joined.rows.members, passes.shared("chosen", unit=units), len(sizes))
        pairs, places = np.unique(found.joined("pairs"), return_inverse=True)
        rows, (owner, label) = np.bincount(places, found.joined("rows")), np.divmod(pairs, len(sizes))
        spans = map(slice, owner.searchsorted(units), owner.searchsorted(units, side="right"))
        members = [(label[span], rows[span].astype(np.int64)) for span in spans]
    return units, *folds.place(members, sizes, count)


def _leading(made: Cut, placed: Saved, block: Block) -> Arrays:
    """The fold of each unit, at its lowest row."""
    fold, (unit, given) = made.parts(block), placed.load().values()
    here = unit // block.step == block.number
    fold[unit[here] - block.rows.start] = given[here]
    return {"values": fold}


def _following(units: Units, leading: Pass, block: Block) -> np.ndarray:
    return leading.at(units.column[block.rows], block.step)
