"""The first stored row of each row's group, which stands for the group in the data group."""

import uuid
from functools import partial
from typing import NamedTuple

import numpy as np

from dr_dask.core.space import Arrays
from dr_dask.sources import hashes
from dr_dask.sources.ids import Ids
from dr_dask.sources.labels.assign import groups_in
from dr_dask.sources.shelf import Shelved
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.selection import Picked, Selection
from dr_dask.stages.rows.passes import Block, Pass, Passes, blocks_of, deal, write_column
from dr_dask.store import group_names
from dr_dask.store.arrays import StoredArray
from dr_dask.store.receipts import name_for

_FIRST = np.dtype([("group", "u8"), ("row", "i8")])


class Lowest(NamedTuple):
    found: Pass
    step: int
    offered: Pass

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self.found.at(rows, self.step)

    def digest(self) -> int:
        return int(self.found.total("digest")[0])

    def keep_pseudonyms(self, ctx: Context, rows: int) -> str:
        """Returns the key of their column."""
        key = name_for(rows, int(self.offered.total("digest")[0]))
        if not ((place := ctx.kept(group_names.KIND, key)) / "whole").exists():
            column = StoredArray(place / "values", (rows,), "uint64")
            write_column(ctx, "names", column, partial(_own, self.offered))
            (place / "whole").write_bytes(b"")
        return key


def lowest_rows(ctx: Context, ids: Ids, groups: list[Shelved], selection: Selection, rows: int) -> Lowest:
    """Each block offers its first row of each group, and is told the first of all."""
    passes, blocks = Passes(ctx, ctx.scratch("groups", name_for(uuid.uuid4().hex)), rows), blocks_of(rows)
    ids.crew.callback(passes.folder.remove)
    offered = passes.apart(
        "groups", [partial(_offer, selection.picks(groups, block.rows)) for block in blocks]
    )
    found = passes("lowest", _look_up, offered, passes("firsts", _answer, offered))
    return Lowest(found, blocks[0].step, offered)


def _own(offered: Pass, block: Block) -> np.ndarray:
    return offered.of(block.number).load("own")[""]


def _offer(picks: list[tuple[Shelved, Picked]], block: Block) -> Arrays:
    own = np.concatenate([groups_in(part, picked.stop)[picked.rows()] for part, picked in picks])
    groups, first = np.unique(own, return_index=True)
    digest = hashes.of_text(f"{block.rows.start} {hashes.of_arrays(own)}")
    return {"own": own, "digest": np.array([digest], np.uint64)} | deal(
        (groups % block.blocks).astype(np.int64), _FIRST, groups, block.rows.start + first
    )


def _answer(offered: Pass, block: Block) -> Arrays:
    offers = offered.records_for(block, _FIRST)
    _, first, inverse = np.unique(offers["group"], return_index=True, return_inverse=True)
    return deal(offers["row"] // block.step, _FIRST, offers["group"], offers["row"][first][inverse])


def _look_up(offered: Pass, answered: Pass, block: Block) -> Arrays:
    own, firsts = _own(offered, block), answered.records_for(block, _FIRST)
    order = np.argsort(firsts["group"])
    found = firsts["row"][order[firsts["group"].searchsorted(own, sorter=order)]]
    lowest = np.where(own == 0, block.numbers, found)
    digest = hashes.of_rows(np.stack([block.numbers, lowest], axis=1)).sum(keepdims=True)
    return {"values": lowest, "digest": digest}
