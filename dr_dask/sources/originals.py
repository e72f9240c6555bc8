"""Finding a few stored rows' images in their source again."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dr_dask.options.job import Job
from dr_dask.progress import overhearing
from dr_dask.sources import clean_list, names
from dr_dask.sources.crew import Crew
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


def locate(job: Job, recipe: dict[str, Any], ids: set[str], store: Location, crew: Crew) -> Originals:
    """A folder's files are where their ids say. Any other source is listed again."""
    job = clean_list.origin(job, store)
    root = Location.of(job.source) if job.source else None
    if not root or not (root.exists() or names.has_wildcard(root.url)):
        return Originals(FileReader, {})
    if root.exists() and root.entry().is_folder and all((root / id).exists() for id in ids):
        entries = {id: (root / id).entry() for id in sorted(ids)}
        if not any(entry.is_folder for entry in entries.values()):
            return Originals(FileReader, {id: File((root / id).url, one.size) for id, one in entries.items()})
    # Whatever there is to say of the source was said when it was first opened.
    with overhearing(), open_source(job, None, None, recipe, False, store, crew) as source:
        if not isinstance(source, PictureSource):
            return Originals(FileReader, {})
        found = (some.load() for [some] in source.items.ids.scan("originals", partial(_files_of, ids)))
        files = {id: File(*file) for some in found for id, file in some}
        files = dict(sorted(files.items(), key=lambda one: one[1].turn))
        is_sequential = any(file.is_sequential for file in files.values())
        is_too_long = is_sequential and source.shape.source_bytes > LONGEST_PASS
        return Originals(source.items.reader, {} if is_too_long else files, is_sequential)


def _files_of(ids: set[str], part: Any) -> list[list[tuple[str, File]]]:
    rows = {id: row for row, id in enumerate(part.ids()) if id in ids}
    return [list(zip(rows, part.files(np.array(list(rows.values()), int)), strict=True)) if rows else []]
