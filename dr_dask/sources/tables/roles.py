"""Choosing the label, the id, the group and the features, from the options and the first rows.

One reasonable reading is taken. Where there are several, the run stops and lists them.
"""

import re
import shlex
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.names import SPLIT_WORD
from dr_dask.sources.tables import headings, identifiers
from dr_dask.sources.tables.head import Head, are_classes, may_be_classes
from dr_dask.sources.tables.numbers import MISSING

_FOLD = re.compile(r"((k|cv)[ _-]?)?fold([ _-]?(id|number))?")
_OUTCOMES = ("y", "outcome", "diagnosis", "response", "species")
_CODED = re.compile(r"(?<![a-z])(code|encoded|enc|idx|index|num)$")
_OF_A_DOWNLOAD = ("url", "status", "error_message", "exif", "sha256", "md5", "caption", "nsfw", "license")
"""What img2dataset records of each image."""


@dataclass
class Roles:
    label: int | None = None
    id: int | None = None
    group: int | None = None
    split: int | None = None
    one_hot: list[int] = field(default_factory=list)
    """A 0/1 column for each class, in place of `label`."""
    features: list[int] = field(default_factory=list)
    label_guessed: bool = False
    left_out: list[int] = field(default_factory=list)
    """Columns that are no features, though no option says so."""

    def others(self, head: Head) -> list[int]:
        taken = {self.label, self.id, self.group, self.split, *self.one_hot, *self.features}
        taken |= head.table.unused - head.table.labels
        return [i for i in range(len(head.names)) if i not in taken]

    def facts(self, head: Head) -> list[str]:
        """For the log."""
        places = {"label": self.label, "id": self.id, "group": self.group, "split": self.split}
        found = [
            f"the {role} is {head.names[at] or headings.positional(at)!r}"
            for role, at in places.items()
            if at is not None
        ]
        if self.one_hot:
            return [
                f"the classes are the columns {headings.listed([head.names[i] for i in self.one_hot])}",
                *found,
            ]
        return ["no label column", *found] if self.label is None else found

    def name_label(self, head: Head, option: str | None) -> None:
        """--label-column gives one column, or with commas one for each class."""
        if option and "," in option and not headings.find(head.names, option):
            self.one_hot = sorted(headings.many(head.names, option.split(","), "--label-column"))
        else:
            self.label = headings.one(head.names, option, "--label-column")


def given(head: Head, job: Job) -> Roles:
    """The columns of a table that options name. With --labels, those options may mean the label file's."""
    if job.labels and job.transpose:
        return Roles()
    in_label_file = job.labels and (job.group_column or "").isdecimal()
    roles = Roles(
        None,
        headings.one(head.names, job.id_column, "--id-column", not job.labels),
        None
        if in_label_file
        else headings.one(head.names, job.group_column, "--group-column", not job.labels),
    )
    roles.name_label(head, None if job.labels else job.label_column)
    if roles.label is not None and roles.label == roles.id:
        raise InputError("--label-column and --id-column name the same column.")
    return roles


def choose(head: Head, job: Job, need_labels: bool) -> Roles:
    roles = given(head, job)
    ignored = headings.many(head.names, () if job.transpose else job.ignore_columns, "--ignore-columns")
    chosen = headings.many(head.names, job.feature_column, "--feature-column")
    roles.split = split_column(head, sorted({*roles.others(head)} - ignored - chosen))
    free = [i for i in roles.others(head) if i not in ignored]
    free = [i for i in free if i in chosen or not _is_fold(head, i)]
    seek_label = job.label_column is None and not job.labels
    ids = identifiers.named(head, [i for i in free if i not in chosen], job, seek_label)
    if features := [i for i in free if i in chosen] if chosen else _embedding(head, free, ids):
        if seek_label:
            label_of_list(head, sorted({*free} - {*features, *head.table.index}), roles)
        ids = ids or [
            i for i in head.scalars(free) if i not in chosen and i != roles.label and head.is_text(i)
        ]
    else:
        if seek_label:
            _label_among_features(head, free, ids, roles, need_labels)
        features = [
            i
            for i in free
            if not (i in ids or _is_a_label(head, i, roles.label, bool(job.labels)) or _says_nothing(head, i))
        ]
        ids = sorted({*ids, *identifiers.unnamed(head, features, job)})
        features = [i for i in features if i not in ids]
    _name_rows(head, ids, roles, job, need_labels)
    roles.features = features
    roles.left_out = [i for i in roles.others(head) if i not in ignored]
    _require_features(head, features)
    return roles


