"""Which rows are held out together, and which are sampled. Both follow from ids, not from listing order.

A unit is a set of rows that must stay together, and is named by its lowest row. Each class's units are put in
a shuffled order, which is cut where quotas say. Nothing here needs more than a block of the rows at once.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dr_dask.core.components import components
from dr_dask.errors import InputError

COARSE_SHARE = 0.02
"""A unit above this share of its class's rows in a fold would spoil a plain cut, and is placed with care."""
MOST_PLACED = 20_000
"""Careful placing is a Python loop, so only the coarsest units get it."""
FOLDS, SAMPLE, LUCK = range(3)
"""Streams of `shuffled`."""


class Census(NamedTuple):
    """Of the classes that some rows have, rising: how many rows, and their lowest and highest unit."""

    label: np.ndarray
    rows: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def of(cls, label: np.ndarray, unit: np.ndarray) -> "Census":
        return cls(label, np.ones(len(label), np.int64), unit, unit).merged()

    def merged(self, *others: "Census") -> "Census":
        label, *columns = map(np.concatenate, zip(self, *others, strict=True))
        totals = np.repeat([[0], [np.iinfo(np.int64).max], [-1]], label.max() + 1, axis=1)
        for total, column, join in zip(totals, columns, (np.add, np.minimum, np.maximum), strict=True):
            join.at(total, label, column)
        present = np.flatnonzero(totals[0])
        return Census(present, *totals[:, present])

    @property
    def sizes(self) -> np.ndarray:
        """By class, up to the last that has rows."""
        return np.bincount(self.label, self.rows).astype(np.int64)

    @property
    def lone(self) -> np.ndarray:
        """Whether each class lies in a single unit, and so has nothing to be matched with."""
        return np.bincount(self.label, self.lowest != self.highest) == 0


def refuse_lone_units(of_units: Census, of_groups: Census) -> None:
    if not of_units.lone.all():
        return
    if of_units.rows.max() == 1:
        cause, remedy = "Every class has a single row", "Check which column or pattern gives the labels"
    elif of_groups.lone.all():
        cause = "The grouping puts each class in a single group"
        remedy = "Group by something other than the label, with --group-pattern or --group-column"
    else:
        cause = "Identical rows, which share a fold, put each class in a single group"
        remedy = "Add different rows, or give --no-group-duplicates"
    raise InputError(f"{cause}, so no row has its class to train on and accuracy can only be 0. {remedy}.")


def joined_groups(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """links (2, n) of groups -> the groups, rising, that they connect to a lower one, and the lowest."""
    groups, places = np.unique(links, return_inverse=True)
    units = groups[components(len(groups), *places.reshape(links.shape))]
    return groups[units != groups], units[units != groups]


def units_of(group: np.ndarray, groups: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each row's unit, from its group and from `joined_groups`, which has at least one."""
    at = np.minimum(groups.searchsorted(group), len(groups) - 1)
    return np.where(groups[at] == group, units[at], group)


def shuffled(hashes: np.ndarray, seed: int, stream: int) -> np.ndarray:
    """SplitMix64's finalizer, salted by the seed."""
    key = hashes.astype(np.uint64)
    key += np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        key ^= key >> np.uint64(shift)
        key *= np.uint64(factor)
    key ^= key >> np.uint64(31)
    return key


def order_keys(label: np.ndarray, key: np.ndarray, classes: int) -> np.ndarray:
    """One number that sorts by class, and then by key."""
    bits = max(1, (classes - 1).bit_length())
    return key >> np.uint64(bits) | label.astype(np.uint64) << np.uint64(64 - bits)


def likely_places(label: np.ndarray, key: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """About where each row comes in that order, since keys are spread evenly. It never falls along it."""
    within = (key >> np.uint64(32)) * 2.0**-32 * sizes[label]
    return (np.cumsum(sizes) - sizes)[label] + within.astype(np.int64)


def cut(size: np.ndarray, before: int, quotas: np.ndarray) -> np.ndarray:
    """The column of quotas (class, part) in which each unit's middle lies.

    `size` is of consecutive units in the order, which follow `before` rows.
    """
    middle = before + np.cumsum(size, dtype=np.int64) - (size + 1) // 2
    return (np.cumsum(quotas).searchsorted(middle, side="right") % quotas.shape[1]).astype(np.int16)


def sample_quotas(sizes: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(class, 2): the rows that a sample of `count` takes, in proportion to the class, and that it leaves."""
    quota, remainder = np.divmod(sizes * count, sizes.sum())
    luck = shuffled(np.arange(len(sizes)), seed, LUCK)
    quota[np.lexsort((luck, -remainder))[: count - quota.sum()]] += 1
    return np.stack([quota, sizes - quota], axis=1)


def coarsest(key: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The places of the units that weigh most within their classes, heaviest first."""
    coarse = np.flatnonzero(weight > COARSE_SHARE)
    return coarse[np.lexsort((key[coarse], -weight[coarse].round(9)))[:MOST_PLACED]]


def place(
    units: Iterable[tuple[np.ndarray, np.ndarray]], sizes: np.ndarray, folds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each unit in turn the fold that has least of its classes. A unit is its classes and their rows.

    Returns each unit's fold, and the rows by (class, fold).
    """
    placed, totals, fold = np.zeros((len(sizes), folds), np.int64), np.zeros(folds, np.int64), []
    for classes, counts in units:
        crowding = (counts / sizes[classes] ** 2) @ placed[classes]
        fold.append(best := np.lexsort((totals, crowding))[0])
        placed[classes, best] += counts
        totals[best] += counts.sum()
    return np.array(fold, np.int16), placed


def fold_quotas(placed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pours each class's rows into its emptiest folds. Remainders go round the folds, class after class."""
    folds = placed.shape[1]
    levels = (rows[:, None] + np.cumsum(np.sort(placed), axis=1)) // np.arange(1, folds + 1)
    level = levels.min(axis=1, keepdims=True)
    quota = np.maximum(level - placed, 0)
    remainder = rows - quota.sum(axis=1)
    turn = (np.arange(folds) - (np.cumsum(remainder) - remainder)[:, None]) % folds
    rank = np.argsort(np.argsort(turn + folds * (placed > level)))
    return quota + (rank < remainder[:, None])
