"""Which rows are scored, and which rows each of them is searched among."""

from dataclasses import dataclass

import numpy as np

from dr_dask.errors import InputError
from dr_dask.findings import Twins
from dr_dask.options.study import SplitOptions
from dr_dask.stages.classes import relabelling
from dr_dask.stages.context import Context
from dr_dask.stages.folded import Folded, with_training_means
from dr_dask.stages.likeness.twins import find_twins
from dr_dask.stages.rows import cutting, folding
from dr_dask.stages.rows.census import Strata, label_sizes
from dr_dask.stages.rows.folding import Folds
from dr_dask.stages.rows.passes import take
from dr_dask.stages.rows.units import Units, groups, with_copies
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


@dataclass(frozen=True)
class Split:
    references: Folded
    queries: Dataset
    """The test rows; under cross-validation, the references again."""
    class_sizes: np.ndarray
    """Of the references."""
    folds: Folds | None
    queried: np.ndarray
    """The rows of `queries` to score, rising."""
    sample: Location | None
    """Where `queried` is stored, unless it is every row."""
    truth: np.ndarray
    """Their labels, as the references number them."""
    fold: np.ndarray | None
    """Their folds."""
    unit: np.ndarray
    """For each of them, a number from 0 that it shares with the rows that are not independent of it."""
    key: str
    twins: Twins | None = None
    """The copies that were looked for before the folds were made."""

    @property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def least_training_rows(self) -> int:
        return self.references.dataset.rows - (int(self.folds.sizes.max()) if self.folds else 0)


def split(ctx: Context, options: SplitOptions, dataset: Dataset, test: Dataset | None) -> Split:
    sizes, queries = label_sizes(ctx, dataset), test or dataset
    if dataset.classes and sizes.max() == dataset.rows:
        only = dataset.column("classes")[sizes[:-1].argmax()]
        raise InputError(f"Every row has the label {only!r}. Accuracy needs at least two classes.")
    strata = Strata(queries, relabelling(test, dataset) if test else None)
    queried = cutting.sample(ctx, strata, options.queries or queries.rows, options.seed)
    truth = take(ctx, queries.location / "label", queried)
    twins = folds = fold = None
    if strata.numbers is not None:
        references, units, truth = Folded(dataset), groups(queries), strata.numbers[truth]
    else:
        twins = find_twins(ctx, dataset, queried) if options.group_duplicates else None
        twins, units = _joined(ctx, strata, twins)
        folds = folding.assign(ctx, strata, units, options.folds, options.seed)
        fold = take(ctx, folds.column.location, queried)
        references = with_training_means(ctx, Folded(dataset, folds.column, options.folds, folds.key))
    unit = np.unique(take(ctx, units.column.location, queried), return_inverse=True)[1]
    key = name_for(references.key, queries.key, options.seed, len(queried))
    sample = _stored(ctx.kept("sample", key), queried) if len(queried) < queries.rows else None
    return Split(references, queries, sizes[:-1], folds, queried, sample, truth, fold, unit, key, twins)


def _joined(ctx: Context, strata: Strata, twins: Twins | None) -> tuple[Twins | None, Units]:
    """Copies join their groups. Likeness alone never leaves every class untrainable."""
    if not twins or twins.by_chance:
        return twins, groups(strata.dataset)
    units = with_copies(ctx, strata.dataset, twins.identical, twins.near)
    if twins.near.sets and strata.census(ctx, units).lone.all():
        return twins._replace(near_apart=True), with_copies(ctx, strata.dataset, twins.identical)
    return twins, units


def _stored(entry: Location, values: np.ndarray) -> Location:
    if not (entry / "done").exists():
        arrays.write_array(entry / "values", values, ("row",))
        (entry / "done").write_bytes(b"")
    return entry / "values"
