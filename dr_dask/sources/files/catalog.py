"""A collection's files, sorted by id, in parts on the shelf: no process holds them all."""

import os
from functools import partial
from typing import NamedTuple

import numpy as np

from dr_dask.options.job import Job
from dr_dask.sources import hashes, names
from dr_dask.sources.crew import FEW_FILES, Crew
from dr_dask.sources.files.companions import Note, noted_columns
from dr_dask.sources.files.reader import File, FileReader
from dr_dask.sources.ids import Ids
from dr_dask.sources.labels.assign import Labels, coded, grouped, sparing
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.sources.sorting import Record, Run, Span, spans_of


def record_of(path: str, file: File, stamp: str, place: str = "") -> Record:
    """It is sorted by its id, or else by its place among tables."""
    id, name = names.as_id(path), place or path
    key = names.as_id(place) if place else id
    if key != name:  # Names need not be valid text, and two that differ only in such bytes may share an id.
        key += f"\0{os.fsencode(name).hex()}"
    return key, id, hashes.of_text(f"{file.url}\0{path}\0{file.size}\0{stamp}") >> 1, file


class CatalogPart(NamedTuple):
    rows: int
    source_bytes: int
    bounds: tuple[str, str]
    """The least and the greatest id."""
    columns: dict[str, Shelved]
    noted: set[str]
    """The fields of `Note` that any row has; and `sample`, if any has a note."""

    def ids(self) -> list[str]:
        return self.columns["id"].load()

    def samples(self) -> list[str]:
        noted = self.columns["sample"].load() if self.noted else [""] * self.rows
        return [sample or names.sample_of(id) for id, sample in zip(self.ids(), noted, strict=True)]

    def fingerprints(self) -> np.ndarray:
        """One number for each file, which changes when the file is written or moved."""
        return self.columns["fingerprint"].load()

    def files(self, rows: np.ndarray) -> list[File]:
        return list(map(File._make, map(self.columns["file"].load().__getitem__, rows.tolist())))


class Catalog:
    """Rows are numbered from 0 in the order of their ids, or of their tables."""

    reader = FileReader

    def __init__(self, crew: Crew, files: list[Run], notes: list[Run]) -> None:
        is_large = sum(run.records for run in files) > FEW_FILES
        spans = spans_of(run.samples for run in files) if files else []
        # A note goes under the start of its image's name, so its run may end before the image's span.
        orders = [
            (span, span.among(files), [run for run in notes if _may_describe(run, span)]) for span in spans
        ]
        self.ids = Ids(crew.map("sort", partial(_part, crew.shelf), orders, is_large), crew, is_large)
        self.rows = self.ids.rows
        self.source_bytes = max(0, sum(part.source_bytes for part in self.ids.parts))

    def has(self, field: str) -> bool:
        return any(field in part.noted for part in self.ids.parts)

    def labels(self, column: str) -> Labels:
        """With each row's `folder` as its class; or its note's `cls`, `label` or `split`."""
        own = ([part.columns[column + end] for end in ("/classes", "/codes")] for part in self.ids.parts)
        return Labels.shelved(own, self.rows)

    def has_positional_groups(self, job: Job) -> bool:
        return False

    def groups(self) -> list[Shelved] | None:
        return grouped(part.columns["group"] for part in self.ids.parts)

    def shared_folder(self) -> str:
        """What every id begins with, up to a slash."""
        return names.shared_folder([end for part in self.ids.parts for end in part.bounds])


def _may_describe(notes: Run, span: Span) -> bool:
    starts = (span.low[:length] for length in range(len(span.low)))
    return span.meets(notes.first, notes.last) or (
        span.low.startswith(os.path.commonprefix([notes.first, notes.last]))
        and any(notes.first <= start <= notes.last for start in starts)
    )


def _part(shelf: Shelf, order: tuple[Span, list[Run], list[Run]]) -> CatalogPart:
    span, files, notes = order
    # Of two members with one name the later counts, as it does when the archive is unpacked.
    keys, ids, fingerprints, places = zip(*{one[0]: one for one in span.merged(files)}.values(), strict=True)
    samples, *fields = noted_columns([key.partition("\0")[0] for key in keys], notes)
    noted = dict(zip(Note._fields, fields, strict=True))
    columns = {"id": ids, "file": places, "sample": samples, "fingerprint": np.array(fingerprints, np.uint64)}
    columns["group"] = sparing(int(group or 0) for group in noted["group"])
    texts = {"folder": [id.rpartition("/")[0] for id in ids]} | noted
    for name in texts.keys() - {"group"}:
        columns[f"{name}/classes"], columns[f"{name}/codes"] = coded(texts[name])
    return CatalogPart(
        len(ids),
        sum(place[1] for place in places),
        (min(ids), max(ids)),
        dict(zip(columns, shelf.put(columns.values()), strict=True)),
        {name for name, values in (noted | {"sample": samples}).items() if any(values)},
    )
