"""Arrays whose chunks are stored, and decoded, each on its own."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_dask.sources.arrays.lazy import LazyArray, Read, damaged
from dr_dask.sources.arrays.packing import Packing
from dr_dask.store.location import Location


@dataclass(frozen=True)
class ChunkedArray(LazyArray):
    location: Location
    chunks: tuple[int, ...]
    packing: Packing | None = None

    def opened(self) -> AbstractContextManager[Any]:
        """The format's own array."""
        raise NotImplementedError

    def stored_chunks(self) -> np.ndarray:
        """A mask over the grid of chunks."""
        raise NotImplementedError

    @contextmanager
    def reading(self) -> Iterator[Read]:
        with self.opened() as array:
            yield lambda start, stop: self.values(array, slice(start, stop))

    def values(self, array: Any, selection: Any) -> np.ndarray:
        try:
            values = np.asarray(array[selection])
        except (ValueError, RuntimeError) as error:
            raise damaged(self.location, error) from None
        return self.packing.unpack(values) if self.packing else values

    def absent_rows(self) -> np.ndarray:
        stored = self.stored_chunks()
        stored = stored.reshape(len(stored), -1)
        if len(stored) > 1 and stored.any():
            # Writers and copies go from row to row. Columns that no row has hold only the fill value.
            stored = stored[:, stored.any(axis=0)]
        return np.repeat(~stored.all(axis=1), min(self.chunks[0], self.shape[0]))[: self.shape[0]]


def grid(shape: tuple[int, ...], chunks: tuple[int, ...]) -> tuple[int, ...]:
    """How many chunks lie along each axis."""
    return tuple(len(range(0, length, chunk)) for length, chunk in zip(shape, chunks, strict=True))
