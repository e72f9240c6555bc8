"""Rows with equal hashes: within a data group, and between it and other rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from dr_dask.core.duplicates import Duplicates, duplicates, repeated
from dr_dask.core.space import Arrays, Saved
from dr_dask.sources import hashes
from dr_dask.stages.context import Context
from dr_dask.stages.rows.passes import Block, Pass, Passes, blocks_of, deal, remembered
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

_ROW = np.dtype([("hash", "u8"), ("row", "i8"), ("label", "i4")])


def identical_rows(ctx: Context, dataset: Dataset) -> Duplicates:
    key = name_for(dataset.key)
    return Duplicates(**remembered(ctx, "identical", key, dataset.rows, partial(_found, dataset)))


def rows_with(
    ctx: Context, dataset: Dataset, wanted: np.ndarray, column: Location | None = None
) -> np.ndarray:
    """The lowest row that has each of these hashes, or -1. They are of the features, or in `column`."""
    distinct, places = np.unique(wanted, return_inverse=True)

    def find(passes: Passes) -> Arrays:
        lowest, shared = np.full(len(distinct), dataset.rows), passes.shared("wanted", hash=distinct)
        for part in passes("matches", _matches, column or dataset.location / "row_hash", shared).each():
            np.minimum.at(lowest, part["place"], part["row"])
        return {"row": np.where(lowest < dataset.rows, lowest, -1)}

    key = name_for(dataset.key, hashes.of_arrays(distinct), column and column.parent.name)
    return remembered(ctx, "identical", key, dataset.rows, find)["row"][places]


def surviving(ctx: Context, old: Dataset, new: Dataset) -> np.ndarray:
    """For each class of `old`, and then for no label, how many of its rows `new` has too."""

    def count(passes: Passes) -> Arrays:
        blocks = len(blocks_of(passes.rows))
        before, now = (
            replace(passes, rows=one.rows)(name, _deal, one, blocks)
            for name, one in (("old", old), ("new", new))
        )
        return {"sizes": passes("both", _in_both, before, now, old.classes).total("sizes")}

    return remembered(ctx, "identical", name_for(old.key, new.key), max(old.rows, new.rows), count)["sizes"]


def _in_both(old: Pass, new: Pass, classes: int, block: Block) -> Arrays:
    rows = old.records_for(block, _ROW)
    label = rows["label"][np.isin(rows["hash"], new.records_for(block, _ROW)["hash"])]
    return {"sizes": np.bincount(label % (classes + 1), minlength=classes + 1)}


def _found(dataset: Dataset, passes: Passes) -> Arrays:
    rows = passes(
        "identical", _repeated, passes("hashes", _deal, dataset, len(blocks_of(dataset.rows)))
    ).joined("rows")
    rows = rows[np.argsort(rows["row"])]
    found = duplicates(rows["hash"], rows["label"])
    return found._asdict() | {name: rows["row"][getattr(found, name)] for name in ("row", "first", "twin")}


def _deal(dataset: Dataset, blocks: int, block: Block) -> Arrays:
    row_hash, label = (dataset.column(name, block.rows) for name in ("row_hash", "label"))
    return deal((row_hash % blocks).astype(np.int64), _ROW, row_hash, block.numbers, label)


def _repeated(dealt: Pass, block: Block) -> Arrays:
    rows = dealt.records_for(block, _ROW)
    return {"rows": rows[repeated(rows["hash"])]}


def _matches(column: Location, wanted: Saved, block: Block) -> Arrays:
    own = arrays.read(column, block.rows)
    _, place, row = np.intersect1d(wanted.load()["hash"], own, return_indices=True)
    return {"place": place, "row": block.rows.start + row}
