"""What a reducer is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import matmul
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Columns:
    """The training rows, feature by feature."""

    rows: int
    mean: np.ndarray
    deviation: np.ndarray
    """The standard deviation about the mean, over `rows`. Exactly 0 for a constant feature."""
    class_counts: np.ndarray
    """(classes,). Empty unless a reducer uses labels."""
    class_sums: np.ndarray
    """(classes, features): sums of centred rows."""

    def weights(self, standardized: bool) -> np.ndarray:
        """The factor for each centred feature: 0 where it is constant."""
        varying = self.deviation > 0
        return varying / np.where(varying, self.deviation, 1) if standardized else varying.astype(float)


@dataclass(frozen=True)
class Spectrum:
    """The eigenpairs of the scatter of centred, weighted training rows, up to its numerical rank."""

    values: np.ndarray
    """(rank,) sums of squares, falling."""
    factors: tuple[Any, ...]
    """Matrices whose product is the orthonormal axes, (rank, features). Most methods need few of its rows."""
    complete: bool = True
    """False where only the leading pairs were computed."""

    def axes(self, count: int | None = None) -> np.ndarray:
        """The leading axes, (count, features)."""
        return reduce(matmul, self.factors[1:], self.factors[0][:count])

    def combined(self, coefficients: np.ndarray) -> np.ndarray:
        """coefficients (n, rank) @ axes."""
        return reduce(matmul, self.factors, coefficients)

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """rows (n, features) @ axes.T."""
        return reduce(lambda columns, factor: factor @ columns, reversed(self.factors), rows.T).T


@dataclass(frozen=True)
class Model:
    components: np.ndarray
    """(component, feature), to apply to centred rows. Fewer than were asked for where the rank is lower."""
    extras: dict[str, Any] = field(default_factory=dict)
    """More arrays to store beside them."""
    converged: bool | None = None


def no_unit(dimensions: int) -> float:
    return 1.0


class Reducer(NamedTuple):
    """A method. It has `fit` or `draw`; with neither, its coordinates are the features themselves."""

    title: str
    meaning: str
    """What it keeps, in a sentence for the report."""
    fit: Callable[..., Model] | None = None
    """(columns, spectrum, dimensions, **options). The spectrum is never empty."""
    draw: Callable[[int, int, int, int], np.ndarray] | None = None
    """(dimensions, features, seed, repeat) -> components that depend on no rows."""
    unit: Callable[[int], float] = no_unit
    """What that many coordinates are divided by when they are delivered."""
    solver: str | None = None
    """What run.json calls its way of drawing."""
    reduces: bool = True
    """Whether it heeds the dimensions that are asked for."""
    standardized: bool = False
    """Whether its spectrum is of the correlations."""
    standardized_rules: bool = False
    """Whether rules for the dimension are resolved on the correlations too."""
    nested: bool = True
    """Whether a smaller model is a prefix of a larger."""
    uses_labels: bool = False
    needs_whole_spectrum: bool = False
    options: tuple[str, ...] = ()
    """The job's options that `fit` takes."""

    def reads_rows(self, dims: Sequence[int | str]) -> bool:
        """Even a method that learns nothing needs the spectrum to resolve a rule."""
        return bool(self.fit) or (self.reduces and any(isinstance(dim, str) for dim in dims))


def oriented(axes: np.ndarray) -> np.ndarray:
    """Each row with its largest loading positive."""
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return axes * np.where(largest < 0, -1.0, 1.0)[:, None]
