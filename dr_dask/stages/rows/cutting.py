"""Sorting units by class and key across the workers, and cutting that order by quotas."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dr_dask.core import folds
from dr_dask.core.space import Arrays, Saved
from dr_dask.stages.context import Context
from dr_dask.stages.rows.census import Strata
from dr_dask.stages.rows.passes import Block, Pass, Passes, deal, remembered
from dr_dask.store.receipts import name_for

_SORTED = np.dtype([("key", "u8"), ("row", "i8"), ("size", "u4")])
_CUT = np.dtype([("at", "u4"), ("part", "i2")])


class Entrants(NamedTuple):
    """The units of a block that are to be cut, each by its lowest row."""

    row: np.ndarray
    label: np.ndarray
    key: np.ndarray
    size: np.ndarray


@dataclass(frozen=True)
class Cut:
    dealt: Pass

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each column of the quotas."""
        return self.dealt.total("sizes")

    def parts(self, block: Block) -> np.ndarray:
        """For each of its rows: the column of the quotas that it fell in, or -1 if it did not take part."""
        parts = np.full(block.rows.stop - block.rows.start, -1, np.int16)
        for records in self.dealt.parts_for(block):
            parts[records["at"]] = records["part"]
        return parts


def cut(
    passes: Passes,
    entrants: Callable[[Block], Entrants],
    sizes: np.ndarray,
    quotas: Callable[[np.ndarray], np.ndarray],
) -> Cut:
    """`sizes` are those of the classes. `quotas` takes the rows that take part, by their units' classes."""
    dealt = passes("shuffle", _deal, entrants, passes.shared("sizes", sizes=sizes))
    by_class, by_block = np.zeros(len(sizes), np.int64), np.zeros(dealt.blocks, np.int64)
    for part in dealt.each("totals/"):
        by_class[part["label"]] += part["by_class"]
        by_block += part["by_block"]
    shared = passes.shared("quotas", quotas=quotas(by_class), before=np.cumsum(by_block) - by_block)
    return Cut(passes("cut", _cut, dealt, shared))


def sample(ctx: Context, strata: Strata, count: int, seed: int) -> np.ndarray:
    """`count` rows in rising order, from each class in proportion to its size."""
    rows = strata.dataset.rows
    if count >= rows:
        return np.arange(rows)
    sizes, quotas = strata.census(ctx).sizes, partial(folds.sample_quotas, count=count, seed=seed)

    def draw(passes: Passes) -> Arrays:
        made = cut(passes, partial(_single_rows, strata, seed), sizes, quotas)
        return {"rows": passes("sample", _drawn, made).joined("rows")}

    return remembered(ctx, "sample", name_for(strata.key, count, seed), rows, draw)["rows"]


def _single_rows(strata: Strata, seed: int, block: Block) -> Entrants:
    key = folds.shuffled(strata.dataset.column("id_hash", block.rows), seed, folds.SAMPLE)
    return Entrants(block.numbers, strata[block.rows], key, np.ones(len(key), np.uint32))


def _drawn(made: Cut, block: Block) -> Arrays:
    return {"rows": block.numbers[made.parts(block) == 0]}


def _deal(entrants: Callable[[Block], Entrants], shared: Saved, block: Block) -> Arrays:
    (row, label, key, size), sizes = entrants(block), shared.load()["sizes"]
    to, by_class = folds.likely_places(label, key, sizes) // block.step, np.bincount(label, size)
    return deal(to, _SORTED, folds.order_keys(label, key, len(sizes)), row, size) | {
        "totals/label": np.flatnonzero(by_class),
        "totals/by_class": by_class[by_class > 0].astype(np.int64),
        "totals/by_block": np.bincount(to, size, block.blocks).astype(np.int64),
    }


def _cut(dealt: Pass, shared: Saved, block: Block) -> Arrays:
    """Equal keys, of equal ids, keep the order of their rows."""
    units, known = dealt.records_for(block, _SORTED), shared.load()
    order = np.argsort(units["key"], kind="stable")
    size, quotas = units["size"][order], known["quotas"]
    part = folds.cut(size, known["before"][block.number], quotas)
    to, at = np.divmod(units["row"][order], block.step)
    sizes = np.bincount(part, size, quotas.shape[1]).astype(np.int64)
    return deal(to, _CUT, at, part) | {"sizes": sizes}
