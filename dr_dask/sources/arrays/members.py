"""Which of a file's arrays are the rows, and which describe them."""

import math
import posixpath
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TypeVar

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import names
from dr_dask.sources.arrays import formats
from dr_dask.sources.arrays.items import Shard
from dr_dask.sources.arrays.lazy import LazyArray
from dr_dask.sources.arrays.raw import RawArray
from dr_dask.sources.labels.assign import is_given
from dr_dask.store.location import Location

LISTED = 12
SAMPLE = 10_000
"""Values that show whether an array repeats itself."""
_GLUED = re.compile(rf"(?<=[a-z])(?=[A-Z])|(?<=^[xyXY])(?=(?:{names.SPLIT_WORD})$)")  # trainX, xtrain
_LABEL = re.compile(r"(.+ )?(labels?|targets?|y|class(es)?|category|categories)( ids?| idx)?")
_ID = re.compile(r"(.+ )?(ids?|(file ?)?(names?|paths?)|files?|keys?|urls?)")
_NO_LABEL = re.compile(r"(.+ )?(splits?|folds?|groups?|patients?|subjects?|index|indices|width|height)")


@dataclass(eq=False)
class NamedArray:
    name: str
    array: LazyArray

    def __post_init__(self) -> None:
        """`train_images` has the split `train` and the role `images`."""
        words = re.findall(r"[^\W_]+", _GLUED.sub(" ", self.name).lower())
        splits = [word for word in words if re.fullmatch(names.SPLIT_WORD, word)]
        self.split = names.split_name(splits[0]) if splits else ""
        self.role = " ".join(word for word in words if word not in splits[:1])
        self.is_label = bool(_LABEL.fullmatch(self.role))
        self.is_column = bool(self.array.shape) and math.prod(self.array.shape[1:]) == 1

    def fits(self, rows: "NamedArray") -> bool:
        return self.array.shape[:1] == rows.array.shape[:1]

    def is_called(self, name: str) -> bool:
        return name.strip("/") == self.name or (
            self.role == NamedArray(name, self.array).role and not names.split_in(name)
        )

    @cached_property
    def sample(self) -> list[str]:
        """Nothing where the values are fractions or pickles, which are neither ids nor unnamed labels."""
        pickled = isinstance(self.array, RawArray) and self.array.dtype.hasobject
        usable = self.is_column and not pickled and self.array.dtype.kind in "biuSUTO"
        return list(islice(self.array.texts(), SAMPLE)) if usable else []

    def __str__(self) -> str:
        return f"'{self.name}' " + (
            f"({names.examples(self.sample)})" if self.sample else str(self.array.shape)
        )


Part = TypeVar("Part", NamedArray, Shard)


def shards_in(file: Location, job: Job, own_labels: bool = True) -> list[Shard]:
    """One for each split, the training rows first. Without `own_labels`, the file's are not looked for."""
    stamp, found = formats.stamp_of(file), _named_arrays(file)
    shards, parts = [], _rows(file, found, job.key)
    for rows in parts:
        others = [other for other in found if other.split == rows.split and other is not rows]
        if not others and len(parts) == 1:
            others = [one for one in found if not one.split and one is not rows and one.fits(rows)]
        nearby = [other for other in others if posixpath.dirname(other.name) == posixpath.dirname(rows.name)]
        columns = _columns(file, rows, nearby or others, job, own_labels) if rows.name else {}
        name = f"{rows.name} in {file}" if rows.name else str(file)
        shards.append(Shard(rows.array, name, f"{stamp} {rows.name}", columns, rows.split))
    return shards


def labels_in(file: Location, job: Job) -> list[LazyArray]:
    """The arrays of a file of labels, the training rows' first."""
    found = _named_arrays(file)
    if len(found) > 1:
        named = [one for one in found if one.role == "labels"] or [one for one in found if one.is_label]
        found = (
            _called(file, found, job.label_column, "--label-column") if job.label_column else named or found
        )
    return [one.array for one in _one_role(file, found, "labels", "--label-column")]


def training_first(parts: list[Part]) -> list[Part]:
    if len(parts) == 1:
        return parts
    from dr_dask.sources.tables.content import split_rank

    return sorted(parts, key=lambda part: split_rank(part.split))


