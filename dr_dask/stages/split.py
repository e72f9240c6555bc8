"""Give each row its fold, and choose the rows to score."""

from dataclasses import dataclass

import numpy as np

from dr_dask.core import folds
from dr_dask.errors import InputError
from dr_dask.stages.context import Context
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


@dataclass(frozen=True)
class Split:
    key: str
    """Of the folds alone, since models do not depend on the sample."""
    stored: Location
    label: np.ndarray
    fold: np.ndarray
    queried: np.ndarray
    """The rows to score, rising."""
    sample: Location | None
    """Where `queried` is stored, unless it is every row."""
    units: int
    """Independent groups among the rows to score."""


def split(ctx: Context, dataset: Dataset) -> Split:
    job, label, id_hash = ctx.job, dataset.column("label"), dataset.column("id_hash")
    if label.min() == label.max():
        only = dataset.column("classes")[label[0]]
        raise InputError(f"Every row has the label {only!r}. Accuracy needs at least two classes.")
    by_copies = job.group_duplicates and dataset.recipe["kind"] != "table"
    row_hash = dataset.column("row_hash") if by_copies else None
    fold, unit = folds.assign(label, id_hash, dataset.column("group"), row_hash, job.folds, job.seed)
    del row_hash
    queried = folds.sample(label, id_hash, job.queries or dataset.rows, job.seed)
    key = name_for(dataset.key, job.folds, job.seed, by_copies)
    stored = _stored(ctx.kept("folds", key), fold)
    is_sample = len(queried) < dataset.rows
    sample = _stored(ctx.kept("sample", name_for(key, len(queried))), queried) if is_sample else None
    units = np.count_nonzero(np.bincount(unit[queried]))
    return Split(key, stored, label, fold, queried, sample, int(units))


def _stored(entry: Location, values: np.ndarray) -> Location:
    if not (entry / "done").exists():
        arrays.write_array(entry / "values", values, ("row",))
        (entry / "done").write_bytes(b"")
    return entry / "values"
