"""Test rows whose group has training rows too."""

from typing import NamedTuple

import numpy as np

from dr_dask.core.space import Arrays
from dr_dask.sources.patients import Pseudonyms
from dr_dask.stages.context import Context
from dr_dask.stages.rows.identical import rows_with
from dr_dask.stages.rows.passes import Block, Passes, remembered, take
from dr_dask.store import arrays
from dr_dask.store.group_names import GroupNames
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


class Namesakes(NamedTuple):
    twin: np.ndarray
    """For each test row, the lowest training row of its group, or -1."""
    doubt: str | None = None
    """For the user, where there are groups that could not be compared."""


def namesakes(ctx: Context, training: Dataset, test: Dataset, rows: np.ndarray) -> Namesakes:
    """Of these rows of `test`."""
    old, new, none = GroupNames.of(training), GroupNames.of(test), np.full(len(rows), -1)
    if reason := _obstacle(ctx, training, test):
        return Namesakes(none, f"Groups were not compared, so a shared one may flatter the score: {reason}.")
    if not (old and new and old.scope == new.scope):
        return Namesakes(none)
    own = take(ctx, new.values(test), rows)
    return Namesakes(np.where(own == 0, -1, rows_with(ctx, training, own, old.values(training))))


def _obstacle(ctx: Context, training: Dataset, test: Dataset) -> str | None:
    old, new = (names if names and names.keyed_by else None for names in map(GroupNames.of, (training, test)))
    if not (old and new):
        lacking = "test" if old else "training"
        return f"the {lacking} rows have no named groups" if old or new else None
    if old.scope != new.scope:
        return "the training rows' digests were made with another secret. Repeat their run here"
    counts = _counted(ctx, test, new), _counted(ctx, training, old)
    # Equal counts are what a random split of the rows leaves, unless they only count the rows.
    if all(counts) and (counts[0] != counts[1] or len(counts[0] or ()) == test.rows == training.rows):
        return "each set seems to count its own. If equal numbers are one group, put a letter before them"
    return None


def _counted(ctx: Context, dataset: Dataset, names: GroupNames) -> range | None:
    """The groups' names, where they count from 0 or from 1 without a gap. The digests' sum tells."""
    pseudonyms = Pseudonyms.of(Location(str(names.keyed_by)))

    def find(passes: Passes) -> Arrays:
        count, total = passes("groups", _distinct, dataset, names.values(dataset)).total("totals").tolist()
        expected = passes("numbers", _numbers, pseudonyms, count).total("total").item()
        from_one = (expected - pseudonyms("0") + pseudonyms(str(count))) % 2**64
        return {"count": np.array([count]), "first": np.flatnonzero([total == expected, total == from_one])}

    found = remembered(ctx, "census", name_for("counted", names.key), dataset.rows, find)
    return next((range(first, first + int(found["count"][0])) for first in found["first"].tolist()), None)


def _distinct(dataset: Dataset, values: Location, block: Block) -> Arrays:
    own = arrays.read(values, block.rows)[dataset.column("group", block.rows) == block.numbers]
    return {"totals": np.array([np.count_nonzero(own), own.sum()], np.uint64)}


def _numbers(pseudonyms: Pseudonyms, count: int, block: Block) -> Arrays:
    numbers = range(block.rows.start, min(block.rows.stop, count))
    return {"total": np.fromiter(map(pseudonyms, map(str, numbers)), np.uint64).sum(keepdims=True)}
