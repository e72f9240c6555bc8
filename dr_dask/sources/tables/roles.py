"""Choosing the label, the id, the group and the features, from the options and the first rows.

One reasonable reading is taken. Where there are several, the run stops and lists them.
"""

from dataclasses import dataclass, field

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.tables import headings, identifiers
from dr_dask.sources.tables.head import Head, are_classes, may_be_classes

_OF_A_DOWNLOAD = ("url", "status", "error_message", "exif", "sha256", "md5", "caption", "nsfw", "license")
"""What img2dataset records of each image."""


@dataclass
class Roles:
    label: int | None = None
    id: int | None = None
    group: int | None = None
    features: list[int] = field(default_factory=list)
    label_guessed: bool = False
    left_out: list[int] = field(default_factory=list)
    """Columns that are no features, though no option says so."""

    def others(self, head: Head) -> list[int]:
        taken = {self.label, self.id, self.group, *self.features, *head.table.unused - head.table.labels}
        return [i for i in range(len(head.names)) if i not in taken]

    def facts(self, head: Head) -> list[str]:
        """For the log."""
        places = {"label": self.label, "id": self.id, "group": self.group}
        found = [
            f"the {role} is {head.names[at] or headings.positional(at)!r}"
            for role, at in places.items()
            if at is not None
        ]
        return ["no label column", *found] if self.label is None else found


def given(head: Head, job: Job) -> Roles:
    """The columns of a table that options name. With --labels, those options may mean the label file's."""
    if job.labels and job.transpose:
        return Roles()
    in_label_file = job.labels and (job.group_column or "").isdecimal()
    roles = Roles(
        None if job.labels else headings.one(head.names, job.label_column, "--label-column"),
        headings.one(head.names, job.id_column, "--id-column", not job.labels),
        None
        if in_label_file
        else headings.one(head.names, job.group_column, "--group-column", not job.labels),
    )
    if roles.label is not None and roles.label == roles.id:
        raise InputError("--label-column and --id-column name the same column.")
    return roles


def choose(head: Head, job: Job, need_labels: bool) -> Roles:
    roles = given(head, job)
    ignored = headings.many(head.names, () if job.transpose else job.ignore_columns, "--ignore-columns")
    chosen = headings.many(head.names, job.feature_column, "--feature-column")
    free = [i for i in roles.others(head) if i not in ignored]
    seek_label = job.label_column is None and not job.labels
    ids = identifiers.named(head, [i for i in free if i not in chosen], job, seek_label)
    if features := [i for i in free if i in chosen] if chosen else _embedding(head, free, ids):
        if seek_label:
            roles.label = label_of_list(head, [i for i in free if i not in {*features, *head.table.index}])
        ids = ids or [
            i for i in head.scalars(free) if i not in chosen and i != roles.label and head.is_text(i)
        ]
    else:
        if seek_label:
            _label_among_features(head, free, ids, roles, need_labels)
        features = [
            i for i in free if i not in ids and not _is_a_label(head, i, roles.label, bool(job.labels))
        ]
        ids = sorted({*ids, *identifiers.unnamed(head, features, job)})
        features = [i for i in features if i not in ids]
    if roles.id is None and not headings.is_none(job.id_column):
        roles.id = next((i for i in ids if i != roles.label and head.is_distinct(i)), None)
    roles.features = features
    roles.left_out = [i for i in roles.others(head) if i not in ignored]
    _require_features(head, features)
    return roles


def _require_features(head: Head, features: list[int]) -> None:
    if not features:
        raise InputError(f"no column is left to be a feature; the columns are {headings.listed(head.names)}.")
    if nested := [head.names[i] for i in features if i in head.table.nested]:
        raise InputError(
            f"{headings.listed(nested)} holds records or bytes. Leave it out with --ignore-columns."
        )


def _embedding(head: Head, free: list[int], ids: list[int]) -> list[int]:
    """A column of lists is the features, and the other columns describe its rows."""
    lists = [i for i in free if head.columns[i].length and head.meanings[i] != "detail"]
    if not lists:
        return []
    numeric = [i for i in head.scalars(free) if i not in {*ids, *head.table.labels} and not head.is_text(i)]
    measured = [i for i in numeric if head.meanings[i] not in ("detail", "label")]
    if len(measured) == 1 and are_classes(head.counts(measured[0])):
        measured = []  # it may be the label
    if len(lists) > 1 or (measured and not any(map(head.has_images, head.scalars(free)))):
        raise head.unclear("the features", "--feature-column", lists + measured, " (several, with commas)")
    return lists


def _is_a_label(head: Head, position: int, label: int | None, in_a_file: bool) -> bool:
    """Whether a column is the label, in any coding, or one that a label file replaces."""
    if position == label or position in head.table.labels:
        return True
    return head.meanings[position] == "label" and (
        in_a_file or label is not None and head.are_alike(position, label)
    )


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
    rivals = sorted({*named, *(i for i in text if are_classes(head.counts(i)) and not head.is_distinct(i))})
    if not named and free[-1] in ids and not head.is_text(last) and not head.is_distinct(free[-1]):
        rivals.append(free[-1])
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


def label_of_list(head: Head, free: list[int], one_of_several: bool = False) -> int | None:
    """Among columns that describe the rows and are no features, the only one that could be the label.

    A column of one value could be, where more rows or more files follow.
    """
    free = head.scalars(free)
    if sure := [i for i in free if i in head.table.labels] or [
        i for i in free if head.meanings[i] == "label"
    ]:
        return _only(head, sure)
    least = 1 if one_of_several or not head.complete else 2
    could = [i for i in free if len(head.counts(i)) >= least and _could_be_label(head, i)]
    # Where an id sorts the rows into many small sets it names patients or lesions, not classes.
    sets = [
        i
        for i in could
        if head.meanings[i] == "unit" or head.meanings[i] == "id" and 10 * len(head.counts(i)) > head.rows
    ]
    return _only(head, [i for i in could if i not in sets] or sets) if could else None


def _could_be_label(head: Head, position: int) -> bool:
    meaning, counts = head.meanings[position], head.counts(position)
    if meaning == "detail":
        return head.is_text(position) and may_be_classes(counts)
    download = "url" in head.names and headings.key(head.names[position]) in _OF_A_DOWNLOAD
    names_rows = head.has_images(position) or (meaning and head.is_distinct(position))
    return not download and not names_rows and may_be_classes(counts)


def _only(head: Head, candidates: list[int]) -> int:
    best = [i for i in candidates if headings.key(head.names[i]) == "label"] or candidates
    if not all(head.are_alike(i, best[-1]) for i in best[:-1]):
        raise head.unclear("the label", "--label-column", best)
    return best[-1]
