"""A finished study, as the report and the summaries see it."""

from dataclasses import dataclass
from typing import NamedTuple

from dr_dask.core import scores
from dr_dask.core.audit.choosing import Expected
from dr_dask.core.coding import row_bytes
from dr_dask.core.scores import Fidelity, Guess, Setting
from dr_dask.options.job import Job
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset


class Fair(NamedTuple):
    """The scores of the rows that are not leaked."""

    settings: list[Setting]
    recommended: Setting
    guess: Guess
    expected: Expected
    """The recommended setting's accuracy, corrected for having been chosen."""


class Accuracy(NamedTuple):
    settings: list[Setting]
    """The rows of accuracy.csv."""
    recommended: Setting
    guess: Guess
    fair: Fair | None
    """None where every scored row is leaked."""
    beats_guessing: bool
    lone_classes: int
    """Classes that lie in one fold, and so are always wrong."""
    lone_rows: int
    """Their scored rows."""


@dataclass(frozen=True)
class Study:
    job: Job
    dataset: Dataset
    test: Dataset | None
    folder: Location
    """This run's own folder."""
    scored: int
    leaked: int
    """Scored test rows that have a copy, or a row of their group, among the training rows."""
    leaked_by_group: int
    """Those of them without a copy."""
    doubt: str | None
    """Why the test rows' groups could not be compared."""
    accuracy: Accuracy | None
    """None without labels."""
    fidelities: list[Fidelity]
    """The rows of fidelity.csv."""
    chosen: Setting | Fidelity
    """What is delivered. A Fidelity where the recommendation rests on recall."""
    fit_seconds: dict[str, float]
    query_seconds: dict[tuple[str, int], float]
    """Search time per query for (method, used_dims), on a sample. The unreduced search is always there."""

    @property
    def most_accurate(self) -> list[Setting]:
        """Of each method."""
        return scores.best_per_method(self.accuracy.settings) if self.accuracy else []

    @property
    def smallest(self) -> list[Fidelity]:
        """Of each method: its fewest bytes at the target, or else its highest recall."""
        return scores.smallest_per_method(self.fidelities, self.job.target_recall)

    @property
    def unreduced_bytes(self) -> int:
        return row_bytes(self.dataset.features, "float32")

    @property
    def reaches_target(self) -> bool:
        """Whether anything smaller than the unreduced rows has the recall that was asked for."""
        own = self.chosen
        is_smaller = own.bytes < self.unreduced_bytes
        return isinstance(own, Fidelity) and is_smaller and round(own.recall, 9) >= self.job.target_recall

    @property
    def recommends(self) -> bool:
        return (
            self.reaches_target if self.fidelities else bool(self.accuracy and self.accuracy.beats_guessing)
        )


def has_images(dataset: Dataset) -> bool:
    return dataset.recipe["kind"] == "model" or bool(dataset.recipe["image_shape"])
