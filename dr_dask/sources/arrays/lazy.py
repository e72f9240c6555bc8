"""An array that is read a range of rows at a time, wherever it lies."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.labels.assign import as_text
from dr_dask.store.location import Location

BLOCK_BYTES = 16 * 2**20

Read = Callable[[int, int], np.ndarray]
"""Gives rows start to stop."""


@dataclass(frozen=True)
class LazyArray:
    shape: tuple[int, ...]
    dtype: np.dtype

    def reading(self) -> AbstractContextManager[Read]:
        raise NotImplementedError

    def absent_rows(self) -> np.ndarray:
        """A mask of the rows that lack a stored chunk."""
        return np.zeros(self.shape[0], bool)

    @property
    def is_sequential(self) -> bool:
        """Whether reaching a row means decompressing all that lies before it."""
        return False

    @property
    def task_rows(self) -> int:
        """How many rows one task should read, if few are to be decoded twice."""
        return self.shape[0] if self.is_sequential else 1

    @property
    def chunk_bytes(self) -> int:
        """Of what has to be decoded at once."""
        return 0

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def block_rows(self) -> int:
        return max(1, BLOCK_BYTES // max(1, self.row_bytes))

    def blocks(self, most: int = 2**16, first: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        step, stop = min(self.block_rows, most), self.shape[0] if stop is None else stop
        with self.reading() as read:
            for start in range(first, stop, step):
                yield read(start, min(start + step, stop))

    def texts(self, first: int = 0, stop: int | None = None) -> Iterator[str]:
        blocks = self.blocks(first=first, stop=stop)
        return (as_text(value) for block in blocks for value in block.ravel().tolist())


@dataclass(frozen=True)
class HeldArray(LazyArray):
    """Anything of the caller's that can be sliced, such as a NumPy or Dask array."""

    values: Any

    @contextmanager
    def reading(self) -> Iterator[Read]:
        yield lambda start, stop: np.asarray(self.values[start:stop])


def damaged(location: Location, error: Exception) -> InputError:
    return InputError(f"{location} cannot be read as an array ({error}). Save or download it again.")
