"""Finding out what a source is, and checking all that can be checked before any work starts."""

import errno
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.job import Job, flag
from dr_dask.sources import names
from dr_dask.sources.arrays import formats
from dr_dask.sources.arrays.rows import ArrayRows
from dr_dask.sources.kinds import TASK_BYTES, ArraySource, PictureSource, Source, TableSource, stored_dtype
from dr_dask.sources.labels import assign
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Shape

if TYPE_CHECKING:
    from dr_dask.sources.files.catalog import Catalog

__all__ = ["Source", "open_source"]

PICTURE_BYTES = 150_000_000
"""Decoding a photograph of 24 million pixels."""
_FOR_TABLES = ("transpose", "ignore_columns", "na_values", "missing")


@contextmanager
def open_source(
    job: Job,
    data: Any = None,
    labels: Any = None,
    recipe: dict[str, Any] | None = None,
    need_labels: bool = True,
    store: Location | None = None,
) -> Iterator[Source]:
    """The job's source, or the caller's arrays `data` and `labels`. Nothing is written to `store`.

    With a stored `recipe`, rows are made as the stored ones were.
    """
    for file in job.labels:
        assign.label_file(file)
    with (
        tempfile.TemporaryDirectory(prefix="dr-dask-") as folder,
        _database() as database,
    ):
        source = _Opener(job, recipe, need_labels, store, Path(folder), database).open(data, labels)
        if recipe and source.shape.features != recipe["features"]:
            raise InputError(
                f"The new rows have {source.shape.features:,} features; the stored model needs "
                f"{recipe['features']:,}. Give rows like those that it was fitted on."
            )
        yield source


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """For whatever text there is for each row. Without a name, it is a temporary file that no kill leaves."""
    with closing(sqlite3.connect("")) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000")
        try:
            yield database
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
            raise OSError(errno.ENOSPC, "no room for the list of files in TMPDIR") from None


