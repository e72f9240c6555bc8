"""The three kinds of source that ingest knows: pictures to decode, an array to copy, and rows to stream."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dr_dask.options.job import Job
from dr_dask.sources.crew import Crew
from dr_dask.sources.labels.assign import Labels
from dr_dask.sources.shelf import Shelved
from dr_dask.store.location import Location
from dr_dask.store.schema import Shape

if TYPE_CHECKING:
    from dr_dask.sources.arrays import ArrayRows
    from dr_dask.sources.files.catalog import Catalog
    from dr_dask.sources.picture_recipe import PictureRecipe
    from dr_dask.sources.tables import TableReader

TASK_BYTES = 120_000_000
"""One block of rows, and the copies that are made of it on its way to the store."""


def stored_dtype(dtype: Any, normalize: bool) -> str:
    """The smallest of uint8, float32 and float64 that holds these values exactly."""
    if np.can_cast(dtype, np.uint8) and not normalize:
        return "uint8"
    return "float32" if np.can_cast(dtype, np.float32) else "float64"


@dataclass(kw_only=True)
class Source:
    location: Location | None
    shape: Shape
    options: Job
    normalize: bool
    need_labels: bool


@dataclass(kw_only=True)
class PictureSource(Source):
    """Image files, or an array's images that are to be resized or put through a model."""

    items: "Catalog | ArrayRows"
    recipe: "PictureRecipe"
    labels: Labels
    keep: np.ndarray
    """False for rows that --unlabeled skip leaves out."""
    skipped: int = 0
    page_bytes: int = 0
    """What reading the largest pages of a Parquet file holds."""
    id_hash: list[Shelved] | None = None
    """For each part, what orders the folds, where it is not the ids."""
    listings: Iterable[str] = ()
    """The key of each archive's listing."""
    follows_listing: bool = False
    """Whether the same listing would give the same rows. Ingest takes that back where a reject may mend."""


@dataclass(kw_only=True)
class ArraySource(Source):
    items: "ArrayRows"
    recipe: dict[str, Any]
    labels: Labels
    keep: np.ndarray
    fill: np.ndarray | None
    """What stands in for a missing value in each column, where a stored table's were filled."""


@dataclass(kw_only=True)
class TableSource(Source):
    """Rows whose number and labels are known only when all have been read."""

    reader: "TableReader"
    stamp: str
    """Changes when the rows may have."""
    recipe: dict[str, Any]
    crew: Crew
