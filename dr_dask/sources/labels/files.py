"""Files that give labels, and lists of images. Both are tables whose columns are no features."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources.records import LabelRecord
from dr_dask.sources.tables import content, headings, identifiers
from dr_dask.sources.tables.cells import Ids, as_label
from dr_dask.sources.tables.head import Head, has_fraction
from dr_dask.sources.tables.opening import hints_of, open_rows
from dr_dask.sources.tables.roles import Roles, label_of_list
from dr_dask.sources.tables.table import Batch, Hints
from dr_dask.store.location import Location

MOST_DETAILS = 8
"""Columns of whole numbers, such as sizes and boxes, that a list of images may have and not be a table."""

_NESTED = (".json", ".jsonl", ".xml", ".yaml", ".mat")


def label_files(job: Job) -> list[Location]:
    """The files of --labels."""
    found = list(map(Location.of, job.labels))
    for location in found:
        if not location.exists():
            raise InputError(f"The label file {location} does not exist. Check --labels.")
    return found


def read_label_files(job: Job, ids: Ids | None = None, needed: bool = True) -> Iterator[LabelRecord]:
    return chain.from_iterable(read_labels(file, job, ids, needed) for file in label_files(job))


def read_labels(
    location: Location, job: Job, ids: Ids | None = None, needed: bool = True
) -> Iterator[LabelRecord]:
    """A record for each row, in order. `ids` are those of the images or rows that are being labelled."""
    if content.suffix_of(location.name) in _NESTED:
        raise InputError(f"{location} is not a kind of label file that is read. Save the labels as CSV.")
    # A table and its label file share the options, so a column that they name may be the table's.
    shared = bool(job.labels and job.source) and content.suffix_of(job.source or "") in content.TABLES | {""}
    shared = shared and content.is_table(Location.of(job.source or ""))
    hints = Hints(names=hints_of(job).names) if shared and ids else hints_of(job)
    with open_rows(location, replace(hints, transposed=False, ragged=True, ids=ids)) as table:
        head = Head(table)
        roles = _roles(head, job, ids, shared)
        log.info("%s", printable(f"{location.name}: {'; '.join(roles.facts(head))}"))
        for batch in chain(head.batches, table.batches):
            yield from _records(batch, roles)


def _roles(head: Head, job: Job, ids: Ids | None, shared: bool) -> Roles:
    roles = Roles(
        headings.one(head.names, job.label_column, "--label-column"),
        headings.one(head.names, job.id_column, "--id-column", not shared),
        headings.one(head.names, job.group_column, "--group-column", not shared),
    )
    if roles.id is None:
        roles.id = identifiers.of_list(head, [i for i in range(len(head.names)) if i != roles.label], ids)
    if job.label_column is not None:
        return roles
    free = roles.others(head)
    roles.label = label_of_list(head, free, len(job.labels) > 1)
    if roles.label is None and job.labels:
        if not free:
            raise InputError("it names the rows, but gives them no labels. Check --labels and --delimiter.")
        if len(free) > 1 or (roles.id is not None and len(head.counts(free[0])) > 1):
            raise head.unclear("the label", "--label-column", free, " (none looks like classes)")
        roles.label = free[0]
    return roles


def _records(batch: Batch, roles: Roles) -> Iterator[LabelRecord]:
    def cells(position: int | None) -> list[str]:
        return [""] * len(batch) if position is None else list(map(as_label, batch.text(position)))

    ids = [None] * len(batch) if roles.id is None else batch.text(roles.id)
    if "" in ids:
        raise InputError(f"{batch.where(ids.index(''))} has no id. Mend or remove that row.")
    return map(LabelRecord, ids, cells(roles.label), cells(roles.group))


def is_path_list(location: Location, job: Job | None = None) -> bool:
    """Whether this file lists images, and is not a table of features that has file names as its ids."""
    job = job or Job()
    if job.transpose or job.feature_column or not (content.is_file(location) and content.is_table(location)):
        return False
    with open_rows(location, replace(hints_of(job), ragged=True)) as table:
        return _lists_images(Head(table, cells=0), location)


def _lists_images(head: Head, location: Location) -> bool:
    columns = [i for i in range(len(head.names)) if head.meanings[i] in ("", "detail")]
    paths = next(filter(head.has_images, head.scalars(range(len(head.names)))), None)
    if paths is None or any(head.columns[i].length and not head.meanings[i] for i in columns):
        return False
    numeric = [i for i in head.scalars(columns) if head.counts(i) and not head.is_text(i)]
    if len(numeric) <= 1:
        return True
    first = head.text(paths)[0]
    if not (
        Location.of(first) if os.path.isabs(first) or "://" in first else location.parent / first
    ).exists():
        return False
    flags = {"0", "1", "-1", "0.0", "1.0"}
    measured = [i for i in numeric if not head.meanings[i] and not flags.issuperset(head.counts(i))]
    return len(measured) <= MOST_DETAILS and not any(has_fraction(head.counts(i)) for i in measured[1:])
