"""Files that give labels. They are tables whose columns are no features."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources import names, walking
from dr_dask.sources.labels.assign import first_group
from dr_dask.sources.records import LabelRecord
from dr_dask.sources.tables import classes, content, headings, identifiers, json_lines
from dr_dask.sources.tables.cells import Ids, matched
from dr_dask.sources.tables.head import Head
from dr_dask.sources.tables.opening import hints_of, open_rows
from dr_dask.sources.tables.roles import Roles, label_of_list, split_column
from dr_dask.sources.tables.table import Hints, Table
from dr_dask.store.location import Location

_NOT_READ = (".json", ".xml", ".yaml", ".mat")
_NO_LABELS = re.compile(r"[._].*|(readme|licen[cs]e).*", re.I)


def label_files(job: Job) -> list[Location]:
    """The files of --labels. A folder or a glob gives its tables, in natural order."""
    return [file for given in job.labels for file in _files_of(Location.of(given))]


def _files_of(given: Location) -> list[Location]:
    if not given.exists() and not walking.is_glob(given):
        raise InputError(f"The label file {given} does not exist. Check --labels.")
    if content.is_file(given) or any((given / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        return [given]
    suffixes = {*content.TABLES, ".npy", content.suffix_of(given.name)} - {""}
    found = {
        path: Location(url)
        for path, url, entry in walking.walk(given)
        if content.suffix_of(path) in suffixes
        and not (names.is_clutter(path) or _NO_LABELS.fullmatch(entry.name))
    }
    if not found:
        raise InputError(f"There is no label file in {given}. Check --labels.")
    return [found[path] for path in content.in_order(found)]


def read_label_files(
    job: Job, ids: Ids | None = None, needed: bool = True, of_table: bool = False
) -> Iterator[LabelRecord]:
    """All of --labels, for the images or rows with these ids."""
    files = label_files(job)
    files, numbers = _numbered(files, job) if ids and len(files) > 1 else (files, {})
    reader = _LabelReader(job, numbers.keys if numbers else ids, needed, of_table, len(files))
    for file in files:
        split = names.split_in(file.name) if len(files) > 1 else ""
        for id, label, group, own_split, is_private in reader.records(file):
            yield LabelRecord(id and numbers.get(id, id), label, group, own_split or split, is_private)


def _numbered(files: list[Location], job: Job) -> tuple[list[Location], dict[str, str]]:
    """Where one file numbers the images, as `1 cat/a.jpg` does, the others label them by those numbers."""
    numbers: dict[str, str] = {}
    others = []
    for file in files:
        with open_rows(file, replace(hints_of(job), transposed=False, ragged=True)) as table:
            head = Head(table, cells=0)
            if not any(map(head.has_images, head.scalars(range(len(head.names))))):
                others.append(file)
            elif numbers or len(head.names) != 2 or head.is_text(0) or not head.is_distinct(0):
                return files, {}
            else:
                for batch in chain(head.batches, table.batches):
                    numbers.update(zip(batch.text(0), batch.text(1), strict=True))
    return others, numbers


def read_labels(
    location: Location, job: Job, ids: Ids | None = None, needed: bool = True
) -> Iterator[LabelRecord]:
    """A record for each row of a file that comes with the images, in order."""
    return _LabelReader(job, ids, needed).records(location)


def read_mappings(
    rows: Iterable[Mapping[str, Any]], job: Job, name: str, needed: bool = True
) -> Iterator[LabelRecord]:
    """The same for samples' JSON members."""
    with content.naming(name):
        yield from _LabelReader(job, None, needed).records_of(json_lines.table(iter(rows)), name)


def _numbers_in_vain(head: Head, at: int, ids: Ids) -> bool:
    return head.complete and not head.is_text(at) and not matched(head.text(at), ids)


