"""Each row's label and group, from a pattern, from label files or from the source itself."""

import re
import sqlite3
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources import hashes, names
from dr_dask.sources.rows import LabelRecord
from dr_dask.store.location import Location

if TYPE_CHECKING:
    from dr_dask.sources.labels.join import Files, LabelIndex

NO_LABEL = -1


@dataclass(frozen=True)
class Labels:
    label: np.ndarray
    """int32 index into `classes`, or NO_LABEL."""
    classes: list[str]
    group: np.ndarray
    """uint64 hash of the group's name, or 0. It may stand for a patient, so it is never stored."""
    unmatched: int = 0
    """Ids in the label files that no row has."""
    splits: "Labels | None" = None
    """Each row's split, such as `train` or `val`, where the source names any."""
    dtype: str = "str"
    """The NumPy type in which a Python caller gave the labels."""

    @classmethod
    def of(cls, rows: Iterable[tuple[str, str]]) -> Self:
        """From the (label, group) of each row."""
        codes = {"": NO_LABEL}
        labels, groups = array("i"), array("Q")
        for label, group in rows:
            labels.append(codes.setdefault(label, len(codes) - 1))
            groups.append(hashes.of_text(group) if group else 0)
        return cls(np.asarray(labels, np.int32), list(codes)[1:], _lean(np.asarray(groups, np.uint64)))

    @classmethod
    def of_array(cls, values: np.ndarray) -> Self:
        if values.dtype == object:
            return cls.of((as_text(value), "") for value in values)
        distinct, inverse = np.unique(values, return_inverse=True)
        few = cls.of((as_text(value), "") for value in distinct)
        return cls(few.label[inverse], few.classes, np.zeros(len(values), np.uint64))

    @classmethod
    def absent(cls, rows: int) -> Self:
        return cls(np.full(rows, NO_LABEL, np.int32), [], np.zeros(rows, np.uint64))

    @classmethod
    def joined(cls, parts: list["Labels"]) -> Self:
        """Parts without groups, one after another."""
        codes: dict[str, int] = {}
        labels = [np.empty(0, np.int32)]
        for part in parts:
            renumbered = [codes.setdefault(name, len(codes)) for name in part.classes]
            labels.append(np.array([*renumbered, NO_LABEL], np.int32)[part.label])
        label = np.concatenate(labels)
        return cls(label, list(codes), np.zeros(len(label), np.uint64))

    def renamed(self, new: dict[str, str]) -> "Labels":
        """Classes that get one name become one."""
        few = Labels.of((name, "") for name in [*map(new.__getitem__, self.classes), ""])
        return Labels(few.label[self.label], few.classes, self.group)

    def texts(self) -> Iterator[str]:
        return map([*self.classes, ""].__getitem__, self.label)

    def take(self, keep: np.ndarray) -> "Labels":
        """The rows of this mask, with the classes that they have, sorted."""
        label = self.label[keep]
        present = sorted(np.unique(label[label != NO_LABEL]).tolist(), key=self.classes.__getitem__)
        codes = np.full(len(self.classes) + 1, NO_LABEL, np.int32)
        codes[present] = np.arange(len(present))
        return replace(
            self,
            label=codes[label],
            classes=[self.classes[code] for code in present],
            group=_lean(self.group[keep]),
            splits=self.splits and self.splits.take(keep),
        )

    def lowest_rows(self) -> np.ndarray:
        """For each row, the first row of its group; the row itself where it has none."""
        lowest = np.arange(len(self.group))
        grouped = np.flatnonzero(self.group)
        _, first, inverse = np.unique(self.group[grouped], return_index=True, return_inverse=True)
        lowest[grouped] = grouped[first[inverse]]
        return lowest

    def key(self) -> list[Any]:
        splits = self.splits and self.splits.key()
        return [hashes.of_arrays(self.label, self.lowest_rows()), self.classes, self.dtype, splits]


def _lean(group: np.ndarray) -> np.ndarray:
    """Zeros that were never written take no memory."""
    return group if group.any() else np.zeros(len(group), np.uint64)


