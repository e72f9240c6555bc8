"""Finding out what a source is, and checking all that can be checked before any work starts."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import clean_list, names
from dr_dask.sources.array_source import open_array_files, open_held
from dr_dask.sources.arrays import formats
from dr_dask.sources.crew import Crew
from dr_dask.sources.kinds import Source
from dr_dask.sources.request import Request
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
    crew: Crew | None = None,
) -> Iterator[Source]:
    """The job's source, or the caller's arrays `data` and `labels`. Only a `crew` writes to `store`.

    With a stored `recipe`, rows are made as the stored ones were.
    """
    _label_files(job)
    with nullcontext(crew) if crew else Crew() as crew:
        source = _open(Request(job, recipe, need_labels, store, crew), data, labels)
        if recipe and source.shape.features != recipe["features"]:
            raise InputError(
                f"The new rows have {source.shape.features:,} features; the stored model needs "
                f"{recipe['features']:,}. Give rows like those that it was fitted on."
            )
        yield source


def _open(request: Request, data: Any, labels: Any) -> Source:
    if data is not None:
        return open_held(request, data, labels)
    if not request.job.source:
        raise InputError("No source is given. Name a folder of images, an archive, a table or an array.")
    location = Location.of(request.job.source)
    if not location.exists() and not names.has_wildcard(location.url):
        raise InputError(f"{location} does not exist. Check the path of the source.")
    try:
        if clean_list.is_clean_list(location):
            rows = _open(clean_list.rows_to_open(request, location), None, None)
            return clean_list.restricted(request, location, rows)
        if location.exists() and formats.is_array(location):
            return open_array_files(request, location, [location], labels)
    except PermissionError as error:
        raise InputError(f"Cannot open {location}: {error.strerror}. Mend its permissions.") from None
    if location.exists() and not location.entry().is_folder and not names.is_archive(location.name):
        return _one_file(request, location, labels)
    return _many_files(request, location, labels)


def _one_file(request: Request, location: Location, labels: Any) -> Source:
    from dr_dask.sources.collection import Collection
    from dr_dask.sources.files.image_tables import has_images
    from dr_dask.sources.labels.path_lists import is_path_list
    from dr_dask.sources.tables import is_table

    if names.is_columnar(location.name) and request.takes_images and has_images(location, request.job):
        return _many_files(request, location, labels)
    _refuse_positions(request, labels)
    if is_path_list(location, request.job):
        return Collection(request, location, is_list=True).as_source()
    return open_table(request, location) if is_table(location) else _many_files(request, location, labels)


def _many_files(request: Request, location: Location, labels: Any) -> Source:
    """Images, unless there are none, or only a few beside the shards of an array or a table."""
    from dr_dask.sources.collection import Collection

    found = Collection(request, location, is_list=False)
    shards = _data_files(request, location) if found.may_be_illustrations() else []
    if found.catalog.rows and shards and not (found.root / "README.md").exists():
        raise InputError(_two_kinds(location, next(found.catalog.ids()), shards[0].name))
    arrays = [file for file in shards if formats.is_array_name(file.name)]
    if arrays and (tables := [file for file in shards if names.is_columnar(file.name)]):
        raise InputError(_two_kinds(location, arrays[0].name, tables[0].name))
    if arrays:
        return open_array_files(request, location, arrays, labels)
    _refuse_positions(request, labels)
    if found.catalog.rows and not shards:
        return found.as_source()
    from dr_dask.sources.tables import is_table

    if is_table(location, request.job.exclude):
        return open_table(request, location)
    raise found.nothing_found()


def _label_files(job: Job) -> list[Location]:
    if not job.labels:
        return []
    from dr_dask.sources.labels.files import label_files

    return label_files(job)


def _data_files(request: Request, location: Location) -> list[Location]:
    from dr_dask.sources.walking import files_of

    labels, files = set(_label_files(request.job)), files_of(location, request.job.exclude)
    data = (file for file in files if formats.is_array_name(file.name) or names.is_columnar(file.name))
    return [file for file in data if file not in labels]


def _two_kinds(location: Location, one: str, other: str) -> str:
    globs = " or ".join(f"--exclude '*.{name.rpartition('.')[2]}'" for name in (one, other))
    return f"{location} holds two kinds of rows, such as '{one}' and '{other}'. Leave one out: {globs}."


def _refuse_positions(request: Request, labels: Any) -> None:
    if labels is not None:
        raise InputError("Labels in memory go with an array. For files and tables, give a label file.")
    if any(map(formats.is_array, _label_files(request.job))):
        raise InputError(
            "An array of labels has no ids, and only an array is labelled by position. "
            "Give --labels a table or a list with each row's name or id beside its label."
        )
