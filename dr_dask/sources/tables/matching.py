"""Finding a stored model's columns in a new table."""

from collections import Counter
from collections.abc import Sequence

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.tables import headings, roles
from dr_dask.sources.tables.head import Head
from dr_dask.sources.tables.layout import TableLayout
from dr_dask.sources.tables.table import Column


def match(head: Head, job: Job, stored: TableLayout) -> tuple[roles.Roles, list[Column]]:
    """The roles in the new table, and its columns with nominal values as they were stored."""
    places = _by_name(head, stored) if head.table.named and stored.named else _by_position(head, stored)
    absent = [stored.columns[at].name for at in stored.features if at not in places]
    if absent:
        raise InputError(f"the stored model needs columns that this table lacks: {headings.listed(absent)}.")
    found = roles.given(head, job)
    found.features = [places[at] for at in stored.features]
    if job.label_column is None and not job.labels and stored.label_at in places:
        label = places[stored.label_at]
        found.label = label if head.counts(label) or not head.complete else None
    if job.label_column is None and not job.labels and places.keys() >= set(stored.one_hot):
        found.one_hot = [places[at] for at in stored.one_hot]
    if job.id_column is None:
        found.id = places[stored.id_at] if stored.id_at in places else _new_id(head, found)
    if stored.group_at in places:
        found.group = places[stored.group_at]
    columns = list(head.table.columns)
    for at in stored.features:
        old, new = stored.columns[at], columns[places[at]]
        if old.length != new.length:
            raise InputError(
                f"{new.name!r} holds {new.length or 1} numbers a row; the model needs {old.length or 1}."
            )
        columns[places[at]] = new._replace(values=old.values)
    return found, columns


def _keys(titles: Sequence[str]) -> list[tuple[str, int]]:
    """Columns that share a name are told apart by their order."""
    seen: Counter[str] = Counter()
    keys = []
    for key in map(headings.key, titles):
        keys.append((key, seen[key]))
        seen[key] += 1
    return keys


def _by_name(head: Head, stored: TableLayout) -> dict[int, int]:
    """Position in the stored table -> position in the new one."""
    new = {key: position for position, key in enumerate(_keys(head.names))}
    old = _keys([column.name for column in stored.columns])
    return {position: new[key] for position, key in enumerate(old) if key in new}


def _by_position(head: Head, stored: TableLayout) -> dict[int, int]:
    every = list(range(len(stored.columns)))
    for kept in (every, [at for at in every if at != stored.label_at], stored.features):
        if len(kept) == len(head.names):
            return {old: new for new, old in enumerate(kept)}
    raise InputError(
        f"this table has {len(head.names)} columns and the stored one had {len(every)}. One of them has no "
        "header, so they must have the same columns in the same order, with or without the label."
    )


def _new_id(head: Head, found: roles.Roles) -> int | None:
    spare = head.scalars(found.others(head))
    return next((i for i in spare if (i == 0 or head.meanings[i]) and head.is_distinct(i)), None)
