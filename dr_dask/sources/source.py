"""Finding out what a source is, and checking all that can be checked before any work starts."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import names
from dr_dask.sources.array_source import open_array_files, open_held
from dr_dask.sources.arrays import formats
from dr_dask.sources.kinds import Source
from dr_dask.sources.picture_source import open_pictures
from dr_dask.sources.request import FOR_TABLES, Request
from dr_dask.sources.table_source import open_table
from dr_dask.store.location import Location

__all__ = ["Source", "open_source"]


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
    if job.labels:
        from dr_dask.sources.labels.files import label_files

        label_files(job)
    with _database() as database:
        source = _open(Request(job, recipe, need_labels, store, database), data, labels)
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


def _open(request: Request, data: Any, labels: Any) -> Source:
    if data is not None:
        return open_held(request, data, labels)
    if not request.job.source:
        raise InputError("No source is given. Name a folder of images, an archive, a table or an array.")
    location = Location.of(request.job.source)
    if not location.exists() and not names.has_wildcard(location.url):
        raise InputError(f"{location} does not exist. Check the path of the source.")
    try:
        if location.exists() and formats.is_array(location):
            return open_array_files(request, location, [location], labels)
    except PermissionError as error:
        raise InputError(f"Cannot open {location}: {error.strerror}. Mend its permissions.") from None
    if labels is not None:
        raise InputError("Labels in memory go with an array. For files and tables, give a label file.")
    if any(formats.is_array(Location.of(file)) for file in request.job.labels):
        raise InputError(
            "An array of labels has no ids, and only an array is labelled by position. "
            "Give --labels a table or a list with each row's name or id beside its label."
        )
    return _files_or_table(request, location)


def _files_or_table(request: Request, location: Location) -> Source:
    from dr_dask.sources.files.collection import Collection

    is_list = False
    if location.exists() and not location.entry().is_folder and not names.is_archive(location.name):
        from dr_dask.sources.labels.files import is_path_list

        is_list = is_path_list(location, request.job)
        if not is_list and _is_table(location):
            return open_table(request, location)
    found = Collection(request, location, is_list)
    if not found.catalog.rows:
        if location.exists() and _is_table(location):  # in a zip, or a folder of Parquet files
            return open_table(request, location)
        others = f" among its {found.lister.skipped:,} files" if found.lister.skipped > 1 else ""
        raise InputError(
            f"No images were found in {location}{others}. Give a folder, glob or archive of images, "
            "a list of their paths, or one table or array."
        )
    request.refuse(FOR_TABLES, "tables", "image files")
    source = open_pictures(request, found.root, found.catalog, found.labels())
    found.refuse_second_pictures(source.keep)
    source.skipped, source.listings = found.lister.skipped, found.lister.listings()
    return source


def _is_table(location: Location) -> bool:
    from dr_dask.sources.tables import is_table

    return is_table(location)
