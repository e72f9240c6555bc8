"""The rows that models learn from, and what else the fitting tasks share."""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from dr_dask.core.reducers.base import Columns, Spectrum
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset

HeldOut = int | None
"""The fold that a model must not see; None for the model of all rows."""


class Summarized(Protocol):
    """One model's training rows, as a solver holds them."""

    def finish(self) -> Columns: ...

    def spectrum(self, columns: Columns, standardized: bool) -> Spectrum: ...


class Supply(NamedTuple):
    """How one model's task gets its training rows."""

    load: Callable[[], tuple[Summarized, float]]
    """Also gives the seconds of earlier tasks that are put down to this model."""
    after: list[Any]
    """The tasks that must end first."""


@dataclass(frozen=True)
class Folded:
    """A data set in folds. Where every model sees all rows, they make one fold."""

    dataset: Dataset
    fold: Location | None
    folds: int
    key: str

    @property
    def features(self) -> Location:
        return self.dataset.location / "features"

    @property
    def held_out(self) -> list[HeldOut]:
        return [*range(self.folds), None] if self.fold else [None]

    def folds_of(self, start: int, stop: int) -> np.ndarray:
        return arrays.read(self.fold, slice(start, stop)) if self.fold else np.zeros(stop - start, np.int16)

    def training(self, held_out: HeldOut, start: int, stop: int) -> np.ndarray:
        """A mask over rows start to stop."""
        return self.folds_of(start, stop) != (-1 if held_out is None else held_out)

    def labels_of(self, start: int, stop: int, labelled: bool) -> np.ndarray:
        """Classes numbered from 1, with 0 for no label. Not read unless `labelled`."""
        if not labelled:
            return np.zeros(stop - start, np.int32)
        return self.dataset.column("label", slice(start, stop)) + 1

    def classes(self, labelled: bool) -> np.ndarray:
        return np.arange(self.dataset.classes + 1 if labelled else 0)


def model_name(held_out: HeldOut) -> str:
    return "all" if held_out is None else f"fold-{held_out}"


def task(stage: str, function: Callable[..., None], *arguments: Any, after: Iterable[Any] = ()) -> Any:
    """A Dask task that hands its work on through receipts, so that workers hold no results."""
    from dask.delayed import delayed

    return delayed(_run)(partial(function, *arguments), *after, dask_key_name=f"{stage}-{uuid.uuid4().hex}")


def _run(work: Callable[[], None], *_: None) -> None:
    work()
