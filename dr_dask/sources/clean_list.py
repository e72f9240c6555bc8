"""clean.csv as a source: the rows that its run stored, less those not kept, with the labels that it gives."""

import codecs
import re
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.arrays import ArrayOptions
from dr_dask.options.images import ImageOptions
from dr_dask.options.job import Job
from dr_dask.options.reading import ReadingOptions
from dr_dask.secrets import redact
from dr_dask.sources import names
from dr_dask.sources.database import temporary_database
from dr_dask.sources.kinds import ArraySource, PictureSource, Source
from dr_dask.sources.labels import assign, spellings
from dr_dask.sources.request import Request
from dr_dask.store.csv_files import uncell
from dr_dask.store.location import Location
from dr_dask.store.record import Record, read_record

COLUMNS = ("id", "label", "keep", "reason")
_HEADER = re.compile(r'"?' + r'"?[,;\t]"?'.join(COLUMNS) + r"\b")
_READING = {name for kind in (ArrayOptions, ImageOptions, ReadingOptions) for name in kind.model_fields}
_READING |= {"header", "delimiter", "sheet"}
_KEEP = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def is_clean_list(location: Location) -> bool:
    if not location.name.lower().endswith(".csv") or not location.exists() or location.entry().is_folder:
        return False
    with location.open() as file:
        return bool(_HEADER.match(file.read(64).removeprefix(codecs.BOM_UTF8).decode(errors="replace")))


def run_of(location: Location, store: Location | None) -> tuple[Location, Record]:
    """The output folder that holds the list's rows, and the record of their run."""
    beside = location.parent
    for out, place in (
        (beside, beside),
        (beside.parent.parent, beside),
        *([(store, store)] if store else []),
    ):
        record = read_record(place)
        if "cleaned" in record and (out / record["cleaned"] / "zarr.json").exists():
            return out, record
    raise InputError(
        f"{location} lists the rows that a run stored, and that run is not beside it. Put it, under any "
        "name, in the output folder that it came from, or give that folder as --out."
    )


def origin(job: Job, store: Location | None) -> Job:
    """The job that read the rows from their own source, where this one reads a list of them."""
    if not job.source or not is_clean_list(location := Location.of(job.source)):
        return job
    return Job.model_validate(run_of(location, store)[1]["origin"])


def reading_options(job: Job, store: Location) -> dict[str, Any]:
    """What `origin` needs, for the record. They hold no secret, and work from any folder."""
    job = origin(job, store)
    options = job.model_dump(mode="json", include=_READING, exclude_defaults=True)
    source, *labels = (path and redact(Location.of(path).url) for path in (job.source, *job.labels))
    return options | {"source": source, "labels": labels}


def rows_to_open(request: Request, location: Location) -> Request:
    """The stored rows; or their source, where the job asks for other pixels or features."""
    out, record = run_of(location, request.store)
    asked = request.job.model_dump(mode="json", include=set(ImageOptions.model_fields), exclude_unset=True)
    is_decoded = "pixels" in record["recipe"] and not request.stored
    stored = {"source": (out / record["cleaned"]).url}
    if is_decoded and all(record["job"][name] == value for name, value in asked.items()):
        options = stored
    else:
        options = (record["origin"] if is_decoded and record["origin"]["source"] else stored) | asked
    job = Job.model_validate(options | {"normalize": request.job.normalize})
    return replace(request, job=job, need_labels=False)


def restricted(request: Request, location: Location, source: Source) -> Source:
    """Lines may be edited, sorted or deleted. A row without a line is left out."""
    assert isinstance(source, ArraySource | PictureSource)
    keep = np.zeros(len(source.keep), bool)
    with temporary_database() as database:
        own = _joined(database, location, source, keep)
    if own.classes and (unlabelled := np.count_nonzero(keep & (own.label < 0))) and request.need_labels:
        raise InputError(
            f"{location} keeps {unlabelled:,} rows that have no label. Label them, or set keep to false."
        )
    if not keep.any():
        raise InputError(f"{location} keeps no row. Set keep to true for the rows to use.")
    labels = replace(source.labels, label=own.label, classes=own.classes, spare=None)
    if not set(own.classes) <= set(source.labels.classes):
        labels = replace(labels, dtype="str")
    labels = spellings.settled(labels, request.job.similar_labels, set(source.labels.classes))
    shape = replace(source.shape, rows=int(np.count_nonzero(keep)), classes=len(labels.classes))
    return replace(source, labels=labels, keep=keep, shape=shape, need_labels=request.need_labels)


def _joined(
    database: sqlite3.Connection, location: Location, source: ArraySource | PictureSource, keep: np.ndarray
) -> assign.Labels:
    database.execute(
        "CREATE TABLE cleaned (id, turn, label, keep, used, PRIMARY KEY (id, turn)) WITHOUT ROWID"
    )
    for id, label, kept in _lines(location):
        database.execute(
            "INSERT INTO cleaned SELECT ?1, count(*), ?2, ?3, 0 FROM cleaned WHERE id = ?1", (id, label, kept)
        )
    spelled = {_as_read(name): name for name in source.labels.classes}
    given = _labels(database, map(_as_read, source.items.ids()), keep)
    own = assign.Labels.of(spelled.get(label, label) for label in given)
    if strangers := [
        id for (id,) in database.execute("SELECT id FROM cleaned WHERE keep AND NOT used LIMIT 4")
    ]:
        raise InputError(
            f"{location} lists rows that its run does not have, such as {names.examples(strangers)}. "
            "Leave the ids as they were, and use the list of the latest run."
        )
    return own


def _as_read(text: str) -> str:
    """A table's cells come with one kind of line end."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _lines(location: Location) -> Iterator[tuple[str, str, bool]]:
    from dr_dask.sources.tables.opening import open_rows
    from dr_dask.sources.tables.table import Hints

    with open_rows(location, Hints(header=True, ragged=True)) as table:
        for batch in table.batches:
            for row, (id, label, keep) in enumerate(
                zip(batch.columns[0], batch.columns[1], batch.text(2), strict=True)
            ):
                if keep.lower() not in _KEEP:
                    raise InputError(f"{batch.where(row)} has {keep!r} in `keep`. Write true or false.")
                yield uncell(id), uncell(label), _KEEP[keep.lower()]


def _labels(database: sqlite3.Connection, ids: Iterable[str], keep: np.ndarray) -> Iterator[str]:
    """Each row's label, or none where it is left out. Sets `keep` on the way."""
    for row, id in enumerate(ids):
        line = database.execute(
            "SELECT turn, label, keep FROM cleaned WHERE id = ? AND NOT used LIMIT 1", (id,)
        ).fetchone()
        if line:
            database.execute("UPDATE cleaned SET used = 1 WHERE id = ? AND turn = ?", (id, line[0]))
            keep[row] = line[2]
        yield line[1] if keep[row] else ""
