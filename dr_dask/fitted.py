"""What fitting hands to the search: where the models are, and which dimensions to score with each."""

from dataclasses import dataclass
from typing import Any

from dr_dask.options.job import Dim
from dr_dask.store.location import Location


@dataclass(frozen=True)
class Sweep:
    """One stored model, and the prefixes of its components that answer requested dimensions."""

    model: Location | None
    """A receipt with `mean` (feature,) and `components` (component, feature); None keeps the features."""
    fold: int | None
    """The fold that was held out. None where one model serves every fold."""
    repeat: int
    used: tuple[tuple[int, int], ...]
    """(position in `Fitted.dims`, components used) pairs. At least one component is used."""


@dataclass(frozen=True)
class Fitted:
    method: str
    key: str
    """Changes when any model could."""
    dims: tuple[Dim, ...]
    sweeps: tuple[Sweep, ...]
    """Between them, every (repeat, position in `dims`, fold) once. Empty without cross-validation."""
    final: tuple[Sweep, ...]
    """The models of all rows, repeat 0: one, or one per dimension where the method is not nested."""
    seconds: float
    """Task time spent fitting, a share of the summary included."""
    notes: dict[str, Any]
    """JSON for run.json: `solver`, and `converged` where the fit is iterative."""

    @property
    def repeats(self) -> int:
        return 1 + max((sweep.repeat for sweep in self.sweeps), default=0)
