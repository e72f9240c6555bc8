"""Rows that are identical, found by their hashes."""

from typing import NamedTuple

import numpy as np


class Duplicates(NamedTuple):
    """Every row that equals another: set by set, those with conflicting labels first.

    `first` is the lowest row of the set, and `twin` another row of it, of another label where there is one.
    """

    row: np.ndarray
    first: np.ndarray
    twin: np.ndarray
    conflicting: np.ndarray

    @classmethod
    def none(cls) -> "Duplicates":
        return duplicates(np.empty(0, np.uint64), np.empty(0, np.int32))

    def firsts_of(self, rows: np.ndarray) -> np.ndarray:
        """The lowest row that is identical to each of these, which may be itself."""
        order = np.argsort(self.row)
        firsts, found = rows.copy(), np.isin(rows, self.row)
        firsts[found] = self.first[order[self.row.searchsorted(rows[found], sorter=order)]]
        return firsts

    @property
    def sets(self) -> int:
        return int(np.count_nonzero(self.row == self.first))


def duplicates(row_hash: np.ndarray, label: np.ndarray) -> Duplicates:
    """row_hash (n,) and label (n,). A negative label is none, and conflicts with nothing."""
    row = repeated(row_hash)
    _, start, of_set = np.unique(row_hash[row], return_index=True, return_inverse=True)
    first = row[start][of_set]
    highest = np.full(len(start), -1, label.dtype)
    np.maximum.at(highest, of_set, label[row])
    known = np.where(label[row] < 0, highest[of_set], label[row])
    dissents = known != known[start][of_set]
    conflicting = (np.bincount(of_set, dissents) > 0)[of_set]
    other = np.zeros(len(start), np.int64)
    np.maximum.at(other, of_set, np.where(dissents == conflicting, row, 0))
    twin = np.where(np.where(conflicting, dissents, row != first), first, other[of_set])
    order = np.lexsort((first, ~conflicting))
    return Duplicates(row[order], first[order], twin[order], conflicting[order])


def repeated(values: np.ndarray) -> np.ndarray:
    """The places of the values that occur more than once."""
    ordered = np.sort(values)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return np.empty(0, np.int64)
    return np.flatnonzero(twice.take(np.searchsorted(twice, values), mode="clip") == values)
