"""The classes that folds and samples keep in proportion, and how many rows each has."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from dr_dask.array.tasks import prefixed
from dr_dask.core.folds import Census
from dr_dask.core.space import Arrays
from dr_dask.stages.context import Context
from dr_dask.stages.rows.passes import Block, Passes, remembered
from dr_dask.stages.rows.units import Units, groups
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


@dataclass(frozen=True, eq=False)
class Strata:
    """A data group's rows by class. Those without a label count with the first class."""

    dataset: Dataset
    numbers: np.ndarray | None = None
    """For each class and then for no label, the number that it goes by, if not its own."""

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.of(self.dataset.column("label", rows))

    def of(self, label: np.ndarray) -> np.ndarray:
        return np.maximum(label if self.numbers is None else self.numbers[label], 0)

    @property
    def key(self) -> str:
        return name_for(self.dataset.key, None if self.numbers is None else self.numbers.tolist())

    def census(self, ctx: Context, units: Units | None = None) -> Census:
        found = _found(ctx, self, units or groups(self.dataset))
        return Census(*(found[name] for name in Census._fields))


def label_sizes(ctx: Context, dataset: Dataset) -> np.ndarray:
    """The rows of each class, and then those without a label."""
    found, sizes = _found(ctx, Strata(dataset), groups(dataset)), np.zeros(dataset.classes + 1, np.int64)
    sizes[found["label"]] = found["rows"]
    sizes[0] -= found["unlabelled"]
    sizes[-1] += found["unlabelled"]
    return sizes


def _found(ctx: Context, strata: Strata, units: Units) -> Arrays:
    def count(passes: Passes) -> Arrays:
        counted = passes("census", _count, strata, units)
        whole = reduce(Census.merged, (Census(**part) for part in counted.each("census/")))
        return whole._asdict() | {"unlabelled": counted.total("unlabelled")}

    return remembered(ctx, "census", name_for(strata.key, units.key), strata.dataset.rows, count)


def _count(strata: Strata, units: Units, block: Block) -> Arrays:
    label = strata.dataset.column("label", block.rows)
    census = Census.of(strata.of(label), units.column[block.rows])
    return prefixed("census/", census._asdict()) | {"unlabelled": np.array(np.sum(label < 0))}