@dataclass(frozen=True)
class _LabelReader:
    job: Job
    ids: Ids | None
    needed: bool
    of_table: bool = False
    """A table and its label file share the options, so these may be meant for the table."""
    given: int = 0
    """How many files --labels gives, if it gives this one."""

    def records(self, location: Location) -> Iterator[LabelRecord]:
        if content.suffix_of(location.name) in _NOT_READ:
            raise InputError(
                f"{location} is not a kind of label file that is read. "
                "Save the labels as CSV, or as JSON Lines (.jsonl)."
            )
        hints = Hints(names=hints_of(self.job).names) if self.of_table else hints_of(self.job)
        with open_rows(location, replace(hints, transposed=False, ragged=True, ids=self.ids)) as table:
            yield from self.records_of(table, location.name)

    def records_of(self, table: Table, name: str) -> Iterator[LabelRecord]:
        head = Head(table)
        roles, seen = self._roles(head), set[str]()
        level = (
            logging.INFO if self.given or name == Location.of(self.job.source or "").name else logging.DEBUG
        )
        log.log(level, "%s", printable(f"{name}: {'; '.join(roles.facts(head))}"))
        is_private = roles.group is not None and (
            not table.named or headings.may_name_people(head.names[roles.group])
        )
        for batch in chain(head.batches, table.batches):
            ids: list[Any] = [None] * len(batch) if roles.id is None else batch.text(roles.id)
            if "" in ids:
                raise InputError(f"{batch.where(ids.index(''))} has no id. Mend or remove that row.")
            labels = classes.labels_in(batch, roles.label, roles.one_hot, table.columns)
            if self.given and self.job.label_pattern:
                labels = list(map(self._searched, labels))
            elif len(seen) < classes.MOST_COUNTED:
                seen.update(labels)
            groups, splits = batch.groups(roles.group), batch.values(roles.split)
            yield from map(LabelRecord, ids, labels, groups, splits, repeat(is_private))
        if roles.label is not None and not table.labels and self.job.similar_labels != "keep":
            first = r", take the first with --label-pattern '(\w+)'" if self.given else ""
            classes.require_one_each(seen, head.names[roles.label], first)

    def _searched(self, cell: str) -> str:
        return first_group(self.job.label_pattern or "", cell)

    def _roles(self, head: Head) -> Roles:
        job, strict = self.job, not self.of_table
        roles = Roles(
            id=headings.one(head.names, job.id_column, "--id-column", strict),
            group=headings.one(head.names, job.group_column, "--group-column", strict),
        )
        roles.name_label(head, job.label_column)
        if roles.id is None:
            taken = () if job.label_pattern else (roles.label, *roles.one_hot)
            free = head.scalars(i for i in range(len(head.names)) if i not in taken)
            paths = [i for i in headings.find(head.names, job.image_column or "none") if i in free]
            roles.id = paths[0] if paths else identifiers.of_list(head, free, self.ids)
        if (
            self.given == 1
            and self.ids
            and roles.id is not None
            and _numbers_in_vain(head, roles.id, self.ids)
        ):
            raise InputError(
                "its ids are numbers that name no image or row. Check --id-column; or, if another file gives "
                "each number's image, give --labels once for each of the two."
            )
        roles.split = split_column(head, roles.others(head))
        if job.label_column is None:
            self._find_label(head, roles)
        if roles.group is None:
            named = [i for i in head.scalars(roles.others(head)) if head.meanings[i] in ("id", "unit")]
            roles.group = identifiers.group(head, named, roles.label, job, self.needed)
        return roles

    def _find_label(self, head: Head, roles: Roles) -> None:
        free = head.scalars(roles.others(head))
        if self.given and self.job.label_pattern:
            found = [i for i in free if 2 * sum(map(bool, map(self._searched, head.text(i)))) > head.rows]
            free = found or ([] if roles.id is None else [roles.id]) or free
            if len(free) == 1:
                roles.label = free[0]
                return
        label_of_list(head, free, roles, self.given > 1)
        if self.given and roles.label is None and not roles.one_hot:
            if not free:
                raise InputError(
                    "it names the rows, but gives them no labels. Check --labels and --delimiter."
                )
            if len(free) > 1 or (roles.id is not None and len(head.counts(free[0])) > 1):
                raise head.unclear("the label", "--label-column", free, " (none looks like classes)")
            roles.label = free[0]
