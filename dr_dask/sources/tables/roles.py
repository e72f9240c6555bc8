"""Choosing a table's label, id, group and features, from the options and its first rows."""

from dataclasses import dataclass, field

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.tables import names
from dr_dask.sources.tables.head import Head
from dr_dask.sources.tables.suspects import RowNumbers


@dataclass
class Roles:
    label: int | None = None
    id: int | None = None
    group: int | None = None
    features: list[int] = field(default_factory=list)
    label_guessed: bool = False
    other_ids: list[int] = field(default_factory=list)
    """Columns left out because they name or number the rows, or repeat the labels."""


def choose(head: Head, job: Job, need_labels: bool) -> Roles:
    roles = given(head, job)
    ignored = set() if job.transpose else names.many(head.names, job.ignore_columns)
    free = [i for i in range(len(head.names)) if i not in ignored | {roles.label, roles.id, roles.group}]
    ids = _named_ids(head, free, job)
    if job.labels:
        ids += [i for i in free if i == head.table.label or names.means_label(head.names[i])]
    elif job.label_column is None:
        _guess_label(head, free, ids, roles, need_labels)
    elif roles.label is None and need_labels:
        raise InputError("the comparison needs labels. Give --label-column or --labels.")
    ids += [i for i in free if names.means_label(head.names[i]) and head.are_alike(i, roles.label)]
    free = [i for i in free if i != roles.label and i not in ids and i not in head.table.unused]
    ids = sorted({*ids, *_unnamed_ids(head, free, job)})
    if roles.id is None and not _wants_no_id(job):
        roles.id = next((i for i in ids if head.is_distinct(i)), None)
    roles.other_ids = [i for i in ids if i != roles.id]
    roles.features = [i for i in free if i not in ids]
    if not roles.features:
        raise InputError(f"no column is left to be a feature; the columns are {names.listed(head.names)}.")
    if job.id_column is None and _leads_with_codes(head, roles.features):
        raise may_be_id(head.names[0])
    return roles


def given(head: Head, job: Job) -> Roles:
    """The columns that options name. With --labels, those options may mean the label file's columns."""

    def column(wanted: str | None, flag: str) -> int | None:
        if wanted is None or (job.labels and (job.transpose or not names.find(head.names, wanted))):
            return None
        return names.one(head.names, wanted, flag)

    label = None if job.labels else column(job.label_column, "--label-column")
    in_label_file = job.labels and (job.group_column or "").isdecimal()
    group = None if in_label_file else column(job.group_column, "--group-column")
    roles = Roles(label, column(job.id_column, "--id-column"), group)
    if label is not None and label == roles.id:
        raise InputError("--label-column and --id-column name the same column.")
    return roles


def _wants_no_id(job: Job) -> bool:
    return names.key(job.id_column or "") == names.NO_COLUMN


def _named_ids(head: Head, free: list[int], job: Job) -> list[int]:
    """Columns that the file, or their own name, shows to be ids."""

    def is_id(position: int) -> bool:
        name, column = head.names[position], head.table.columns[position]
        if column.length is not None or position == head.table.label:
            return False
        if names.means_file(name):
            return head.is_text(position) and head.is_distinct(position)
        # A last column called `subject` is the label of a table of faces.
        sure = names.means_id(name) or (names.means_unit(name) and position != free[-1])
        fits = sure or (names.may_mean_id(name) and head.is_distinct(position))
        return fits and (head.is_text(position) or head.is_whole(position))

    return [i for i in free if i in head.table.index or (not _wants_no_id(job) and is_id(i))]


def _unnamed_ids(head: Head, free: list[int], job: Job) -> list[int]:
    """A first column of names, and any column that counts the rows."""
    plain = [i for i in free if head.table.columns[i].is_plain]
    if _wants_no_id(job) or not plain:
        return []
    watch = RowNumbers(len(plain))
    watch.see(head.numbers(plain))
    found = [plain[i] for i in watch.counting() + (watch.shuffled() if head.complete else [])]
    first = free[0]
    leads = all(names.is_heading(name) or not name for name in head.names[:first]) or first <= 1
    return found + (
        [first] if leads and first in plain and head.is_text(first) and head.is_distinct(first) else []
    )


def _leads_with_codes(head: Head, features: list[int]) -> bool:
    """With no header to say so: whether the first column, and none beside it, has a whole number per row."""
    if head.table.named or head.rows < 30 or len(features) < 2 or features[0] != 0:
        return False
    values = head.numbers(features[:50])
    spread = np.array([len(np.unique(column)) / head.rows for column in values.T])
    whole = (values == np.floor(values)).all(axis=0)
    return bool(whole[0] and spread[0] > 0.9 and not (whole & (spread > 0.5))[1:].any())


def _guess_label(head: Head, free: list[int], ids: list[int], roles: Roles, need_labels: bool) -> None:
    columns = head.table.columns
    if head.table.label in free:
        roles.label = head.table.label
        return
    free = [
        i for i in free if columns[i].length is None and (i not in head.table.unused or columns[i].values)
    ]
    others = [i for i in free if i not in ids]
    if not others:
        if need_labels:
            raise InputError("no column can be the label. Give --label-column, or a file with --labels.")
        return
    last, named = others[-1], [i for i in others if names.means_label(head.names[i])]
    seen = head.labels(last)
    sure = last in named or columns[last].values is not None
    fits = sure or seen.are_classes()
    rivals = (
        [] if last in named else [i for i in named if len(seen.counts) < 2 or not head.are_alike(i, last)]
    )
    if not named and free[-1] in ids and not head.is_distinct(free[-1]):
        rivals = [free[-1]]
    if fits and not rivals and (sure or need_labels or len(seen.counts) > 1 or not seen.are_numbers()):
        roles.label, roles.label_guessed = last, not sure
    elif need_labels and fits:
        either = names.listed([head.names[i] for i in (*rivals, last)])
        raise InputError(f"it is not clear which column is the label. Name it with --label-column: {either}.")
    elif need_labels:
        likely = dict.fromkeys([*(head.names[i] for i in rivals), *head.likely_labels])
        raise not_classes(head.names[last], len(seen.counts), list(likely))
    elif len(named) == 1:
        roles.label = named[0]


def may_be_id(name: str) -> InputError:
    return InputError(
        f"{name!r} looks like a row number or an id, which would give away the classes of a sorted table. "
        "Name it with --id-column or --ignore-columns; if it is a measurement, give --id-column none."
    )


def not_classes(name: str, distinct: int, likely: list[str]) -> InputError:
    shown = [other.removeprefix("column ") for other in likely if other != name]
    hint = f" Likely columns: {names.listed(shown, 5)}." if shown else ""
    return InputError(
        f"the last column, {name!r}, looks like a measurement and would make {distinct:,} classes. "
        f"Name the label with --label-column.{hint}"
    )