def as_text(value: Any) -> str:
    """A label or a name from an array. Whole numbers lose their '.0', and NaN is no label."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else names.as_id(str(value))


def read_records(job: Job, files: Iterable[str]) -> Iterator[LabelRecord]:
    from dr_dask.sources.labels.files import read_labels

    return chain.from_iterable(read_labels(label_file(file), job) for file in files)


def label_file(path: str) -> Location:
    location = Location.of(path)
    if not location.exists():
        raise InputError(f"The label file {location} does not exist. Check --labels.")
    return location


def label_rows(
    rows: Iterable[tuple[str, str, str]],
    job: Job,
    database: sqlite3.Connection,
    records: Iterable[LabelRecord] | None,
    paths: bool = True,
    files: "Files | None" = None,
) -> Labels:
    """From each row's (id, own label, own group). Patterns and label files take the place of its own."""
    index = None
    if records is not None:
        from dr_dask.sources.labels.join import Files, LabelIndex

        index = LabelIndex(database, _with_ids(records), paths, files or Files())
    labels = Labels.of(_labelled(rows, job, index))
    unmatched, examples = index.unmatched() if index else (0, "")
    if unmatched:
        what = "image" if paths else "row"
        log.warning("labels: %s labels have no %s, such as %s", f"{unmatched:,}", what, printable(examples))
    require_groups(labels, job)
    return Labels(labels.label, labels.classes, labels.group, unmatched)


def require_groups(labels: Labels, job: Job) -> None:
    if (job.group_pattern or job.group_column) and not labels.group.any():
        given = (
            "--group-pattern matches no id" if job.group_pattern else "--group-column gives no row a group"
        )
        raise InputError(f"{given}, so the folds would not be grouped. Correct it or leave it out.")


def _with_ids(records: Iterable[LabelRecord]) -> Iterator[LabelRecord]:
    for record in records:
        if record.id is None:
            raise InputError(
                "The label file has labels but no ids, and only a bare array is labelled by position."
                " Put each row's name or id beside its label."
            )
        yield record


def _labelled(
    rows: Iterable[tuple[str, str, str]], job: Job, index: "LabelIndex | None"
) -> Iterator[tuple[str, str]]:
    ungrouped, example = 0, ""
    for id, label, group in rows:
        if index:
            label, listed_group = index.find(id)
            group = listed_group or group
        if job.label_pattern:
            label = _first_group(job.label_pattern, id)
        if job.group_pattern:
            group = _first_group(job.group_pattern, id)
        if label and not group and (job.group_pattern or job.group_column):
            ungrouped, example = ungrouped + 1, example or id
        yield label, group
    if ungrouped:
        log.warning("groups: %s rows are in no group, such as '%s'", f"{ungrouped:,}", printable(example))


def _first_group(pattern: str, id: str) -> str:
    match = re.search(pattern, id)
    return unicodedata.normalize("NFC", (match and match[1]) or "")  # macOS decomposes accents


def rows_to_keep(labels: Labels, ids: Iterable[str], job: Job, needed: bool, what: str) -> np.ndarray:
    """A mask of the rows that go on, after the checks that labels must pass."""
    labelled = labels.label != NO_LABEL
    expected = needed or job.labels or job.label_pattern
    if expected and not labelled.all() and (job.unlabeled == "error" or not labelled.any()):
        examples = names.examples(compress(ids, ~labelled))
        count = f"{np.count_nonzero(~labelled):,} of {len(labelled):,} {what}"
        raise InputError(f"{count} have no label, such as {examples}. {_remedy(job, labelled, what)}")
    if needed:
        require_classes(labels.classes, what)
    return labelled if job.unlabeled == "skip" and labelled.any() else np.ones(len(labelled), bool)


def _remedy(job: Job, labelled: np.ndarray, what: str) -> str:
    if labelled.any():
        return "Label them, or leave them out with --unlabeled skip."
    if job.labels or job.label_pattern:
        return "Check --labels and --id-column against these ids." if job.labels else "Check --label-pattern."
    folders = "Put each class in a folder of its own, or give" if what == "images" else "Give"
    return f"{folders} --labels FILE or --label-pattern REGEX."


def require_classes(classes: list[str], what: str) -> None:
    if len(classes) < 2:
        remedy = (
            "Give the folder above the class folders, or"
            if what == "images"
            else "Check --label-column, or give"
        )
        raise InputError(
            f"All {what} are in a single class, {names.examples(classes)}, and accuracy needs at least two."
            f" {remedy} --labels or --label-pattern."
        )
