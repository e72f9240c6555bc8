"""Labels and groups that follow from the rows' ids: by a pattern, or from label files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources import names, sorting
from dr_dask.sources.database import temporary_database
from dr_dask.sources.ids import Ids, Part
from dr_dask.sources.labels import assign, join
from dr_dask.sources.labels.assign import NO_LABEL, Labels, coded, first_group
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.records import LabelRecord
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.sources.sorting import Run, Span
from dr_dask.store.location import Location

_NO_IDS = (
    "The label file has labels but no ids, and only a bare array is labelled by position."
    " Put each row's name or id beside its label."
)


class BareLabels(InputError):
    """The label files begin without ids."""


class LabelFiles(NamedTuple):
    files: list[Location]
    records: Callable[[], Iterable[LabelRecord]]
    paths: bool = True
    """Whether the ids are paths, which may also be given in a shorter or a longer form."""
    root: str = ""
    """The folder in which those begin."""

    @classmethod
    def given(cls, job: Job, ids: Ids, needed: bool, of_table: bool = False, root: str = "") -> "LabelFiles":
        """Those of --labels."""
        from dr_dask.sources.labels.files import label_files, read_label_files

        job = job.model_copy(update={"labels": tuple(Location.of(path).url for path in job.labels)})
        records = partial(read_label_files, job, ids.portable(), needed, of_table)
        return cls(label_files(job), records, not of_table, root)

    def stamps(self) -> list[str]:
        return [file.entry().stamp for file in self.files]


def label_rows(own: Labels, ids: Ids, job: Job, files: LabelFiles | None) -> Labels:
    """Patterns and label files take the place of the rows' own labels and groups."""
    labels = Labels(own.label, own.classes, own.group)
    if files:
        try:
            labels = _joined(ids, files, own.group)
        except join.ConflictingGroups as error:
            raise _named(job, files, ids.crew.pseudonyms, *error.args) from None
    elif job.label_pattern:
        found = ids.scan("labels", partial(_labels_in, job.label_pattern))
        labels = replace(Labels.shelved(found, ids.rows), group=own.group)
    if job.group_pattern:
        found = ids.scan("groups", partial(_groups_in, job.group_pattern, ids.crew.pseudonyms))
        labels = replace(labels, group=assign.grouped(some for [some] in found))
    assign.require_groups(labels, job)
    if labels.group and (job.group_pattern or assign.is_given(job.group_column)):
        alone = [some.load() for [some] in ids.scan("groups", _alone, labels.label, labels.group)]
        if count := sum(count for count, _ in alone):
            example = printable(next(id for own, id in alone if own))
            log.warning("groups: %s rows are in no group, such as '%s'", f"{count:,}", example)
    return labels


def _named(job: Job, files: LabelFiles, pseudonyms: Pseudonyms, id: str, groups: list[str]) -> InputError:
    """The message is kept in the output folder, which is to hold no patient's id."""
    is_anonymous = id.lower().endswith((".dcm", ".dicom")) if job.anonymous is None else job.anonymous
    records = () if is_anonymous else files.records()
    found = {(one.group, one.is_private) for one in records if str(pseudonyms(one.group)) in groups}
    is_private = any(private for _, private in found)
    return join.conflict(id, "groups", [] if is_private else sorted(name for name, _ in found))


def _alone(part: Part, label: np.ndarray, groups: Shelved) -> list[tuple[int, str]]:
    """How many labelled rows have no group, and the first."""
    rows = np.flatnonzero((label != NO_LABEL) & (assign.groups_in(groups, part.rows) == 0))
    return [(len(rows), part.ids()[rows[0]] if len(rows) else "")]


def _labels_in(pattern: str, part: Part) -> tuple[list[str], np.ndarray]:
    return coded(first_group(pattern, id) for id in part.ids())


def _groups_in(pattern: str, pseudonyms: Pseudonyms, part: Part) -> list[np.ndarray]:
    return [assign.sparing(pseudonyms(first_group(pattern, id)) for id in part.ids())]


class _Share(NamedTuple):
    """The rows and the records whose names lie in one span, which holds all that could match them."""

    span: Span
    rows: list[Run]
    records: list[Run]


class _Matched(NamedTuple):
    """What was found for a share's rows."""

    rows: Shelved
    labels: Sequence[Shelved]
    splits: Sequence[Shelved]
    groups: list[Run]
    """By the rows' places."""
    unmatched: int
    examples: list[tuple[int, str]]
    """The first ids that matched no row, with their lines."""


