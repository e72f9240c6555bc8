"""Impostors: row numbers as a feature, a measurement as the label, totals as a row."""

from collections import Counter

import numpy as np

from dr_dask.sources.tables import names
from dr_dask.sources.tables.numbers import is_number

FEW_SUSPECTS = 3
"""More columns than this that all count or rise are the data's nature, as in a table of ranks."""


class RowNumbers:
    """Watches columns go by, in constant memory, for those that number the rows."""

    def __init__(self, columns: int) -> None:
        self.rows = 0
        self.watched = np.arange(columns)
        """The columns that have held only whole numbers."""
        self.last = np.zeros((0, columns))
        self.low, self.high = np.full(columns, np.inf), np.full(columns, -np.inf)
        self.steps = np.zeros((4, columns), np.int64)
        """How many steps were +1, -1, upward and downward."""
        self.checksum = np.zeros(columns, np.uint64)

    def see(self, values: np.ndarray) -> None:
        """values (rows, columns)."""
        part = values[:, self.watched]
        whole = ((part == np.floor(part)) & (np.abs(part) < 2**53)).all(axis=0)
        at = self.watched = self.watched[whole]
        part = part[:, whole]
        if len(part):
            steps = np.diff(np.vstack([self.last[:, at], part]), axis=0)
            self.steps[:, at] += [
                kind.sum(axis=0) for kind in (steps == 1, steps == -1, steps > 0, steps < 0)
            ]
            self.low[at] = np.minimum(self.low[at], part.min(axis=0))
            self.high[at] = np.maximum(self.high[at], part.max(axis=0))
            self.checksum[at] += _scrambled(part).sum(axis=0)
            self.last, self.rows = values[-1:].copy(), self.rows + len(part)

    def counting(self) -> list[int]:
        """Columns that count in ones, with few gaps or fresh starts."""
        ones = self.steps[:2, self.watched].max(axis=0)
        if self.rows < 10:
            return self._few((ones == self.rows - 1) & (self.watched == 0) & (self.rows > 3))
        return self._few(ones >= 0.8 * (self.rows - 1))

    def shuffled(self) -> list[int]:
        """Columns that hold each number of a range once. Only a whole table can show this."""
        fits = (self.high - self.low + 1 == self.rows)[self.watched] & (self.rows >= 10)
        for place in np.flatnonzero(fits):
            column = self.watched[place]
            fits[place] = self.checksum[column] == _checksum_of_range(int(self.low[column]), self.rows)
        return self._few(fits)

    def rising(self) -> list[int]:
        """Columns that only rise or only fall, with gaps: ids, or a measurement that sorts the table."""
        return self._few((self.steps[2:, self.watched].max(axis=0) == self.rows - 1) & (self.rows >= 20))

    def _few(self, chosen: np.ndarray) -> list[int]:
        found = self.watched[chosen].tolist()
        return found if len(found) <= FEW_SUSPECTS and len(found) < len(self.low) else []


def _scrambled(whole: np.ndarray) -> np.ndarray:
    """A hash of each number. Their sum tells one set of numbers from another, whatever the order."""
    bits = whole.astype(np.int64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


def _checksum_of_range(first: int, count: int, step: int = 2**16) -> np.uint64:
    starts = range(first, first + count, step)
    return np.array([_scrambled(np.arange(at, min(at + step, first + count))).sum() for at in starts]).sum()


class Labels:
    """Counts a column's values, up to a limit, to tell classes from measurements."""

    LIMIT = 100_000

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def see(self, cells: list[str]) -> "Labels":
        if len(self.counts) < self.LIMIT:
            self.counts.update(filter(None, cells))
        return self

    def are_numbers(self) -> bool:
        return 2 * sum(map(is_number, self.counts)) > len(self.counts)

    def are_classes(self) -> bool:
        """Classes repeat. Measurements have fractions, or a long tail of values that occur once."""
        distinct, once = len(self.counts), sum(count == 1 for count in self.counts.values())
        if not self.are_numbers():
            return once < 10 or once < 0.9 * self.counts.total()
        if any(map(_has_fraction, self.counts)):
            return False
        return once <= 3 or (4 * once <= distinct or distinct <= 10) and 2 * distinct <= self.counts.total()


class Totals:
    """Watches for a last row of totals: its id says so, or its label does and no other row has that label."""

    def __init__(self) -> None:
        self.found = ""
        self.classes: set[str] = set()
        """Labels such as `average` that rows before the last one have."""
        self.last = ""

    def see(self, place: str, ids: list[str], labels: list[str]) -> None:
        """`place` names the last of these rows."""
        self.classes.update(filter(names.means_total, {self.last, *labels[:-1]}))
        self.last = labels[-1]
        words = [ids[-1], *({self.last} - self.classes)]
        self.found = next((f"{place}, {word!r}," for word in words if names.means_total(word)), "")


def _has_fraction(cell: str) -> bool:
    try:
        return float(cell.replace(",", ".")) % 1 > 0
    except ValueError:
        return False
