"""A data group in folds, as each fold's model sees it: missing values take its training rows' means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dr_dask.array import project
from dr_dask.core.ranges import Ranges
from dr_dask.core.space import Space
from dr_dask.sources.scaling import stored_rows
from dr_dask.stages.checkpoints import Checkpoints, spans
from dr_dask.stages.context import Context
from dr_dask.store.arrays import StoredArray
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

BLOCK_VALUES = 2**27
MOST_BLOCKS = 256


@dataclass(frozen=True, eq=False)
class Folded:
    dataset: Dataset
    fold: Any = None
    """A stored array, or its like. None where every row is for training."""
    folds: int = 1
    fold_key: str = ""
    means: np.ndarray | None = None
    """(fold, feature), outside each fold. Only where values are missing: the rows then differ by fold."""

    @property
    def key(self) -> str:
        return name_for(self.dataset.key, self.fold_key)

    def features(self, held_out: int | None, stored: StoredArray | None = None) -> Any:
        """`stored` are other rows of the group, such as a sample of them."""
        stored = stored or self.dataset.array("features")
        if self.means is None or held_out is None:
            return stored
        return _Filled(stored, self.dataset.recipe["normalize"], self.means[held_out])

    def ranges(self, ctx: Context, name: str, spaces: Sequence[Space], features: Any = None) -> Any:
        """The task for `project.ranges_of`. The spaces see the same rows, through one model."""
        wanted = max(BLOCK_VALUES // self.dataset.features, self.dataset.rows // MOST_BLOCKS)
        step = self.dataset.chunk_rows * (1 + wanted // self.dataset.chunk_rows)
        sizes, key = (
            [stop - start for start, stop in spans(self.dataset.rows, step)],
            name_for(self.key, name),
        )
        scratch, kept = (
            Checkpoints(ctx, ctx.scratch("ranges", key)),
            Checkpoints(ctx, ctx.kept("ranges", key)),
        )
        return project.ranges(
            features or self.features(spaces[0].fold), self.fold, sizes, spaces, scratch, kept
        )


def with_training_means(ctx: Context, rows: Folded) -> Folded:
    found = _presence(ctx, rows, list(range(rows.folds)))
    return (
        replace(rows, means=np.stack([_present_mean(one.mean * one.rows) for one in found]))
        if found
        else rows
    )


def training_means(ctx: Context, dataset: Dataset, split: StoredArray, training: int) -> np.ndarray | None:
    """Over the rows of one split: those of all rows, less those of the others."""
    if not (found := _presence(ctx, Folded(dataset, split, fold_key="splits"), [None, training])):
        return None
    whole, others = (one.mean * one.rows for one in found)
    return _present_mean(whole - others)


def _presence(ctx: Context, rows: Folded, held_out: list[int | None]) -> list[Ranges]:
    dataset = rows.dataset
    if not (dataset.location / "missing/zarr.json").exists():
        return []
    whole = Space(((0, 2 * dataset.features),))
    spaces = [replace(whole, fold=fold) for fold in held_out]
    task = rows.ranges(
        ctx, "present", spaces, _Present(dataset.array("features"), dataset.recipe["normalize"])
    )
    return project.ranges_of(spaces, *Checkpoints(ctx, ctx.out).settle("means", [task]))


def _present_mean(totals: np.ndarray) -> np.ndarray:
    values, present = np.split(totals, 2)
    return np.divide(values, present, out=np.zeros(len(values)), where=present > 0.5)


def refilled(
    values: np.ndarray, missing: np.ndarray, means: np.ndarray, length: np.ndarray | None
) -> np.ndarray:
    """Stored rows with other means. `length` is what each had before it was scaled to 1, if it was."""
    if length is None:
        return np.where(missing, means, values)
    again = stored_rows(np.where(missing, means, values * length[:, None]), "float64", normalize=True)
    return np.where(missing.any(axis=1, keepdims=True), again, values)


@dataclass(frozen=True, eq=False)
class _Masked:
    """Features, read together with the `missing` array beside them."""

    stored: StoredArray
    normalized: bool
    dtype = "float64"

    @property
    def chunks(self) -> tuple[int, ...]:
        return self.stored.chunks

    def missing(self, rows: slice) -> np.ndarray:
        return StoredArray(self.stored.location.parent / "missing", self.stored.shape, "bool")[rows]

    def length(self, rows: slice) -> np.ndarray | None:
        stored = StoredArray(self.stored.location.parent / "length", self.stored.shape[:1], "float64")
        return stored[rows] if self.normalized else None


@dataclass(frozen=True, eq=False)
class _Filled(_Masked):
    means: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        return refilled(self.stored[rows], self.missing(rows), self.means, self.length(rows))


class _Present(_Masked):
    """Each value, or 0 where it is missing; and then 1 or 0 for each."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[0], 2 * self.stored.shape[1]

    def __getitem__(self, rows: slice) -> np.ndarray:
        present, length = ~self.missing(rows), self.length(rows)
        values = self.stored[rows] if length is None else self.stored[rows] * length[:, None]
        return np.hstack([values * present, present])