def _joined(ids: Ids, files: LabelFiles, own_groups: list[Shelved] | None) -> Labels:
    crew, read = ids.crew, partial(_sorted_records, ids.crew.shelf, ids.crew.pseudonyms, files)
    [records] = crew.map("labels", read, [files.stamps()], ids.is_large)
    if records is None:  # Only the source has to be within the workers' reach.
        records = read(None) or []
    parts = list(zip(ids.starts.tolist(), ids.parts, strict=False))
    sort = partial(_sorted_rows, crew.shelf, files.paths)
    rows = list(chain.from_iterable(crew.map("ids", sort, crew.shares(parts, ids.is_large), ids.is_large)))
    spans = sorting.spans_of(run.samples for run in (*rows, *records))
    shares = [_Share(span, span.among(rows), span.among(records)) for span in spans]
    matching = _Matching(crew.shelf, files.paths, files.root)
    if files.root and len(shares) > 1:
        scopes = crew.map("scope", matching.scope_in, shares, ids.is_large)
        matching = matching._replace(scope=max(scopes, key=len))
    found = crew.map("join", matching.match, shares, ids.is_large)
    labels = replace(_in_order(ids.rows, found), group=own_groups)
    if groups := [run for one in found for run in one.groups]:
        places = [Span(_place(start), _place(stop)) for start, stop in pairwise(ids.starts)]
        own = [own_groups[number] if own_groups else None for number in range(len(places))]
        given = ids.scan("groups", _overlaid, own, places, [place.among(groups) for place in places])
        labels = replace(labels, group=[some for [some] in given])
    if unmatched := sum(one.unmatched for one in found):
        examples = names.examples(id for _, id in sorted(line for one in found for line in one.examples))
        what = "image" if files.paths else "row"
        log.warning("labels: %s labels have no %s, such as %s", f"{unmatched:,}", what, printable(examples))
    return replace(labels, unmatched=unmatched)


def _in_order(rows: int, found: list[_Matched]) -> Labels:
    def placed(parts: Iterable[Sequence[Shelved]]) -> Labels:
        by_name = Labels.shelved(parts, rows)
        label, start = np.empty_like(by_name.label), 0
        for own in (one.rows.load() for one in found):
            label[own], start = by_name.label[start : start + len(own)], start + len(own)
        return replace(by_name, label=label)

    splits = placed(one.splits for one in found)
    return replace(placed(one.labels for one in found), splits=splits if splits.classes else None)


def _place(row: int) -> str:
    return f"{row:012}"


def _overlaid(part: Part, own: Shelved | None, span: Span, given: list[Run]) -> list[np.ndarray]:
    groups, start = assign.groups_in(own, part.rows).copy(), int(span.low)
    for place, group in span.records(given):
        groups[int(place) - start] = int(group)
    return [groups]


def _sorted_records(
    shelf: Shelf, pseudonyms: Pseudonyms, files: LabelFiles, stamps: list[str] | None
) -> list[Run] | None:
    """None where the files here are not those of these stamps."""
    if stamps is not None and not (all(file.exists() for file in files.files) and files.stamps() == stamps):
        return None

    def records() -> Iterator[sorting.Record]:
        for number, (id, label, group, split, _) in enumerate(files.records()):
            if id is None:
                raise (InputError if number else BareLabels)(_NO_IDS)
            key, suffix = join.key_of(id, files.paths)
            yield (
                join.name_in(key, files.paths),
                number,
                key,
                suffix,
                id,
                label,
                str(pseudonyms(group) or ""),
                split,
            )

    return sorting.runs_of(shelf, records())


def _sorted_rows(shelf: Shelf, paths: bool, parts: Iterable[tuple[int, Part]]) -> list[Run]:
    rows = chain.from_iterable(enumerate(part.ids(), start) for start, part in parts)
    keyed = ((row, id, *join.key_of(id, paths)) for row, id in rows)
    return sorting.runs_of(shelf, ((join.name_in(row[2], paths), *row) for row in keyed))


class _Matching(NamedTuple):
    shelf: Shelf
    paths: bool
    root: str
    scope: str | None = None

    def scope_in(self, share: _Share) -> str:
        with temporary_database() as database:
            return self._index(database, share).scope

    def match(self, share: _Share) -> _Matched:
        rows, labels, splits, groups = [], [], [], sorting.Sorter(self.shelf)
        with temporary_database() as database:
            index = self._index(database, share)
            for _, row, id, key, suffix in share.span.records(share.rows):
                _, label, group, split, _ = index.record(id, key, suffix)
                rows.append(row)
                labels.append(label)
                splits.append(names.split_name(split))
                if group:
                    groups.add((_place(row), group))
            unmatched = index.unmatched()
        own = self.shelf.put([np.array(rows, np.int64), *coded(labels), *coded(splits)])
        return _Matched(
            own[0], own[1:3], own[3:], [run._replace(samples=[]) for run in groups.runs()], *unmatched
        )

    def _index(self, database: Any, share: _Share) -> join.LabelIndex:
        def keys() -> Iterator[Any]:
            return (row[3:] for row in share.span.records(share.rows))

        records = (record[1:] for record in share.span.records(share.records))
        return join.LabelIndex(database, records, self.paths, join.Files(self.root, keys, self.scope))