def _name_rows(head: Head, ids: list[int], roles: Roles, job: Job, needed: bool) -> None:
    """An id that repeats is the group. It is the rows' id too where a label file must find them by it."""
    if roles.group is None:
        named = [i for i in ids if head.meanings[i] in ("id", "unit")]
        candidates = named if roles.id is None else [*named, roles.id]
        roles.group = identifiers.group(head, candidates, roles.label, job, needed)
    if roles.id is None and not headings.is_none(job.id_column):
        distinct = (i for i in ids if i != roles.label and head.is_distinct(i))
        roles.id = next(distinct, roles.group if job.labels else None)


def _require_features(head: Head, features: list[int]) -> None:
    if not features:
        raise InputError(f"no column is left to be a feature; the columns are {headings.listed(head.names)}.")
    if nested := [head.names[i] for i in features if i in head.table.nested]:
        raise InputError(
            f"{headings.listed(nested)} holds records or bytes. Leave it out with --ignore-columns."
        )


def _embedding(head: Head, free: list[int], ids: list[int]) -> list[int]:
    """A column of lists is the features, and the other columns describe its rows."""
    lists = list(filter(head.is_embedding, free))
    if not lists:
        return []
    spoken_for = {*ids, *head.table.labels, *head.table.partitions, *_one_hot(head, head.scalars(free))}
    numeric = [i for i in head.scalars(free) if i not in spoken_for and not head.is_text(i)]
    measured = [i for i in numeric if head.meanings[i] not in ("detail", "label")]
    if len(measured) == 1 and are_classes(head.counts(measured[0])):
        measured = []  # it may be the label
    if len(lists) > 1 or (measured and not any(map(head.has_images, head.scalars(free)))):
        raise head.unclear("the features", "--feature-column", lists + measured, " (several, with commas)")
    return lists


def _is_remark(head: Head, position: int) -> bool:
    """Whether every row has the same text, which tells no rows apart."""
    plain = head.scalars([position]) and head.columns[position].values is None
    return bool(plain and head.complete and head.is_text(position) and len(head.counts(position)) == 1)


def _says_nothing(head: Head, position: int) -> bool:
    """A remark, or a column without any value, for which --missing could only drop every row."""
    if not (head.complete and head.scalars([position])) or head.columns[position].values is not None:
        return False
    if head.is_text(position):
        return _is_remark(head, position)
    first = head.batches[0].columns[position][0]
    return str(first).lower() in MISSING and MISSING.issuperset(map(str.lower, head.counts(position)))


def _is_a_label(head: Head, position: int, label: int | None, in_a_file: bool) -> bool:
    """Whether a column is the label, in any coding, or one that a label file replaces."""
    if position == label or position in head.table.labels:
        return True
    is_named = head.meanings[position] == "label"
    if in_a_file or label is None:
        return is_named and in_a_file
    name, own = (headings.key(head.names[i]) for i in (position, label))
    shares_name = head.table.named and own in re.split("[ _.-]", name)
    is_text = head.is_text(position) and head.columns[position].values is None
    may_be = is_named or shares_name or _CODED.search(name) or is_text
    return bool(may_be and head.scalars([position]) and head.are_alike(position, label))


def _is_fold(head: Head, position: int) -> bool:
    name = headings.key(head.names[position])
    return bool(_FOLD.fullmatch(name) and head.scalars([position]) and are_classes(head.counts(position)))


