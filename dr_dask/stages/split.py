"""Which rows are scored, and which rows each of them is searched among."""

import hashlib
from dataclasses import dataclass

import numpy as np

from dr_dask.core import folds
from dr_dask.errors import InputError
from dr_dask.findings import Twins
from dr_dask.options.study import SplitOptions
from dr_dask.stages.context import Context
from dr_dask.stages.folded import Folded, with_training_means
from dr_dask.stages.likeness.twins import find_twins
from dr_dask.store import arrays
from dr_dask.store.arrays import StoredArray
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


@dataclass(frozen=True)
class Split:
    references: Folded
    queries: Dataset
    """The test rows; under cross-validation, the references again."""
    label: np.ndarray
    """Of the references. Without labels, every row has -1."""
    fold: np.ndarray | None
    queried: np.ndarray
    """The rows of `queries` to score, rising."""
    sample: Location | None
    """Where `queried` is stored, unless it is every row."""
    truth: np.ndarray
    """Their labels, as the references number them."""
    unit: np.ndarray
    """For each of them, a number that it shares with the rows that are not independent of it."""
    key: str
    twins: Twins | None = None
    """The copies that were looked for before the folds were made."""
    lone: np.ndarray | None = None
    """Whether each class lies in one fold, as a single row, group or set of copies."""

    @property
    def units(self) -> int:
        return int(np.count_nonzero(np.bincount(self.unit)))

    @property
    def least_training_rows(self) -> int:
        return len(self.label) - (0 if self.fold is None else int(np.bincount(self.fold).max()))


def split(ctx: Context, options: SplitOptions, dataset: Dataset, test: Dataset | None) -> Split:
    label, queries = dataset.column("label"), test or dataset
    if dataset.classes and label.min() == label.max():
        only = dataset.column("classes")[label[0]]
        raise InputError(f"Every row has the label {only!r}. Accuracy needs at least two classes.")
    truth, id_hash = (
        relabelling(test, dataset)[test.column("label")] if test else label,
        queries.column("id_hash"),
    )
    strata = np.maximum(truth, 0)
    queried = folds.sample(strata, id_hash, options.queries or queries.rows, options.seed)
    twins = fold = lone = None
    if test:
        references, unit = Folded(dataset), test.column("group")
    else:
        twins = find_twins(ctx, dataset, label, queried) if options.group_duplicates else None
        group = dataset.column("group")
        twins, joined = _joined(dataset, twins, strata, group)
        fold, unit = folds.assign(strata, id_hash, group, joined, options.folds, options.seed)
        del joined, group
        lone = folds.lone_classes(strata, unit)
        fold_key = name_for(dataset.key, options.folds, hashlib.sha1(fold.data).hexdigest())
        stored = StoredArray(_stored(ctx.kept("folds", fold_key), fold), fold.shape, fold.dtype.name)
        references = with_training_means(ctx, Folded(dataset, stored, options.folds, fold_key))
    key = name_for(references.key, queries.key, options.seed, len(queried))
    sample = _stored(ctx.kept("sample", key), queried) if len(queried) < queries.rows else None
    return Split(
        references, queries, label, fold, queried, sample, truth[queried], unit[queried], key, twins, lone
    )


def _joined(
    dataset: Dataset, twins: Twins | None, label: np.ndarray, group: np.ndarray
) -> tuple[Twins | None, np.ndarray | None]:
    """A number for each row that its copies share. Likeness alone never leaves every class untrainable."""
    if not twins or twins.by_chance:
        return twins, None
    joined = twins.joined(dataset.column("row_hash"))
    if twins.near.sets and folds.lone_classes(label, folds.units(group, joined)).all():
        return twins._replace(near_apart=True), dataset.column("row_hash")
    return twins, joined


def relabelling(queries: Dataset, references: Dataset) -> np.ndarray:
    """For each class of the queries and then for no label, the references' number for it, or -1."""
    numbers = {name: number for number, name in enumerate(references.column("classes").tolist())}
    return np.array([*(numbers.get(name, -1) for name in queries.column("classes").tolist()), -1], np.int32)


def _stored(entry: Location, values: np.ndarray) -> Location:
    if not (entry / "done").exists():
        arrays.write_array(entry / "values", values, ("row",))
        (entry / "done").write_bytes(b"")
    return entry / "values"
