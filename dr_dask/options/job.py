"""Every option, with its default and its checks. Flags, job files and Python keywords all end here."""

from typing import Any, Literal, Self

from pydantic import model_validator

from dr_dask.options.arrays import ArrayOptions
from dr_dask.options.cluster import ClusterOptions
from dr_dask.options.fields import Percent, Points, Text, flag, option
from dr_dask.options.images import ImageOptions
from dr_dask.options.reading import ReadingOptions
from dr_dask.options.study import Count, Method, StudyOptions
from dr_dask.options.tables import TableOptions

_RIVALS = (("group_column", "group_pattern"), ("test", "test_split"))


class Job(StudyOptions, ImageOptions, ReadingOptions, TableOptions, ArrayOptions, ClusterOptions):
    """What the user asked for."""

    source: Text | None = option(None, "Images, archives, a table or an array. Overrides a job file's.")
    out: Text | None = option(None, "The output folder: a path or a URL.")
    normalize: bool = option(False, "Scale each row to unit length before reduction.")

    keep: int = option(3, "Runs to keep in the output folder.", ge=1)
    fail_below: Percent | None = option(None, "Exit with 1 if the best accuracy is below this percentage.")
    fail_drop: Points | None = option(
        None, "Exit with 1 if the score fell by so many points since the last run."
    )
    fail_drift: bool = option(False, "Exit with 1 if the new rows are unlike those of the last run.")
    allow_shrink: bool = option(False, "Accept a source that has lost most of its rows.")
    audit: bool = option(
        True, "List suspects, outliers and copies, with their pictures, and write clean.csv."
    )
    anonymous: bool | None = option(None, "Leave thumbnails and names out of the report (DICOM's default).")

    method: Method | None = option(None, "The method to deliver or to predict with.")
    model: Text | None = option(None, "Apply the model stored in this output folder; do not fit.")
    export: Literal["csv", "parquet", "npy"] | None = option(None, "Also write the reduced rows as one file.")
    neighbors: Count = option(1, "Nearest stored rows to find for each new row.")

    def for_test(self) -> Self:
        """The job that reads the test set."""
        return self.model_copy(update={"source": self.test, "labels": self.test_labels})

    def needing_labels(self) -> dict[str, Any]:
        return super().needing_labels() | {"--fail-below": self.fail_below is not None}

    @model_validator(mode="after")
    def _no_rivals(self) -> Self:
        for one, other in _RIVALS:
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"{flag(one)} and {flag(other)} exclude each other. Give one of them")
        return self
