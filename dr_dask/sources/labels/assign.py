"""Each row's label and group, and the checks that they must pass."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import log
from dr_dask.sources import hashes, names
from dr_dask.sources.ids import Ids
from dr_dask.sources.shelf import Shelved

NO_LABEL = -1
AT_ONCE = 2**19
"""Labels that are worked on together. NumPy would make eight bytes of each."""


@dataclass(frozen=True)
class Labels:
    label: np.ndarray
    """Index into `classes`, or NO_LABEL. Its type may be as small as int8."""
    classes: list[str]
    group: list[Shelved] | None = None
    """Unless no row has one: for each part of the source's ids, the pseudonyms of its rows' groups."""
    unmatched: int = 0
    """Ids in the label files that no row has."""
    splits: "Labels | None" = None
    """Each row's split, such as `train` or `val`, where the source names any."""
    dtype: str = "str"
    """The NumPy type in which a Python caller gave the labels."""
    spare: np.ndarray | None = None
    """The rows that a labelled study leaves out, where these are not `in_unlabelled_splits`."""

    @classmethod
    def of(cls, labels: Iterable[str]) -> Self:
        classes, codes = coded(labels)
        return cls(codes, classes)

    @classmethod
    def of_array(cls, values: np.ndarray) -> Self:
        if values.dtype == object:
            return cls.of(map(as_text, values))
        distinct, inverse = _distinct(values)
        few = cls.of(map(as_text, distinct))
        return cls(few.label[inverse], few.classes)

    @classmethod
    def absent(cls, rows: int) -> Self:
        return cls(np.full(rows, NO_LABEL, np.int8), [])

    @classmethod
    def joined(cls, parts: Iterable["Labels"], rows: int) -> Self:
        """Parts without groups, one after another, which have so many rows in all."""
        codes: dict[str, int] = {}
        label, start = np.empty(rows, np.int8), 0
        for part in parts:
            renumbered = _small([*(codes.setdefault(name, len(codes)) for name in part.classes), NO_LABEL])
            if renumbered.itemsize > label.itemsize:
                label, narrow = np.empty(rows, renumbered.dtype), label
                label[:start] = narrow[:start]
                del narrow
            label[start : start + len(part.label)] = renumbered[part.label]
            start += len(part.label)
        return cls(label, list(codes))

    @classmethod
    def shelved(cls, parts: Iterable[Sequence[Shelved]], rows: int) -> Self:
        """The same for parts as `coded` gives them."""
        return cls.joined((Labels(codes.load(), classes.load()) for classes, codes in parts), rows)

    def sizes(self) -> np.ndarray:
        """The rows of each class."""
        sizes = np.zeros(len(self.classes) + 1, np.int64)
        for start in range(0, len(self.label), AT_ONCE):
            sizes += np.bincount(self.label[start : start + AT_ONCE] + 1, minlength=len(sizes))
        return sizes[1:]

    def renamed(self, new: dict[str, str]) -> "Labels":
        """Classes that get one name become one."""
        few = Labels.of([*map(new.__getitem__, self.classes), ""])
        return Labels(few.label[self.label], few.classes, self.group)

    def texts(self) -> Iterator[str]:
        return map([*self.classes, ""].__getitem__, self.label)

    def take(self, keep: np.ndarray) -> "Labels":
        """The rows of this mask, with the classes that they have, sorted. `group` stays that of all rows."""
        is_all = keep.dtype == bool and keep.all()
        own = self if is_all else replace(self, label=self.label[keep])
        present = sorted(np.flatnonzero(own.sizes()).tolist(), key=self.classes.__getitem__)
        codes = np.full(len(self.classes) + 1, NO_LABEL, np.int32)
        codes[present] = np.arange(len(present))
        return replace(
            self,
            label=_small(codes)[own.label],
            classes=[self.classes[code] for code in present],
            splits=self.splits and self.splits.take(keep),
            spare=None,
        )

    def in_unlabelled_splits(self) -> np.ndarray:
        """A mask of the rows whose split has no label at all."""
        if not self.splits:
            return np.zeros(len(self.label), bool)
        labelled = replace(self.splits, label=self.splits.label[self.label != NO_LABEL])
        return np.append(labelled.sizes() == 0, False)[self.splits.label]

    def key(self) -> list[Any]:
        splits = self.splits and self.splits.key()
        return [hashes.of_arrays(self.label), self.classes, self.dtype, splits]


