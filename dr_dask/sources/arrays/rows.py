"""An array as the rows of a source, with the names and labels that were saved beside it."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import zarr

from dr_dask.errors import InputError
from dr_dask.sources import hashes
from dr_dask.sources.arrays import formats
from dr_dask.sources.arrays.formats import Array
from dr_dask.sources.files.reading import File
from dr_dask.sources.labels.assign import as_text
from dr_dask.store.location import Location

BLOCK_BYTES = 16 * 2**20
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class ArrayRows:
    array: Array
    location: Location | None
    """None for an array that only the caller has, which is copied to the store for the workers."""
    stamp: str = ""
    """Changes when the values may have."""
    names: Array | None = None
    labels: Array | None = None

    def __post_init__(self) -> None:
        shape, what = self.array.shape, self.location or "The array"
        if self.array.dtype.kind not in "biuf":
            raise InputError(f"{what} holds values of type {self.array.dtype}, not real numbers. Convert it.")
        if len(shape) < 2 or not math.prod(shape):
            raise InputError(
                f"{what} has the shape {shape}. Give at least one row of features, as (rows, features), "
                "or images, as (rows, height, width) with or without channels."
            )
        if self.names and self.names.shape != shape[:1]:
            raise InputError(f"{what} has {shape[0]:,} rows, and names of the shape {self.names.shape}.")

    @classmethod
    def stored(cls, location: Location) -> Self:
        stamp, found = formats.stamp_of(location), formats.open_arrays(location)
        array = found.get("images") or found["features"]
        return cls(array, location, stamp, found.get("names"), found.get("labels"))

    @classmethod
    def held(cls, values: Any) -> Self:
        """A Zarr array on a disk is read in place by the workers."""
        if isinstance(values, zarr.Array) and isinstance(values.store, zarr.storage.LocalStore):
            return cls.stored(Location.of(values.store.root / values.path))
        return cls(formats.held(values), None)

    @property
    def rows(self) -> int:
        return self.array.shape[0]

    @property
    def features(self) -> int:
        return math.prod(self.array.shape[1:])

    @property
    def source_bytes(self) -> int:
        return self.rows * self.features * self.array.dtype.itemsize

    @cached_property
    def image_shape(self) -> list[int] | None:
        """[height, width, channels] if the rows, as they lie, are pictures."""
        shape = list(self.array.shape[1:])
        if len(shape) == 3 and shape[0] == 1 and shape[2] > 4:
            shape = shape[1:]
        shape = [*shape, 1] if len(shape) == 2 else shape
        return shape if len(shape) == 3 and shape[2] <= 4 else None

    @property
    def row_shape(self) -> list[int]:
        return [length for length in self.array.shape[1:] if length > 1]

    @property
    def holds_images(self) -> bool:
        return self.image_shape is not None or _channels_first(self.array.shape[1:])

    def require_layout(self, stored: list[int] | None) -> None:
        """The same numbers in another order, such as channels first, would be other features."""
        if stored and min(len(stored), len(self.row_shape)) > 1 and stored != self.row_shape:
            raise InputError(
                f"The new rows have the shape {tuple(self.row_shape)}; "
                f"the stored model needs {tuple(stored)}. Give rows like those that it was fitted on."
            )

    def require_images(self) -> None:
        if not self.holds_images:
            raise InputError(
                f"--size and --features need images, and this array has the shape {self.array.shape}. "
                "Save it as (rows, height, width), with or without channels, or leave the option out."
            )

    def ids(self) -> Iterator[str]:
        """The names, or the rows' numbers from 0."""
        if self.names is None:
            return map(str, range(self.rows))
        return (as_text(name) for _, block in blocks(self.names, 0, self.rows) for name in block.tolist())

    def shared_folder(self) -> str:
        return ""

    # The rest lets an array's images stand in for a catalog of files.

    @property
    def reader(self) -> Callable[[], "ImageReader"]:
        return partial(ImageReader, self.array)

    def fingerprints(self) -> np.ndarray:
        return np.arange(self.rows, dtype=np.uint64) * _ODD + np.uint64(hashes.of_text(self.stamp))

    def files(self, rows: np.ndarray) -> Iterator[tuple[int, File]]:
        return ((row, File("", 0, offset=row)) for row in map(int, rows))

    def is_sequential(self, file: File | None = None) -> bool:
        return isinstance(self.array, formats.RawArray) and self.array.compressed


def block_rows(array: Array) -> int:
    return max(1, BLOCK_BYTES // max(1, math.prod(array.shape[1:]) * array.dtype.itemsize))


def blocks(array: Array, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
    """(first row, values) for rows start to stop, in pieces of a bounded size."""
    step = min(block_rows(array), 2**16)
    with array.reading() as read:
        for first in range(start, stop, step):
            yield first, read(first, min(first + step, stop))


def _channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] <= 4 < shape[2]


class ImageReader(ExitStack):
    """An array's images one by one, from a block that is read ahead."""

    def __init__(self, array: Array) -> None:
        super().__init__()
        self._array, self._read = array, self.enter_context(array.reading())
        self._first, self._block = 0, np.empty(0)

    def read(self, file: File, limit: int = -1) -> np.ndarray:
        if not self._first <= file.offset < self._first + len(self._block):
            stop = min(file.offset + max(1, block_rows(self._array) // 8), self._array.shape[0])
            self._first, self._block = file.offset, self._read(file.offset, stop)
        image = self._block[file.offset - self._first]
        image = np.moveaxis(image, 0, 2) if _channels_first(image.shape) else image
        return np.ascontiguousarray(image, image.dtype.newbyteorder("="))
