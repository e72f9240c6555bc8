"""What inspection hands to the summaries and the page."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dr_dask.report.checks import Confusions, Duplicates, Links, Recall


class Model(NamedTuple):
    """PCA of all rows: `mean` (feature,), `components` (component, feature), and their shares of variance."""

    mean: np.ndarray
    components: np.ndarray
    share: np.ndarray


class Sample(NamedTuple):
    """Some rows in random order, and their features."""

    row: np.ndarray
    features: np.ndarray


class Rejects(NamedTuple):
    total: int
    first: list[tuple[str, str]]
    """(id, reason) of the few that the page shows."""


@dataclass(frozen=True)
class Findings:
    classes: np.ndarray
    """The classes' names."""
    recall: Recall
    confusions: Confusions
    duplicates: Duplicates
    near_copies: Links
    """Closest first. Empty unless the rows are images."""
    accuracy_without_near_copies: float | None
    """Percent, at the recommended setting. None where no scored row is a near-copy, or every one is."""
    suspects: Links
    outliers: Links
    usual_distance: float
    """The median distance from a row to its nearest neighbour."""
    rejects: Rejects
    examples: dict[str, Links]
    """The head of each list, and some mistakes: what the page shows."""
    ids: dict[int, str]
    """Of the rows in `examples`."""
    thumbnails: dict[int, np.ndarray]
    """(y, x, channel) for the rows in `examples`. Empty unless the rows are images."""
    sample: Sample
    pca: Model | None

    @property
    def conflicting(self) -> int:
        return int(np.count_nonzero(self.duplicates.conflicting))

    def summary(self) -> dict[str, Any]:
        """JSON. `duplicates` and `conflicting` count every row of a set of identical rows, the first too."""
        return {
            "duplicates": len(self.duplicates.row),
            "duplicate_sets": self.duplicates.sets,
            "conflicting": self.conflicting,
            "near_copies": len(self.near_copies.row),
            "accuracy_without_near_copies": self.accuracy_without_near_copies,
            "suspects": len(self.suspects.row),
        }
