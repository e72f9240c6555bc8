"""Pairing the rows of two versions of a collection, by what they have in common."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

MARKS = np.dtype([("row", "i8"), ("id", "u8"), ("name", "u8"), ("content", "u8"), ("label", "i4")])
"""What a row is known by. `id`, `name` (its last part) and `content` are hashes."""
FATES = np.dtype([("row", "i8"), ("partner", "i8"), ("before", "i4"), ("change", "i1")])
"""What became of a row. `partner` is its old row, and `before` that row's label; else both are -1."""

Key = tuple[str, ...]
Round = tuple[Key, ...]
"""Keys to pair by, in turn. All begin with one field, so rows can be dealt out by that field."""

_UNCHANGED: Key = ("id", "content", "label")
BY_ID: tuple[Round, ...] = ((_UNCHANGED, ("id", "content"), ("id",)),)
BY_PATH: tuple[Round, ...] = (*BY_ID, (("content", "name"), ("content",)))
"""A file may have moved."""
BY_CONTENT: tuple[Round, ...] = (
    (_UNCHANGED,),
    (("content", "label"), ("content", "id"), ("content",)),
    (("id",),),
)
"""Where ids only count the rows, a deletion gives every later row another."""


class Change(IntEnum):
    ADDED = 0
    REMOVED = 1
    REPLACED = 2
    RELABELLED = 3
    NONE = 4
    RENAMED = 5


LISTED = ("added", "removed", "replaced", "relabelled")
"""The names of the first four."""


def paired(marks: np.ndarray, first_old: int, keys: Sequence[Key]) -> tuple[np.ndarray, ...]:
    """MARKS in any order, the new rows numbered before the old -> each pair's old and new one, and the rest.

    Among rows with equal keys, the first old one goes with the first new one, and so on.
    """
    order = np.argsort(marks["row"], kind="stable")
    new, old = np.split(order, [np.count_nonzero(marks["row"] < first_old)])
    pairs = []
    for key in keys:
        hashed = _hashed(marks, key)
        before, after = _in_turn(hashed[old], hashed[new])
        pairs.append((old[before], new[after]))
        old, new = np.delete(old, before), np.delete(new, after)
    return tuple(marks[np.concatenate(places)] for places in (*zip(*pairs, strict=True), (new, old)))


def fates(old: np.ndarray, new: np.ndarray, ids_are_names: bool) -> np.ndarray:
    """Of the new row in each pair."""
    differs = {name: old[name] != new[name] for name in ("content", "label", "id")}
    found = np.empty(len(new), FATES)
    found["row"], found["partner"], found["before"] = new["row"], old["row"], old["label"]
    found["change"] = np.select(
        [differs["content"], differs["label"], differs["id"] & ids_are_names],
        [Change.REPLACED, Change.RELABELLED, Change.RENAMED],
        Change.NONE,
    )
    return found


def unpaired(rows: np.ndarray, first_old: int) -> np.ndarray:
    """The FATES of rows without a partner."""
    found = np.full(len(rows), np.array((0, -1, -1, 0), FATES))
    found["row"], found["change"] = rows, np.where(rows < first_old, Change.ADDED, Change.REMOVED)
    return found


def _hashed(marks: np.ndarray, key: Key) -> np.ndarray:
    mixed = np.zeros(len(marks), np.uint64)
    for name in key:
        mixed = (mixed ^ (mixed >> np.uint64(29)) ^ marks[name].astype(np.uint64)) * np.uint64(
            0x9E3779B97F4A7C15
        )
    return mixed


def _in_turn(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    old_order, new_order = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    old, new = old[old_order], new[new_order]
    place = old.searchsorted(new) + np.arange(len(new)) - new.searchsorted(new)
    has_partner = place < old.searchsorted(new, side="right")
    return old_order[place[has_partner]], new_order[has_partner]
