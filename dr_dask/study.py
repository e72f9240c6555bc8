"""A finished cross-validation, as the report and the summaries see it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dr_dask.core.coding import row_bytes
from dr_dask.core.scores import Fidelity, Guess, Setting
from dr_dask.core.space import Saved
from dr_dask.options.job import Job
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset


class Nearest(NamedTuple):
    """For each queried row, its nearest training row and the Euclidean distance to it."""

    neighbor: np.ndarray
    distance: np.ndarray


@dataclass(frozen=True)
class Study:
    job: Job
    dataset: Dataset
    counts: dict[str, int]
    """From ingest: rows, rejected, skipped and so on."""
    folder: Location
    """This run's own folder. It holds rejected.csv."""
    results: Location
    """The results group, complete."""
    label: np.ndarray
    fold: np.ndarray | None
    queried: np.ndarray
    """The rows that were scored, in rising order: all of them, unless --queries."""
    pca: Saved | None
    """PCA of all rows, where it was fitted."""
    fit_seconds: dict[str, float]
    settings: list[Setting]
    """The rows of accuracy.csv."""
    recommended: Setting | None
    """None without labels."""
    fidelities: list[Fidelity]
    """The rows of fidelity.csv."""
    smallest: Fidelity | None
    """The recommendation, where it rests on recall."""
    guess: Guess | None
    beats_guessing: bool
    nearest: Nearest
    """At the recommended setting."""
    unreduced: Nearest | None
    """Of the method `none`, where it ran. Under --scaling minmax, distances are of scaled features."""
    query_seconds: dict[tuple[str, int], float]
    """Search time per query for (method, used_dims), on a sample. Always has ("none", features)."""

    @property
    def reaches_target(self) -> bool:
        """Whether anything smaller than the unreduced rows has the recall that was asked for."""
        own, whole = self.smallest, row_bytes(self.dataset.features, "float32")
        return bool(own and own.bytes < whole and round(own.recall, 9) >= self.job.target_recall)