def coded(texts: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """The distinct ones, and each one's number among them. An empty one is NO_LABEL."""
    codes = {"": NO_LABEL}
    numbers = np.fromiter((codes.setdefault(text, len(codes) - 1) for text in texts), np.int32)
    return list(codes)[1:], _small(numbers)


def grouped(parts: Iterable[Shelved]) -> list[Shelved] | None:
    """As `Labels.group`. Each part is what `sparing` gave."""
    parts = list(parts)
    return parts if any(part.size for part in parts) else None


def sparing(groups: Iterable[int]) -> np.ndarray:
    """A part's pseudonyms. It is empty where all are 0."""
    own = np.fromiter(groups, np.uint64)
    return own if own.any() else own[:0]


def groups_in(part: Shelved | None, rows: int) -> np.ndarray:
    return part.load() if part and part.size else np.zeros(rows, np.uint64)


def _small(codes: Any) -> np.ndarray:
    """In the smallest type that also holds one more than each."""
    return np.asarray(codes, np.min_scalar_type(-2 - int(np.max(codes, initial=0))))


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique gives them, with the inverse. Small whole numbers need no sorting."""
    if values.dtype.kind not in "iu" or not len(values) or values.min() < 0 or values.max() > AT_ONCE:
        return np.unique(values, return_inverse=True)
    is_there = np.bincount(values := values.astype(np.intp)) > 0
    return np.flatnonzero(is_there), (np.cumsum(is_there) - 1)[values]


def as_text(value: Any) -> str:
    """A label or a name from an array. Whole numbers lose their '.0', and NaN is no label."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else names.as_id(str(value))


def is_given(column: str | None) -> bool:
    return (column or "none").lower() != "none"


def require_groups(labels: Labels, job: Job) -> None:
    if (job.group_pattern or is_given(job.group_column)) and not labels.group:
        given = (
            "--group-pattern matches no id" if job.group_pattern else "--group-column gives no row a group"
        )
        raise InputError(f"{given}, so the folds would not be grouped. Correct it or leave it out.")


def first_group(pattern: str, id: str) -> str:
    match = re.search(pattern, id)
    return unicodedata.normalize("NFC", (match and match[1]) or "")  # macOS decomposes accents


def rows_to_keep(labels: Labels, ids: Ids, job: Job, needed: bool, what: str) -> np.ndarray:
    """A mask of the rows that go on, after the checks that labels must pass."""
    labelled = labels.label != NO_LABEL
    expected = (needed and labelled.any()) or job.labels or job.label_pattern
    spare = labels.in_unlabelled_splits() if labels.spare is None else labels.spare
    keep = np.ones(len(labelled), bool)
    if expected and labelled.any() and labels.splits and spare.any():
        keep, splits = ~spare, names.examples(labels.splits.take(spare).classes)
        log.warning("labels: the %s %s of %s have none, and are left out", f"{spare.sum():,}", what, splits)
    is_refused = expected and (job.unlabeled == "error" or not labelled.any())
    if is_refused and (missing := keep > labelled).any():
        examples = names.examples(ids.some(missing))
        count = f"{np.count_nonzero(missing):,} of {len(labelled):,} {what}"
        raise InputError(f"{count} have no label, such as {examples}. {_remedy(job, labelled)}")
    if needed:
        require_classes(labels.classes, what)
    return labelled if job.unlabeled == "skip" and labelled.any() else keep


def _remedy(job: Job, labelled: np.ndarray) -> str:
    if labelled.any():
        return "Label them, or leave them out with --unlabeled skip."
    return "Check --labels and --id-column against these ids." if job.labels else "Check --label-pattern."


def require_classes(classes: list[str], what: str) -> None:
    if len(classes) == 1:
        remedy = (
            "Give the folder above the class folders, or"
            if what == "images"
            else "Check --label-column, or give"
        )
        raise InputError(
            f"All {what} are in a single class, {names.examples(classes)}, and accuracy needs at least two."
            f" {remedy} --labels or --label-pattern. --label-column none goes on without labels."
        )
