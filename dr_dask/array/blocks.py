"""Dask arrays whose blocks are whole rows, and reading those blocks a piece at a time.

The blocks of an array that is stored or in memory are windows on it. A task streams its window, so a block
may be far larger than a worker, and one that many tasks share takes no memory while it waits.
"""

import operator
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from dr_dask.array.checks import is_lazy

if TYPE_CHECKING:
    import dask.array as da

BLOCK_BYTES = 2**25
"""Of the blocks that a caller's array is cut into. A few are in hand on each thread."""
PIECE_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Window:
    """Consecutive rows of anything that has a shape and can be sliced. Only `np.asarray` reads them."""

    array: Any
    rows: range

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.array.shape[1:]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.array.dtype)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: slice | tuple[slice, ...]) -> "Window":
        return replace(self, rows=self.rows[selection[0] if isinstance(selection, tuple) else selection])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.array[self.rows.start : self.rows.stop], dtype)


@dataclass(frozen=True)
class Numbers:
    """Stands for the numbers of so many rows: a window on it says where its block lies."""

    shape: tuple[int]
    dtype: type = np.int64


def in_blocks(array: Any, sizes: Sequence[int]) -> "da.Array":
    """A Dask array with these numbers of rows to a block, from a Dask, NumPy or stored array."""
    import dask.array as da

    chunks = (tuple(sizes), *((length,) for length in array.shape[1:]))
    if is_lazy(array):
        return array.rechunk(chunks)
    return da.from_array(
        Window(array, range(array.shape[0])),
        chunks,
        name=f"rows-{uuid.uuid4().hex}",  # A name from the location would let a scheduler serve stale blocks.
        asarray=False,
        getitem=operator.getitem,  # Dask's own would make every worker import `dask.array`.
        meta=np.empty((0,) * len(chunks), array.dtype),
        inline_array=True,
    )


def like(rows: "da.Array", column: Any) -> "da.Array | None":
    """One value for each row, in the same blocks."""
    return None if column is None else in_blocks(column, rows.chunks[0])


def by_rows(array: Any, least_rows: int = 1, most_rows: int = 2**62, uncut_rows: int = 1) -> "da.Array":
    """In blocks of about BLOCK_BYTES. A Dask array's own edges are kept, since moving them moves data.

    Its blocks of up to about `uncut_rows` stay whole.
    """
    wanted = max(least_rows, min(most_rows, BLOCK_BYTES // (array.shape[1] * np.dtype(array.dtype).itemsize)))
    sizes = [0]
    for own in array.chunks[0] if is_lazy(array) else array.shape[:1]:
        for size in even_sizes(own, round(own / max(wanted, uncut_rows))):
            if sizes[-1] and sizes[-1] + size > wanted:
                sizes.append(0)
            sizes[-1] += size
    return in_blocks(array, sizes)


def even_sizes(rows: int, parts: int) -> list[int]:
    parts = max(1, min(parts, rows))
    return [stop - start for start, stop in pairwise(rows * part // parts for part in range(parts + 1))]


def each_block(sizes: Sequence[int], *arrays: Any) -> list[tuple[Any, ...]]:
    """For each block of so many rows, a task's inputs from all these arrays. Windows take no tasks."""

    def inputs(array: Any) -> Sequence[Any]:
        if is_lazy(array):
            return in_blocks(array, sizes).to_delayed().ravel()
        edges = pairwise(accumulate(sizes, initial=0))
        return [None if array is None else Window(array, range(*pair)) for pair in edges]

    return list(zip(*map(inputs, arrays), strict=True))


def pieces(block: Any, step: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
    """(places in the block, rows). A window is cut where its stored chunks are, unless `step` is given."""
    first = 0
    if step is None:
        stored = getattr(getattr(block, "array", None), "chunks", None)
        step = stored[0] if stored else max(1, PIECE_VALUES // block.shape[1])
        first = -(block.rows.start % step) if stored else 0
    for start in range(first, len(block), step):
        places = slice(max(0, start), min(start + step, len(block)))
        yield places, np.asarray(block[places])


def column(block: Any, rows: int, absent: int = 0) -> np.ndarray:
    """A block of folds or labels. Where there are none, every row has the same."""
    return np.full(rows, absent, np.int16) if block is None else np.asarray(block)
