"""Finding a few stored rows' images in their source again."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dr_dask.options.job import Job
from dr_dask.progress import log
from dr_dask.sources import clean_list, names
from dr_dask.sources.files.reader import File, FileReader
from dr_dask.sources.kinds import PictureSource
from dr_dask.sources.source import open_source
from dr_dask.store.location import Location

LONGEST_PASS = 2**31
"""Bytes. A few pictures are not worth decompressing more than this."""


class Originals(NamedTuple):
    reader: Callable[[], Any]
    files: dict[str, File]
    """By id, in the order in which they are quickest to read."""
    is_sequential: bool = False


def locate(job: Job, recipe: dict[str, Any], ids: set[str], store: Location) -> Originals:
    """A folder's files are where their ids say. Any other source is listed again."""
    job = clean_list.origin(job, store)
    root = Location.of(job.source) if job.source else None
    if not root or not (root.exists() or names.has_wildcard(root.url)):
        return Originals(FileReader, {})
    if root.exists() and root.entry().is_folder and all((root / id).exists() for id in ids):
        entries = {id: (root / id).entry() for id in sorted(ids)}
        if not any(entry.is_folder for entry in entries.values()):
            return Originals(FileReader, {id: File((root / id).url, one.size) for id, one in entries.items()})
    with _quietly(), open_source(job, recipe=recipe, need_labels=False, store=store) as source:
        if not isinstance(source, PictureSource):
            return Originals(FileReader, {})
        rows = {row: id for row, id in enumerate(source.items.ids()) if id in ids}
        files = {rows[row]: file for row, file in source.items.files(np.array(list(rows), int))}
        is_sequential = any(map(source.items.is_sequential, files.values()))
        is_too_long = is_sequential and source.shape.source_bytes > LONGEST_PASS
        return Originals(source.items.reader, {} if is_too_long else files, is_sequential)


@contextmanager
def _quietly() -> Iterator[None]:
    """Whatever there is to say of the source was said when it was first opened."""

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    log.addFilter(is_error)
    try:
        yield
    finally:
        log.removeFilter(is_error)
