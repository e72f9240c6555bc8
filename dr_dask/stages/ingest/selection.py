"""The rows of a source that are stored, described a range at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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


class Selection:
    """From a mask of the source's rows. Nothing else is held for each of them."""

    def __init__(self, keep: np.ndarray) -> None:
        self._keep = keep
        self._before = np.cumsum(
            [0, *(np.count_nonzero(keep[at : at + STEP]) for at in range(0, len(keep), STEP))]
        )
        self.rows = int(self._before[-1])

    def span(self, stored: slice) -> tuple[int, int]:
        """The source's rows from the first to the last of these."""
        return self._row(stored.start), self._row(stored.stop - 1) + 1

    def picked(self, start: int, stop: int, origin: int = 0) -> Picked | None:
        """Those among these rows of the source, if any, counted from `origin`."""
        own = self._keep[start:stop]
        if not own.any():
            return None
        return Picked(start - origin, stop - origin, None if own.all() else np.packbits(own).tobytes())

    def in_parts(self, starts: np.ndarray, start: int, stop: int) -> Iterator[tuple[int, Picked]]:
        """The same for a source in parts that begin at `starts`: each one's number, and its own rows."""
        for number in range(starts.searchsorted(start, side="right") - 1, starts.searchsorted(stop)):
            first, end = starts[number : number + 2].tolist()
            if picked := self.picked(max(start, first), min(stop, end), first):
                yield number, picked

    def _row(self, stored: int) -> int:
        at = int(self._before.searchsorted(stored, side="right")) - 1
        rank, own = stored - int(self._before[at]), self._keep[at * STEP : (at + 1) * STEP]
        is_whole = self._before[at + 1] - self._before[at] == len(own)
        return at * STEP + (rank if is_whole else int(np.flatnonzero(own)[rank]))
