"""A space: the coordinates in which some queries are searched."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dr_dask.core.coding import Coding

Arrays = dict[str, np.ndarray]


class Saved(Protocol):
    """Arrays that a task has made, in memory or in a store. Passing them on is cheap; loading may not be."""

    def load(self, prefix: str = "") -> Arrays:
        """Those whose names begin with `prefix`, without it."""
        ...


@dataclass(frozen=True, eq=False)
class Held:
    """Saved in memory."""

    arrays: Arrays

    def load(self, prefix: str = "") -> Arrays:
        return {
            name.removeprefix(prefix): one for name, one in self.arrays.items() if name.startswith(prefix)
        }


@dataclass(frozen=True, eq=False)
class Space:
    used: tuple[tuple[int, int], ...]
    """(position among the answers, leading coordinates that give that answer) pairs."""
    model: Saved | None = None
    """`mean` (feature,) and `components` (component, feature). Without one, coordinates are features."""
    fold: int | None = None
    """The fold whose rows are the queries, and which the model has not seen. None for every fold."""
    coding: Coding = field(default_factory=Coding)
    delivered: Any = None
    """A stored array of all the references, as `coding.stored` gives them. Such a space is searched
    alone, and has no folds."""

    @property
    def lengths(self) -> list[int]:
        return sorted({length for _, length in self.used})

    @property
    def width(self) -> int:
        return max(length for _, length in self.used)


def reducing(model: Saved | None, width: int) -> Callable[[np.ndarray], np.ndarray]:
    """rows (n, feature) -> their leading coordinates (n, width)."""
    if model is None:
        return lambda rows: rows[:, :width]
    from dr_dask.core.neighbors.projection import Projection  # Numba takes a while to import.

    arrays = model.load()
    return Projection(arrays["mean"], arrays["components"][:width])


def widths(spaces: Iterable[Space]) -> dict[Saved | None, int]:
    """The most coordinates that these spaces take from each of their models."""
    return {space.model: space.width for space in sorted(spaces, key=lambda space: space.width)}
