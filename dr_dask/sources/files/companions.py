"""What the files beside an image say of it: its sample's .cls and .json files, and tables of metadata."""

import json
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, tee
from typing import IO, NamedTuple

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import names
from dr_dask.sources.files.archives import Member
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.records import LabelRecord
from dr_dask.sources.sorting import Record, Run, Span
from dr_dask.store.location import Location

LONGEST_LABEL = 1024


class Note(NamedTuple):
    cls: str = ""
    """The text of a .cls file."""
    label: str = ""
    group: str = ""
    """A pseudonym, since a note may be cached."""
    split: str = ""


_NOTHING = ("", *Note())


@dataclass(frozen=True)
class Fields:
    """Turns the fields that a source has for each image into notes."""

    asked: Job
    needed: bool
    pseudonyms: Pseudonyms

    @cached_property
    def job(self) -> Job:
        """Without the options that are meant for a label file or for ids."""
        job = self.asked
        replaced = job.labels or job.label_pattern or job.label_column == "cls"
        columns = {
            "label_column": "none" if replaced else job.label_column,
            "group_column": None if job.labels else job.group_column,
        }
        return job.model_copy(update=columns | {"labels": (), "label_pattern": None, "id_column": None})

    def with_ids(self, column: str) -> Job:
        return self.job.model_copy(update={"id_column": column})

    def note(self, name: str, record: LabelRecord, role: str = "note") -> Member:
        group = str(self.pseudonyms(record.group)) if record.group else ""
        return Member(name, role, Note("", record.label, group, record.split))

    def of_members(self, members: Iterable[Member], source: str) -> Iterator[Member]:
        """The same members, with a note for each companion."""
        pictured = array("q")
        with tempfile.TemporaryFile("w+") as samples:
            for member in members:
                if member.role == "image":
                    pictured.append(_sample_hash(member.name))
                if member.role != "companion":
                    yield member
                elif member.name.endswith(".cls"):
                    yield Member(member.name, "note", Note(member.detail[:LONGEST_LABEL].strip()))
                else:
                    yield Member(member.name, "other")
                    print(json.dumps(member), file=samples)
            if samples.tell():
                samples.seek(0)
                yield from _or_doubt(self._of_json(_objects(samples, np.sort(pictured)), source))

    def _of_json(self, samples: Iterator[tuple[str, dict[str, object]]], source: str) -> Iterator[Member]:
        from dr_dask.sources.labels.files import read_mappings

        named, objects = tee(samples)
        if not (first := next(objects, None)):
            return iter(())
        rows = (fields for _, fields in chain([first], objects))
        records = read_mappings(rows, self.with_ids("none"), f"the .json files of {source}", self.needed)
        return (self.note(name, record) for (name, _), record in zip(named, records, strict=True))

    def of_table(self, table: Location, id_column: str, folder: str) -> Iterator[Member]:
        """The ids in `id_column` begin at `folder`."""
        from dr_dask.sources.labels.files import read_labels

        def notes() -> Iterator[Member]:
            for record in read_labels(table, self.with_ids(id_column), None, self.needed):
                yield self.note(folder + names.as_path(record.id or ""), record, "entry")

        return _or_doubt(notes())


def _or_doubt(notes: Iterator[Member]) -> Iterator[Member]:
    """Fields that cannot be understood matter only if nothing else gives the labels."""
    try:
        yield from notes
    except InputError as error:
        yield Member("", "doubt", str(error))


def _sample_hash(path: str) -> int:
    return hash(names.before_first_dot(path))


def _objects(samples: IO[str], pictured: np.ndarray) -> Iterator[tuple[str, dict[str, object]]]:
    """Only those that belong to an image. Others, such as _stats.json, have other fields."""
    for name, _, text in map(json.loads, samples):
        sample = _sample_hash(name)
        if (at := pictured.searchsorted(sample)) < len(pictured) and pictured[at] == sample:
            with suppress(ValueError, RecursionError):
                if isinstance(fields := json.loads(text), dict) and fields:
                    yield name, fields


def note_record(name: str, member: Member) -> Record:
    """Under the id of the image or of the sample that it is about."""
    id = names.as_id(name)
    keys = (id, id) if member.role == "entry" else (names.sample_of(id), id.rpartition(".")[0])
    return *keys, *member.detail


def noted_columns(ids: list[str], notes: list[Run]) -> Iterable[Sequence[str]]:
    """The images' samples, and then each field of their notes. An image without a note has neither.

    In WebDataset a sample is all before a name's first dot. A note for more of the name comes first.
    """
    if not notes:
        return [[""] * len(ids)] * len(_NOTHING)
    keys = [dict.fromkeys((id, names.sample_of(id), names.before_first_dot(id))) for id in ids]
    wanted, under = set().union(*keys), defaultdict(list)
    for record in Span(min(wanted), max(wanted) + "\0").records(notes):
        if record[0] in wanted:
            under[record[0]].append(record)
    found = ([note for key in own for note in under.get(key, ())] for own in keys)
    return zip(*map(_merged, ids, found), strict=True)


def _merged(id: str, notes: list[Record]) -> Sequence[str]:
    stem = id.rpartition(".")[0]
    notes.sort(key=lambda note: note[1] not in (id, stem))
    rows = [(own if own == stem else sample, *fields) for sample, own, *fields in notes] or [_NOTHING]
    return rows[0] if len(rows) == 1 else [next(filter(None, at), "") for at in zip(*rows, strict=True)]
