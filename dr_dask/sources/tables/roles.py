"""Choosing a table's label, id, group and features, from the options and its first rows."""

from dataclasses import dataclass, field

from dr_dask.errors import InputError
from dr_dask.job import Job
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
    """Columns left out because they name or number the rows, or repeat the labels of a label file."""


def choose(head: Head, job: Job, need_labels: bool) -> Roles:
    roles = given(head, job)
    ignored = set() if job.transpose else names.many(head.names, job.ignore_columns)
    free = [i for i in range(len(head.names)) if i not in ignored | {roles.label, roles.id, roles.group}]
    ids = _named_ids(head, free, job)
    if job.labels:
        ids += [i for i in free if i == head.table.label or names.means_label(head.names[i])]
    elif job.label_column is None:
        _guess_label(head, [i for i in free if i not in ids], roles, need_labels)
    elif roles.label is None and need_labels:
        raise InputError("the comparison needs labels. Give --label-column or --labels.")
    free = [i for i in free if i != roles.label and i not in ids and i not in head.table.unused]
    ids = sorted({*ids, *_unnamed_ids(head, free, job)})
    if roles.id is None and not _wants_no_id(job):
        roles.id = next((i for i in ids if head.is_distinct(i)), None)
    roles.other_ids = [i for i in ids if i != roles.id]
    roles.features = [i for i in free if i not in ids]
    if not roles.features:
        raise InputError(f"no column is left to be a feature; the columns are {names.listed(head.names)}.")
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
        if column.length is not None or not (names.means_id(name) or names.may_mean_id(name)):
            return False
        fits = names.means_id(name) or head.is_distinct(position)
        return fits and (head.is_text(position) or head.is_whole(position))

    declared = [i for i in free if i in head.table.index]
    return declared if _wants_no_id(job) else sorted({*declared, *filter(is_id, free)} - {head.table.label})  # type: ignore[arg-type]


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


def _guess_label(head: Head, free: list[int], roles: Roles, need_labels: bool) -> None:
    columns = head.table.columns
    if head.table.label in free:
        roles.label = head.table.label
        return
    free = [
        i for i in free if columns[i].length is None and (i not in head.table.unused or columns[i].values)
    ]
    if not free:
        if need_labels:
            raise InputError("no column can be the label. Give a file of labels with --labels.")
        return
    last, named = free[-1], [i for i in free if names.means_label(head.names[i])]
    if last in named or columns[last].values is not None:
        roles.label = last
        return
    seen = head.labels(last)
    outranked = bool(named) and (seen.are_numbers() or not seen.counts)
    if (
        seen.are_classes()
        and not outranked
        and (need_labels or len(seen.counts) > 1 or not seen.are_numbers())
    ):
        roles.label, roles.label_guessed = last, True
    elif need_labels:
        likely = list(dict.fromkeys([*(head.names[i] for i in named), *head.likely_labels]))
        raise not_classes(head.names[last], len(seen.counts), likely, outranked and seen.are_classes())
    elif len(named) == 1:
        roles.label = named[0]


def not_classes(name: str, distinct: int, likely: list[str], outranked: bool = False) -> InputError:
    doubt = (
        "may not be the label"
        if outranked
        else f"looks like a measurement and would make {distinct:,} classes"
    )
    shown = [other.removeprefix("column ") for other in likely if other != name or outranked]
    hint = f" Likely columns: {names.listed(shown, 5)}." if shown else ""
    return InputError(f"the last column, {name!r}, {doubt}. Name the label with --label-column.{hint}")
