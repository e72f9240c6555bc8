"""Arrays as the rows of a source, with the ids and labels that were saved beside them."""

import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources import hashes
from dr_dask.sources.arrays.lazy import LazyArray, Read
from dr_dask.sources.arrays.raw import RawArray
from dr_dask.sources.files.reader import File
from dr_dask.sources.images import Unreadable, axes
from dr_dask.store.location import Location

NO_CHUNK = "it has no stored chunk"
ABSENT_REMEDY = (
    "If the array is partly copied or written, finish it. "
    "If it is whole, and omits chunks that hold only its fill value, give --absent-chunks fill."
)
_ABSENT = -1
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Shard:
    """One array of rows."""

    array: LazyArray
    name: str = "The array"
    stamp: str = ""
    """Changes when the values may have."""
    columns: dict[str, LazyArray] = field(default_factory=dict)
    """What else there is for each row, by its name in the data group."""
    split: str = ""
    normalized: bool = False
    """Its rows have been through --normalize, where that is asked for. A second time would round them."""

    def __post_init__(self) -> None:
        shape = self.array.shape
        if isinstance(self.array, RawArray):
            self.array.refuse_pickle()
        if self.array.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name} holds values of type {self.array.dtype}, not real numbers. Convert it."
            )
        if len(shape) < 2 or not math.prod(shape):
            raise InputError(
                f"{self.name} has the shape {shape}. Give at least one row of features, as (rows, features), "
                "or images, as (rows, height, width) with or without channels. "
                "If it holds labels, give it as --labels."
            )
        for role, column in self.columns.items():
            if column.shape[:1] != shape[:1] or (role in ("id", "group") and math.prod(column.shape[1:]) > 1):
                raise InputError(
                    f"{self.name} has {shape[0]:,} rows, and {role}s of the shape {column.shape}. "
                    "Save one for each row."
                )


@dataclass
class ArrayRows:
    """Shards, one after another. As pictures, they stand in for a catalog of files."""

    shards: list[Shard]
    location: Location | None = None
    """None for an array that only the caller has, which is copied to the store for the workers."""
    recipe: dict[str, Any] = field(default_factory=dict)
    """What the source itself tells of how its rows were made."""
    ragged: bool = False
    """Each row is then a picture of its own size: the bytes of a .npy file, and padding."""

    def __post_init__(self) -> None:
        self.starts = np.cumsum([0, *(shard.array.shape[0] for shard in self.shards)])
        self.rows, self.item_shape = int(self.starts[-1]), self.shards[0].array.shape[1:]
        if odd := next((shard for shard in self.shards if shard.array.shape[1:] != self.item_shape), None):
            raise InputError(
                f"The rows of {odd.name} have the shape {odd.array.shape[1:]}, and those of "
                f"{self.shards[0].name} {self.item_shape}. Choose like arrays with a glob or --key."
            )
        self.features = math.prod(self.item_shape)
        self.dtype = np.result_type(*{shard.array.dtype for shard in self.shards})
        self.source_bytes = self.rows * self.features * self.dtype.itemsize
        self.absent = np.zeros(self.rows, bool)

    def has(self, role: str) -> bool:
        return all(role in shard.columns for shard in self.shards)

    def texts(self, role: str) -> Iterator[str]:
        return chain.from_iterable(shard.columns[role].texts() for shard in self.shards)

    def ids(self) -> Iterator[str]:
        """The saved ids, or the rows' numbers from 0."""
        return self.texts("id") if self.has("id") else map(str, range(self.rows))

    def shared_folder(self) -> str:
        """Where the ids were the paths of files, what they all begin with, up to a slash."""
        if self.recipe.get("kind") not in ("pixels", "model"):
            return ""
        start = os.path.commonprefix([min(self.ids()), max(self.ids())])
        return start[: start.rfind("/") + 1]

    @property
    def reader(self) -> Callable[[], "ImageReader"]:
        return partial(ImageReader, [shard.array for shard in self.shards], self.ragged)

    def fingerprints(self) -> np.ndarray:
        numbers = [
            np.arange(shard.array.shape[0], dtype=np.uint64) * _ODD + np.uint64(hashes.of_text(shard.stamp))
            for shard in self.shards
        ]
        return np.concatenate(numbers) + self.absent

    def files(self, rows: np.ndarray) -> Iterator[tuple[int, File]]:
        """A file's `url` is its shard's number, and its `offset` its row there."""
        for row, shard in zip(rows, np.searchsorted(self.starts, rows, side="right") - 1, strict=True):
            size = _ABSENT if self.absent[row] else 0
            yield int(row), File(str(shard), size, offset=int(row - self.starts[shard]))

    def is_sequential(self, file: File) -> bool:
        return self.shards[int(file.url)].array.is_sequential


class ArrayReader(ExitStack):
    """Reads rows of arrays. The last one stays open."""

    _array: LazyArray | None = None
    _read: Read

    def rows(self, array: LazyArray, start: int, stop: int) -> np.ndarray:
        if array is not self._array:
            self.close()
            self._array, self._read = array, self.enter_context(array.reading())
        return self._read(start, stop)


class ImageReader(ArrayReader):
    """Images one by one, from a block that is read ahead."""

    def __init__(self, arrays: list[LazyArray], ragged: bool) -> None:
        super().__init__()
        self._arrays, self._ragged = arrays, ragged
        self._url, self._first, self._block = "", 0, np.empty(0)

    def read(self, file: File, limit: int = -1) -> np.ndarray:
        if file.size == _ABSENT:
            raise Unreadable(NO_CHUNK)
        if file.url != self._url or not self._first <= file.offset < self._first + len(self._block):
            array = self._arrays[int(file.url)]
            stop = min(file.offset + max(1, array.block_rows // 8), array.shape[0])
            self._url, self._first, self._block = file.url, file.offset, self.rows(array, file.offset, stop)
        image = self._block[file.offset - self._first]
        return np.load(io.BytesIO(image.tobytes())) if self._ragged else axes.channels_last(image)
