"""What opening any kind of source starts from."""

from dataclasses import dataclass
from typing import Any

from dr_dask.errors import InputError
from dr_dask.options.fields import flag
from dr_dask.options.job import Job
from dr_dask.sources.crew import Crew
from dr_dask.store.location import Location
from dr_dask.store.schema import Shape

FOR_TABLES = ("transpose", "ignore_columns", "na_values", "missing", "feature_column")


@dataclass
class Request:
    job: Job
    stored: dict[str, Any] | None
    need_labels: bool
    store: Location | None
    crew: Crew

    @property
    def normalize(self) -> bool:
        return self.stored["normalize"] if self.stored else self.job.normalize

    @property
    def takes_images(self) -> bool:
        """Whether images in a table's cells would be the rows."""
        return not self.job.feature_column and "table" not in (self.stored or {})

    def common(self, location: Location | None, shape: Shape) -> dict[str, Any]:
        return {
            "location": location,
            "shape": shape,
            "options": self.job,
            "normalize": self.normalize,
            "need_labels": self.need_labels,
        }

    def refuse(self, options: tuple[str, ...], users: str, found: str) -> None:
        """An option that would have no effect is a sign that the source is not what the user thinks."""
        for name in options:
            if not self.stored and getattr(self.job, name) != Job.model_fields[name].default:
                raise InputError(f"{flag(name)} is for {users}, and the source is {found}. Leave it out.")
