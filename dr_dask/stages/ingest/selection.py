"""The rows of a source that are stored, described a range at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

T = TypeVar("T")

STEP = 2**16


@dataclass(frozen=True)
class Picked:
    """Some rows from `start` to `stop`. It is small enough to go with a task."""

    start: int
    stop: int
    bits: bytes | None
    """One for each row, unless all are picked."""

    def rows(self) -> np.ndarray:
        rows = np.arange(self.start, self.stop)
        if self.bits is None:
            return rows
        return rows[np.unpackbits(np.frombuffer(self.bits, np.uint8), count=len(rows)).view(bool)]


class _Mask:
    def __init__(self, keep: np.ndarray) -> None:
        self._keep = keep
        self._before = np.cumsum(
            [0, *(np.count_nonzero(keep[at : at + STEP]) for at in range(0, len(keep), STEP))]
        )
        self.rows = int(self._before[-1])

    def in_parts(self, starts: np.ndarray, stored: slice) -> Iterator[tuple[int, Picked]]:
        start, stop = self._row(stored.start), self._row(stored.stop - 1) + 1
        for number in range(starts.searchsorted(start, side="right") - 1, starts.searchsorted(stop)):
            first, end = starts[number : number + 2].tolist()
            low, high = max(start, first), min(stop, end)
            if (own := self._keep[low:high]).any():
                yield (
                    number,
                    Picked(low - first, high - first, None if own.all() else np.packbits(own).tobytes()),
                )

    def _row(self, stored: int) -> int:
        at = int(self._before.searchsorted(stored, side="right")) - 1
        rank, own = stored - int(self._before[at]), self._keep[at * STEP : (at + 1) * STEP]
        is_whole = self._before[at + 1] - self._before[at] == len(own)
        return at * STEP + (rank if is_whole else int(np.flatnonzero(own)[rank]))


class Selection:
    """Of a source whose parts begin at `starts`, the rows of each mask in turn. Only those are held."""

    def __init__(self, starts: np.ndarray, *masks: np.ndarray) -> None:
        self.starts, self._masks = starts, list(map(_Mask, masks))

    def picks(self, parts: Sequence[T], stored: slice) -> list[tuple[T, Picked]]:
        """The parts that give these stored rows, each with its own."""
        start, stop, picks = stored.start, stored.stop, []
        for mask in self._masks:
            if (own := slice(max(start, 0), min(stop, mask.rows))).start < own.stop:
                picks += [(parts[number], picked) for number, picked in mask.in_parts(self.starts, own)]
            start, stop = start - mask.rows, stop - mask.rows
        return picks
