"""The rows that models learn from, and what a solver makes of them for each model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dr_dask.array import blocks
from dr_dask.core.reducers.fitting import Summarized

HeldOut = int | None
"""The fold that a model must not see; None for the model of all rows."""


@dataclass(frozen=True)
class Training:
    """Dask, NumPy or stored arrays."""

    rows: Any
    labels: Any = None
    """(row,) from 0 to `classes` - 1, or -1 for no label. None where no method needs them."""
    classes: int = 0
    fold: Any = None
    folds: int = 1

    def blocks(self, sizes: list[int]) -> list[tuple[Any, ...]]:
        """The delayed (rows, folds, labels) of each block."""
        return blocks.each_block(sizes, self.rows, self.fold, self.labels)

    @property
    def class_numbers(self) -> int:
        """How many `numbered` can give."""
        return 0 if self.labels is None else self.classes + 1


class Supply(NamedTuple):
    """How one model's task gets its training rows."""

    open: Callable[..., tuple[Summarized, float]]
    """Takes the values of `inputs`. Also gives the seconds of earlier tasks that count for this model."""
    inputs: list[Any]


def numbered(labels: Any, rows: int) -> np.ndarray:
    """A block's classes from 1, with 0 for no label."""
    return blocks.column(labels, rows, absent=-1) + 1


def training_mask(fold: Any, rows: int, held_out: HeldOut) -> np.ndarray:
    return blocks.column(fold, rows) != (-1 if held_out is None else held_out)


def model_name(held_out: HeldOut) -> str:
    return "all" if held_out is None else f"fold-{held_out}"