def _named_arrays(file: Location) -> list[NamedArray]:
    return [NamedArray(name, array) for name, array in sorted(formats.arrays_in(file).items())]


def _rows(file: Location, found: list[NamedArray], key: str | None) -> list[NamedArray]:
    if key:
        return _one_role(file, _called(file, found, key, "--key"), "rows", "--key")
    usable = [one for one in found if len(one.array.shape) > 1 and not one.is_label]
    known = [one for one in usable if one.role in ("images", "features", "embeddings")]
    numeric = [one for one in usable if one.array.dtype.kind in "biuf"]
    wide = [one for one in numeric if not one.is_column]
    return _one_role(file, known or wide or numeric or usable or found, "rows", "--key")


def _called(file: Location, found: list[NamedArray], name: str, flag: str) -> list[NamedArray]:
    called = [one for one in found if one.name == name] or [one for one in found if one.is_called(name)]
    if not called:
        held = _listed(found) if found and found[0].name else "nothing else that has a name"
        raise InputError(
            f"{flag} '{name}' names no array in {file}, which holds {held}. Correct it or leave it out."
        )
    return called


def _one_role(file: Location, found: list[NamedArray], what: str, flag: str) -> list[NamedArray]:
    """One array, or the splits of one."""
    if not found:
        raise InputError(f"{file} holds no array. Save the {what} in it.")
    splits = {one.split for one in found} - {""}
    if len(found) == 1 or (len({one.role for one in found}) == 1 and len(splits) == len(found)):
        return training_first(found)
    roles = Counter(one.role.replace(" ", "_") for one in found if one.split and one.role)
    shared = [role for role, count in roles.items() if count > 1]
    every = f", or all its splits with {flag} {shared[0]}" if shared else ""
    samples = " If each is one sample, stack them into one array." if len(found) > LISTED else ""
    raise InputError(
        f"Several arrays in {file} could be the {what}: {_listed(found)}. "
        f"Name one with {flag}{every}.{samples}"
    )


def _listed(found: list[NamedArray]) -> str:
    return ", ".join(map(str, found[:LISTED]))


def _columns(
    file: Location, rows: NamedArray, others: list[NamedArray], job: Job, own_labels: bool
) -> dict[str, LazyArray]:
    fitting = [other for other in others if other.fits(rows)]
    texts = [other for other in fitting if other.array.dtype.kind in "SUTO" and other.sample]
    chosen = {"id": _ids(others, fitting), "split": [other for other in texts if other.role == "split"]}
    for role, name in (("id", job.id_column), ("group", job.group_column), ("label", job.label_column)):
        # The option may be about the file of --labels, and a test split may have no labels.
        optional = job.labels or (role == "label" and rows.split not in ("", "train"))
        if name and not is_given(name):
            chosen[role] = []
        elif name and (not optional or any(other.is_called(name) for other in others)):
            chosen[role] = _called(file, others, name, f"--{role}-column")
    if own_labels and not job.label_column:
        taken = [one for some in chosen.values() for one in some]
        chosen["label"] = _labels(others, [other for other in fitting if other not in taken])
    found = {
        role: _one_role(file, some, f"{role}s", f"--{role}-column") for role, some in chosen.items() if some
    }
    return {role: some[0].array for role, some in found.items()}


def _ids(others: list[NamedArray], fitting: list[NamedArray]) -> list[NamedArray]:
    """`names`; or the one array that is called like ids and does not repeat itself."""
    if called := [other for other in others if other.role == "names"]:
        return called
    alike = [other for other in fitting if _ID.fullmatch(other.role) and not other.is_label and other.sample]
    distinct = [other for other in alike if len(set(other.sample)) == len(other.sample)]
    return distinct if len(distinct) == 1 else []


def _labels(others: list[NamedArray], fitting: list[NamedArray]) -> list[NamedArray]:
    """`labels`; or those called like labels; or whatever has few enough values to be classes."""
    called = [other for other in others if other.role == "labels"] or [one for one in fitting if one.is_label]
    # One of another length is refused later: the rows may lie along another axis.
    called = called or [other for other in others if other.role == "label"]
    unnamed = (
        other for other in fitting if not _ID.fullmatch(other.role) and not _NO_LABEL.fullmatch(other.role)
    )
    return called or [other for other in unnamed if 0 < 2 * len(set(other.sample)) <= len(other.sample)]