def _label_among_features(head: Head, free: list[int], ids: list[int], roles: Roles, needed: bool) -> None:
    """The last column, unless it is a measurement or another has as good a claim."""
    others = [i for i in head.scalars(free) if i not in ids]
    if declared := [i for i in others if i in head.table.labels]:
        roles.label = _only(head, declared)
        return
    if not others:
        return
    last, counts = others[-1], head.counts(others[-1])
    named = [i for i in others if head.meanings[i] == "label"]
    if last in named or headings.key(head.names[named[0]] if len(named) == 1 else "") == "label":
        roles.label = named[-1]
        return
    text = [i for i in others[:-1] if head.columns[i].values is None and head.is_text(i)]
    rivals = sorted(
        {
            *named,
            *head.table.partitions.intersection(others[:-1]),
            *(i for i in text if are_classes(head.counts(i)) and not head.is_distinct(i)),
        }
    )
    if not head.is_text(last) and head.columns[last].values is None and not named:
        outcomes = [i for i in others if headings.key(head.names[i]) in _OUTCOMES and not head.meanings[i]]
        if last not in outcomes:
            rivals += [i for i in outcomes if i not in rivals and are_classes(head.counts(i))]
    if _is_remark(head, last):
        rivals += [i for i in others[-2:-1] if i not in rivals and are_classes(head.counts(i))]
    if not named and free[-1] in ids and not head.is_text(last) and not head.is_distinct(free[-1]):
        rivals.append(free[-1])
    if not rivals and (flags := _one_hot(head, [*takewhile(head.is_flags, reversed(others))][::-1])):
        together = shlex.quote(",".join(head.names[i] if head.table.named else str(i + 1) for i in flags))
        raise head.unclear("the label", "--label-column", flags, f" ({together} if each is a class)")
    varies = (needed and not head.complete) or len(counts) > 1 or head.is_text(last)
    fits = head.columns[last].values is not None or (varies and are_classes(counts))
    candidates = [*rivals, last] if fits else [i for i in rivals if i not in ids]
    if not all(head.are_alike(i, candidates[-1]) for i in candidates[:-1]):
        raise head.unclear(
            "the label", "--label-column", candidates, ", and any other text with --ignore-columns"
        )
    if candidates:
        roles.label, roles.label_guessed = candidates[-1], fits and head.columns[last].values is None
    elif needed:
        edges = {i: head.counts(i) for i in sorted({*others[:30], *others[-30:]})}
        if likely := [i for i, values in edges.items() if len(values) > 1 and are_classes(values)]:
            more = f", or give it none (the last looks like a measurement, with {len(counts):,} values)"
            raise head.unclear(
                "the label", "--label-column", sorted(likely, key=lambda i: len(edges[i])), more
            )


def label_of_list(head: Head, free: list[int], roles: Roles, one_of_several: bool = False) -> None:
    """Among columns that describe the rows and are no features, the only one that could be the label.

    A column of one value could be, where more rows or more files follow.
    """
    free = head.scalars(free)
    if sure := [i for i in free if i in head.table.labels] or [
        i for i in free if head.meanings[i] == "label"
    ]:
        roles.label = _only(head, sure)
        return
    least = 1 if one_of_several or not head.complete else 2
    could = [i for i in free if len(head.counts(i)) >= least and _could_be_label(head, i)]
    could = [i for i in could if not _names_sets(head, i)] or could
    flags = [i for i in free if head.is_flags(i)]
    if _one_hot(head, flags) and set(could) <= set(flags):
        roles.one_hot = flags
    elif len(flags) > 1 and len(could) > 1:
        more = " (or all the classes' columns with commas, if no row has several labels)"
        raise head.unclear("the label", "--label-column", could, more)
    elif could:
        roles.label = _only(head, could)


def _names_sets(head: Head, position: int) -> bool:
    """An id that sorts the rows into many small sets names patients or lesions, not classes."""
    meaning = head.meanings[position]
    return meaning == "unit" or (meaning == "id" and 10 * len(head.counts(position)) > head.rows)


def _one_hot(head: Head, columns: list[int]) -> list[int]:
    """The 0/1 columns among these, if nearly every row has one 1 in them and none has more."""
    flags = list(filter(head.is_flags, columns))
    ones = np.nansum(head.numbers(flags), axis=1) if len(flags) > 1 else np.zeros(1)
    return flags if ones.max() == 1 and ones.mean() >= 0.9 else []


def split_column(head: Head, free: list[int]) -> int | None:
    def names_splits(position: int) -> bool:
        name, values = headings.key(head.names[position]), head.counts(position)
        named = len(values) > 1 or name in ("set", "subset", "partition", "usage")
        return name == "split" or (named and all(re.fullmatch(SPLIT_WORD, value, re.I) for value in values))

    text = (i for i in head.scalars(free) if head.meanings[i] != "label" and head.is_text(i))
    return next(filter(names_splits, text), None)


def _could_be_label(head: Head, position: int) -> bool:
    meaning, counts = head.meanings[position], head.counts(position)
    if meaning == "detail":
        return head.is_text(position) and may_be_classes(counts)
    download = "url" in head.names and headings.key(head.names[position]) in _OF_A_DOWNLOAD
    names_rows = head.has_images(position) or (
        (meaning or position == 0 and head.rows > 3) and head.is_distinct(position)
    )
    return not download and not _is_fold(head, position) and not names_rows and may_be_classes(counts)


def _only(head: Head, candidates: list[int]) -> int:
    best = [i for i in candidates if headings.key(head.names[i]) == "label"] or candidates
    if not all(head.are_alike(i, best[-1]) for i in best[:-1]):
        raise head.unclear("the label", "--label-column", best)
    return best[-1]
