"""A plain copy of an array, in tiles, from which any rows can be read without decoding the others."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from dr_dask.sources.arrays.chunked import grid
from dr_dask.sources.arrays.lazy import BLOCK_BYTES, LazyArray, Read
from dr_dask.sources.arrays.raw import RawArray
from dr_dask.store.location import Location

Place = tuple[int, ...]
"""A tile's number along each axis."""


@dataclass(frozen=True)
class TiledArray(LazyArray):
    folder: Location
    tile: tuple[int, ...]

    @classmethod
    def like(cls, array: LazyArray, folder: Location, chunks: tuple[int, ...]) -> "TiledArray":
        """Each tile is as many whole `chunks` as fit in a block."""
        tile = [min(chunk, length) for chunk, length in zip(chunks, array.shape, strict=True)]
        for axis in reversed(range(len(tile))):
            fitting = max(1, BLOCK_BYTES // (math.prod(tile) * array.dtype.itemsize))
            tile[axis] = min(tile[axis] * fitting, array.shape[axis])
        return cls(array.shape, array.dtype.newbyteorder("="), folder, tuple(tile))

    def places(self) -> Iterator[Place]:
        return np.ndindex(grid(self.shape, self.tile))

    def selection(self, place: Place) -> tuple[slice, ...]:
        sides = zip(place, self.tile, self.shape, strict=True)
        return tuple(slice(at * side, min((at + 1) * side, length)) for at, side, length in sides)

    def file(self, place: Place) -> Location:
        return self.folder / ".".join(map(str, place))

    def write(self, place: Place, values: np.ndarray) -> None:
        with self.file(place).writer() as file:
            file.write(np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8).data)

    def reading(self) -> AbstractContextManager[Read]:
        return nullcontext(self.rows)

    def rows(self, start: int, stop: int) -> np.ndarray:
        values = np.empty((stop - start, *self.shape[1:]), self.dtype)
        for band in range(start // self.tile[0], (stop - 1) // self.tile[0] + 1):
            for across in np.ndindex(grid(self.shape, self.tile)[1:]):
                own, *others = selection = self.selection((band, *across))
                first, last = max(start, own.start), min(stop, own.stop)
                shape = tuple(span.stop - span.start for span in selection)
                with RawArray(shape, self.dtype, self.file((band, *across))).reading() as read:
                    values[first - start : last - start, *others] = read(first - own.start, last - own.start)
        return values
