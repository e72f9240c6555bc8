"""The rows of a source that are stored, described a range at a time."""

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

    def span(self, stored: slice) -> tuple[int, int]:
        """The source's rows from the first to the last of these."""
        return self._row(stored.start), self._row(stored.stop - 1) + 1

    def picked(self, start: int, stop: int, origin: int = 0) -> Picked | None:
        """Those among these rows of the source, if any, counted from `origin`."""
        own = self._keep[start:stop]
        if not own.any():
            return None
        return Picked(start - origin, stop - origin, None if own.all() else np.packbits(own).tobytes())

    def _row(self, stored: int) -> int:
        at = int(self._before.searchsorted(stored, side="right")) - 1
        rank, own = stored - int(self._before[at]), self._keep[at * STEP : (at + 1) * STEP]
        is_whole = self._before[at + 1] - self._before[at] == len(own)
        return at * STEP + (rank if is_whole else int(np.flatnonzero(own)[rank]))