@dataclass
class _Opener:
    job: Job
    stored: dict[str, Any] | None
    need_labels: bool
    store: Location | None
    folder: Path
    database: sqlite3.Connection

    @property
    def normalize(self) -> bool:
        return self.stored["normalize"] if self.stored else self.job.normalize

    def open(self, data: Any, labels: Any) -> Source:
        if data is not None:
            return self._array(ArrayRows.held(data), labels)
        if not self.job.source:
            raise InputError("No source is given. Name a folder of images, an archive, a table or an array.")
        location = Location.of(self.job.source)
        if not location.exists() and not names.has_wildcard(location.url):
            raise InputError(f"{location} does not exist. Check the path of the source.")
        try:
            if location.exists() and formats.is_array(location):
                return self._array(ArrayRows.stored(location), labels)
        except PermissionError as error:
            raise InputError(f"Cannot open {location}: {error.strerror}. Mend its permissions.") from None
        if labels is not None:
            raise InputError("Labels in memory go with an array. For files and tables, give a label file.")
        if any(formats.is_array(Location.of(file)) for file in self.job.labels):
            raise InputError(
                "An array of labels has no ids, and only an array is labelled by position. "
                "Give --labels a table or a list with each row's name or id beside its label."
            )
        return self._files_or_table(location)

    def _files_or_table(self, location: Location) -> Source:
        from dr_dask.sources.files.collection import Collection
        from dr_dask.sources.files.listing import Lister, glob_root

        is_list = False
        if location.exists() and not location.entry().is_folder and not names.is_archive(location.name):
            from dr_dask.sources.labels.files import is_path_list

            is_list = is_path_list(location)
            if not is_list and _is_table(location):
                return self._table(location)
        found = Collection(location, is_list, self.job, self.database, Lister(self.folder, self.store))
        if not found.catalog.rows:
            if location.exists() and _is_table(location):  # in a zip, or a folder of Parquet files
                return self._table(location)
            others = f" among its {found.skipped:,} files" if found.skipped > 1 else ""
            raise InputError(
                f"No images were found in {location}{others}. Give a folder, glob or archive of images, "
                "a list of their paths, or one table or array."
            )
        self._refuse(_FOR_TABLES, "tables", "image files")
        source = self._pictures(glob_root(location), found.catalog, found.labels(self.need_labels))
        source.skipped, source.listings = found.skipped, found.listings
        return source

    def _pictures(
        self, location: Location | None, items: "Catalog | ArrayRows", labels: assign.Labels
    ) -> PictureSource:
        from dr_dask.sources.pictures import PictureRecipe

        keep = assign.rows_to_keep(labels, items.ids(), self.job, self.need_labels, "images")
        recipe = (
            PictureRecipe.from_stored(self.stored, self.job)
            if self.stored
            else PictureRecipe.from_job(self.job)
        )
        features, rows = recipe.record["features"], int(np.count_nonzero(keep))
        dtype = stored_dtype(features.base, self.normalize)
        held = recipe.model.worker_bytes if recipe.model else PICTURE_BYTES
        shape = Shape(rows, features.shape[0], dtype, len(labels.classes), rows, items.source_bytes, held)
        return PictureSource(
            **self._common(location, shape), items=items, recipe=recipe, labels=labels, keep=keep
        )

    def _array(self, items: ArrayRows, given: Any) -> Source:
        from dr_dask.sources.arrays.labelling import labels_of

        self._refuse(_FOR_TABLES, "tables", "an array")
        labels = labels_of(items, given, self.job, self.database)
        if self.stored:
            as_pictures = items.holds_images and "pixels" in self.stored
            items.require_layout(None if as_pictures else self.stored.get("row_shape"))
        else:
            as_pictures = self.job.size is not None or self.job.features != "pixels"
        if as_pictures:
            items.require_images()
            return self._pictures(items.location, items, labels)
        keep = assign.rows_to_keep(labels, items.ids(), self.job, self.need_labels, "rows")
        dtype, rows = stored_dtype(items.array.dtype, self.normalize), int(np.count_nonzero(keep))
        shape = Shape(rows, items.features, dtype, len(labels.classes), 0, items.source_bytes, TASK_BYTES)
        recipe: dict[str, Any] = {
            "kind": "array",
            "image_shape": items.image_shape,
            "dtype": items.array.dtype.name,
        }
        recipe["row_shape"] = items.row_shape
        return ArraySource(
            **self._common(items.location, shape), items=items, recipe=recipe, labels=labels, keep=keep
        )

    def _table(self, location: Location) -> TableSource:
        from dr_dask.sources.tables import TableLayout, describe_table, parts, read_table

        self._refuse(("size", "features", "color", "resize", "range"), "images", "a table")
        stored = self.stored or {}
        known = TableLayout.from_json(stored["table"]) if "table" in stored else None
        layout = describe_table(location, self.job, self.need_labels, known)
        size, held = sum(part.entry().size for part in parts(location)), max(TASK_BYTES, layout.worker_bytes)
        features = len(layout.feature_names)
        shape = Shape(layout.estimated_rows, features, "float64", layout.estimated_classes, 0, size, held)
        files = (location, *map(Location.of, self.job.labels))
        return TableSource(
            **self._common(location, shape),
            read=partial(read_table, location, layout, self.job),
            stamp=name_for(*map(formats.stamp_of, files)),
            recipe={
                "kind": "table",
                "image_shape": None,
                "table": layout.to_json(),
                "means": stored.get("means"),
            },
            database=self.database,
        )

    def _common(self, location: Location | None, shape: Shape) -> dict[str, Any]:
        return {
            "location": location,
            "shape": shape,
            "normalize": self.normalize,
            "need_labels": self.need_labels,
        }

    def _refuse(self, options: tuple[str, ...], users: str, found: str) -> None:
        """An option that would have no effect is a sign that the source is not what the user thinks."""
        for name in options:
            if not self.stored and getattr(self.job, name) != Job.model_fields[name].default:
                raise InputError(f"{flag(name)} is for {users}, and the source is {found}. Leave it out.")


def _is_table(location: Location) -> bool:
    from dr_dask.sources.tables import is_table

    return is_table(location)
