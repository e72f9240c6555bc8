"""The sets of rows that stay together: groups, and the groups that copies connect."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dr_dask.core import folds
from dr_dask.core.duplicates import Duplicates
from dr_dask.core.space import Arrays, Saved
from dr_dask.sources import hashes
from dr_dask.stages.context import Context
from dr_dask.stages.rows.passes import Block, Passes, remembered, take, write_column
from dr_dask.store.arrays import StoredArray
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

if TYPE_CHECKING:
    from dr_dask.core.audit.copies import Sets  # It brings the search, which `ingest` does without.


class Units(NamedTuple):
    column: StoredArray
    """For each row, the lowest row of its unit."""
    key: str


def groups(dataset: Dataset) -> Units:
    return Units(StoredArray(dataset.location / "group", (dataset.rows,), "int64"), dataset.key)


def with_copies(ctx: Context, dataset: Dataset, *copies: "Duplicates | Sets") -> Units:
    own = groups(dataset)
    rows = np.concatenate([np.empty((2, 0), np.int64), *([one.row, one.first] for one in copies)], axis=1)
    joined, lowest = folds.joined_groups(take(ctx, own.column.location, rows.ravel()).reshape(rows.shape))
    if not len(joined):
        return own
    key = name_for(dataset.key, hashes.of_arrays(joined, lowest))
    column = StoredArray(ctx.kept("units", key) / "values", (dataset.rows,), "int64")

    def write(passes: Passes) -> Arrays:
        shared = passes.shared("joined", groups=joined, units=lowest)
        write_column(ctx, "units", column, partial(_units, own.column, shared))
        return {}

    remembered(ctx, "units", key, dataset.rows, write)
    return Units(column, key)


def _units(group: StoredArray, joined: Saved, block: Block) -> np.ndarray:
    return folds.units_of(group[block.rows], **joined.load())
