"""Arrays whose chunks are stored, and decoded, each on its own."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_dask.sources.arrays.lazy import LazyArray, Read, damaged
from dr_dask.sources.arrays.packing import Packing
from dr_dask.store.location import Location

CHUNKS_PER_TASK = 4
"""Along the rows. A task also decodes the chunk in which its last block ends."""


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

    @property
    def task_rows(self) -> int:
        return CHUNKS_PER_TASK * self.chunks[0]

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    @contextmanager
    def reading(self) -> Iterator[Read]:
        """Reads on to the end of a chunk, and keeps the rest for the next rows."""
        step = 1 if is_by_column(self, self.chunks) else self.chunks[0]
        first, ahead = 0, np.empty(0)

        def read(start: int, stop: int) -> np.ndarray:
            nonlocal first, ahead
            known = ahead[start - first : stop - first] if start >= first else ahead[:0]
            if len(known) == stop - start:
                return known
            first, known, ahead = start + len(known), known.copy(), np.empty(0)
            ahead = self.values(array, slice(first, min(stop + -stop % step, self.shape[0])))
            return np.concatenate([known, ahead[: stop - first]]) if len(known) else ahead[: stop - first]

        with self.opened() as array:
            yield read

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


def is_by_column(array: LazyArray, chunks: tuple[int, ...]) -> bool:
    """Whether each row lies in several chunks, which together are larger than a block."""
    several = math.prod(grid(array.shape[1:], chunks[1:])) > 1
    return several and min(chunks[0], array.shape[0]) > array.block_rows


def grid(shape: tuple[int, ...], chunks: tuple[int, ...]) -> tuple[int, ...]:
    """How many chunks lie along each axis."""
    return tuple(len(range(0, length, chunk)) for length, chunk in zip(shape, chunks, strict=True))
