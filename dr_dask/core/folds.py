"""Which rows are held out together, and which are sampled. Both follow from ids, not from listing order."""

from typing import NamedTuple

import numpy as np

from dr_dask.core.components import components
from dr_dask.errors import InputError

COARSE_SHARE = 0.02
"""A unit above this share of its class's rows in a fold would spoil a plain cut, and is placed with care."""
MOST_PLACED = 20_000
"""Careful placing is a Python loop, so only the coarsest units get it."""


class Folds(NamedTuple):
    fold: np.ndarray
    unit: np.ndarray
    """For each row, the lowest row of the set that must stay together."""


def assign(
    label: np.ndarray,
    id_hash: np.ndarray,
    group: np.ndarray,
    row_hash: np.ndarray | None,
    folds: int,
    seed: int,
) -> Folds:
    """Folds that split no group and no set of identical rows, and are as stratified as that allows.

    All arrays are (rows,). `group` is the lowest row of each row's group.
    """
    unit = units(group, row_hash)
    _refuse_lone_units(label, unit, group)
    key = _shuffled(id_hash, seed, stream=0)
    followers = np.flatnonzero(unit != np.arange(len(unit), dtype=unit.dtype))
    np.minimum.at(key, unit[followers], key[followers])
    size = np.bincount(unit, minlength=len(unit)).astype(unit.dtype)
    fold = np.full(len(unit), -1, np.int16)
    placed = _place(_coarse(label, unit, size, key, folds), label, unit, fold, folds)
    size[fold >= 0] = 0
    _cut(label, key, size, placed, fold)
    fold = fold[unit]
    if fold.min() == fold.max():
        raise InputError("All rows share one fold, which leaves none to train on. Use smaller groups.")
    return Folds(fold, unit)


def sample(label: np.ndarray, id_hash: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` rows in rising order, from each class in proportion to its size."""
    if count >= len(label):
        return np.arange(len(label))
    sizes = np.bincount(label)
    quota, remainder = np.divmod(sizes * count, len(label))
    luck = _shuffled(np.arange(len(sizes)), seed, stream=2)
    quota[np.lexsort((luck, -remainder))[: count - quota.sum()]] += 1
    order = _by_class(label, _shuffled(id_hash, seed, stream=1))
    skipped = np.cumsum(sizes - quota) - (sizes - quota)
    return np.sort(order[np.arange(count) + np.repeat(skipped, quota)])


def _shuffled(hashes: np.ndarray, seed: int, stream: int) -> np.ndarray:
    """SplitMix64's finalizer, salted by the seed."""
    key = hashes.astype(np.uint64)
    key += np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        key ^= key >> np.uint64(shift)
        key *= np.uint64(factor)
    key ^= key >> np.uint64(31)
    return key


def _by_class(label: np.ndarray, key: np.ndarray) -> np.ndarray:
    """The order by class, then key. Overwrites `key`: one sort of one array is what keeps this small."""
    bits = max(1, int(label.max(initial=0)).bit_length())
    key >>= np.uint64(bits)
    key |= label.astype(np.uint64) << np.uint64(64 - bits)
    return np.argsort(key)


def units(group: np.ndarray, row_hash: np.ndarray | None) -> np.ndarray:
    """The lowest row of each row's connected component, where groups and equal hashes connect."""
    unit: np.ndarray = group.astype(np.int32 if len(group) < 2**31 else np.int64)
    if row_hash is None:
        return unit
    order = np.argsort(row_hash)
    ordered = row_hash[order]
    equal = np.flatnonzero(ordered[1:] == ordered[:-1])
    one, other = unit[order[equal]], unit[order[equal + 1]]
    del order, ordered, equal
    return components(len(unit), one, other)[unit]


def _refuse_lone_units(label: np.ndarray, unit: np.ndarray, group: np.ndarray) -> None:
    if not lone_classes(label, unit).all():
        return
    if np.bincount(label).max() == 1:
        cause, remedy = "Every class has a single row", "Check which column or pattern gives the labels"
    elif lone_classes(label, group).all():
        cause = "The grouping puts each class in a single group"
        remedy = "Group by something other than the label, with --group-pattern or --group-column"
    else:
        cause = "Identical rows, which share a fold, put each class in a single group"
        remedy = "Add different rows, or give --no-group-duplicates"
    raise InputError(f"{cause}, so no row has its class to train on and accuracy can only be 0. {remedy}.")


def lone_classes(label: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Whether each class lies in a single unit, and so has nothing to be matched with."""
    some_unit = np.empty(label.max() + 1, unit.dtype)
    some_unit[label] = unit
    return np.bincount(label[some_unit[label] != unit], minlength=len(some_unit)) == 0


def _coarse(label: np.ndarray, unit: np.ndarray, size: np.ndarray, key: np.ndarray, folds: int) -> np.ndarray:
    """The units that weigh most within their classes, heaviest first."""
    rows = np.flatnonzero((size > 1)[unit])
    weight = np.bincount(unit[rows], (folds / np.maximum(np.bincount(label), 1))[label[rows]])
    coarse = np.flatnonzero(weight > COARSE_SHARE)
    return coarse[np.lexsort((key[coarse], -weight[coarse].round(9)))[:MOST_PLACED]]


def _place(
    units: np.ndarray, label: np.ndarray, unit: np.ndarray, fold: np.ndarray, folds: int
) -> np.ndarray:
    """Gives each unit in turn the fold that has least of its classes. Returns rows by (class, fold)."""
    sizes = np.bincount(label)
    placed, totals = np.zeros((len(sizes), folds), np.int64), np.zeros(folds, np.int64)
    rows = np.flatnonzero(np.isin(unit, units))
    pairs, counts = np.unique(unit[rows].astype(np.int64) * len(sizes) + label[rows], return_counts=True)
    owner, classes = np.divmod(pairs, len(sizes))
    spans = map(slice, np.searchsorted(owner, units), np.searchsorted(owner, units, side="right"))
    for first, span in zip(units, spans, strict=True):
        crowding = (counts[span] / sizes[classes[span]] ** 2) @ placed[classes[span]]
        fold[first] = best = np.lexsort((totals, crowding))[0]
        placed[classes[span], best] += counts[span]
        totals[best] += counts[span].sum()
    return placed


def _cut(label: np.ndarray, key: np.ndarray, size: np.ndarray, placed: np.ndarray, fold: np.ndarray) -> None:
    """Cuts each class's units, in order of key, into contiguous parts that level the folds.

    `size` is each unit's rows at its lowest row, and 0 elsewhere.
    """
    quota = _quotas(placed, np.bincount(label, size).astype(np.int64))
    order = _by_class(label, key)
    size = size[order]
    middle = np.cumsum(size, dtype=size.dtype) - (size + 1) // 2
    folds = np.tile(np.arange(placed.shape[1], dtype=np.int16), len(placed))
    fold[order[size > 0]] = np.repeat(folds, quota.ravel())[middle[size > 0]]


def _quotas(placed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pours each class's rows into its emptiest folds. Remainders go round the folds, class after class."""
    folds = placed.shape[1]
    levels = (rows[:, None] + np.cumsum(np.sort(placed), axis=1)) // np.arange(1, folds + 1)
    level = levels.min(axis=1, keepdims=True)
    quota = np.maximum(level - placed, 0)
    remainder = rows - quota.sum(axis=1)
    turn = (np.arange(folds) - (np.cumsum(remainder) - remainder)[:, None]) % folds
    rank = np.argsort(np.argsort(turn + folds * (placed > level)))
    return quota + (rank < remainder[:, None])
