"""Zarr arrays that never pass a missing or damaged chunk off as data.

One process creates an array; after that, one task owns each chunk.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import google_crc32c
import numpy as np
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec, ZstdCodec
from zarr.storage import WrapperStore

from dr_dask.errors import DamagedError
from dr_dask.store.location import Location
from dr_dask.store.receipts import save_json

CHUNK_BYTES = 4 * 2**20
COLUMN_CHUNK = 2**16
"""Rows to a chunk in arrays of one value per row."""
_CHUNK = re.compile(r"(.*/)?c(/\d+)+")


def chunk_rows(features: int, dtype: Any) -> int:
    """Rows to a chunk of a matrix: a power of two that divides COLUMN_CHUNK."""
    fitting = max(1, CHUNK_BYTES // (features * np.dtype(dtype).itemsize))
    return min(COLUMN_CHUNK, 1 << (fitting.bit_length() - 1))


class _CheckedStore(WrapperStore):
    """Zarr reads a missing chunk as the fill value, and does not say which chunk failed its checksum."""

    url = ""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        found = await super().get(key, prototype, byte_range)
        if _CHUNK.fullmatch(key) and (found is None or not is_intact(found.as_numpy_array())):
            raise DamagedError(f"{self.url}/{key}")
        return found


def is_intact(stored: Any) -> bool:
    """Whether a chunk's bytes end in their checksum."""
    chunk = np.frombuffer(stored, np.uint8)
    return len(chunk) > 4 and google_crc32c.value(chunk[:-4]).to_bytes(4, "little") == chunk[-4:].tobytes()


def create_group(location: Location, attributes: dict[str, Any] | None = None) -> None:
    """Write a group's metadata, and leave whatever else is there."""
    metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    save_json(location / "zarr.json", metadata)


def create_array(
    location: Location,
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    dtype: Any,
    dimensions: tuple[str, ...],
    compress: bool = True,
) -> zarr.Array:
    """Write an array's metadata, and keep any chunks that an interrupted run left. `str` is a dtype."""
    documents: dict[str, Any] = {}
    zarr.create_array(
        documents,
        shape=shape,
        chunks=tuple(max(1, min(chunk, length)) for chunk, length in zip(chunks, shape, strict=True)),
        dtype=dtype,
        dimension_names=dimensions,
        compressors=[ZstdCodec(level=1), Crc32cCodec()] if compress else [Crc32cCodec()],
    )
    (location / "zarr.json").write_bytes(documents["zarr.json"].to_bytes())
    return open_array(location, write=True)


def write_array(location: Location, values: np.ndarray, dimensions: tuple[str, ...]) -> None:
    """Store an array that is in memory, chunked along its first axis."""
    rows = chunk_rows(int(np.prod(values.shape[1:])) or 1, np.float64)
    dtype = str if values.dtype.kind in "OUT" else values.dtype
    create_array(location, values.shape, (rows, *values.shape[1:]), dtype, dimensions)[...] = values


def open_array(location: Location, write: bool = False) -> zarr.Array:
    """An array to read with checks, or to write whole chunks of."""
    try:
        array = zarr.Array.open(location.zarr_store() if write else _checked(location))
    except (FileNotFoundError, ValueError) as error:
        raise DamagedError(f"{location}/zarr.json") from error
    return array.with_config({"write_empty_chunks": True})


def open_group(location: Location) -> zarr.Group:
    """A group to read with checks."""
    return zarr.Group.open(_checked(location))


def _checked(location: Location) -> _CheckedStore:
    store = _CheckedStore(location.zarr_store().with_read_only(True))
    store.url = location.url
    return store


def read(location: Location, selection: Any = ...) -> np.ndarray:
    return np.asarray(open_array(location)[selection])


def read_chunk(array: zarr.Array, number: int) -> np.ndarray:
    """The rows of one chunk of an array that is open for reading. They may be read-only.

    Uncompressed rows are their file's bytes. Zarr would check those once more, and copy them twice.
    """
    step, plain = array.chunks[0], (BytesCodec(), BytesCodec(endian=None))
    is_raw = array.compressors == (Crc32cCodec(),) and array.serializer in plain and not array.filters
    if not is_raw or array.shards or array.chunks[1:] != array.shape[1:]:
        return np.asarray(array[number * step : (number + 1) * step])
    key = array.metadata.encode_chunk_key((number, *[0] * (array.ndim - 1)))
    file, stored = Location(cast(_CheckedStore, array.store).url) / key, b""
    with suppress(FileNotFoundError):
        stored = file.read_bytes()
    if len(stored) != math.prod(array.chunks) * array.dtype.itemsize + 4 or not is_intact(stored):
        raise DamagedError(file.url)
    return np.ndarray(array.chunks, array.dtype, stored)[: array.shape[0] - number * step]


def _shares(array: zarr.Array, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
    step = array.chunks[0]
    for edge in range(start - start % step, stop, step):
        first = max(edge, start)
        yield first, read_chunk(array, edge // step)[first - edge : stop - edge]


def read_rows(array: zarr.Array, start: int, stop: int) -> np.ndarray:
    """Zarr would hold many stored chunks at once beside the result; this holds one."""
    rows = np.empty((stop - start, *array.shape[1:]), array.dtype)
    for first, share in _shares(array, start, stop):
        rows[first - start :][: len(share)] = share
    return rows


def stream(location: Location, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
    """(first row, values) for each chunk's share of rows start to stop. They may be read-only."""
    return _shares(open_array(location), start, stop)


def take(location: Location, rows: np.ndarray) -> np.ndarray:
    """These rows, in the order given, holding one chunk at a time."""
    array = open_array(location)
    step = array.chunks[0]
    if array.ndim == 1 and len(rows) >= array.shape[0]:  # No more to hold, and far quicker than sorting.
        return np.asarray(array[:])[rows]
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)
    order = np.argsort(rows, kind="stable")
    chunks, starts = np.unique(rows[order] // step, return_index=True)
    for chunk, places in zip(chunks.tolist(), np.split(order, starts[1:]), strict=False):
        taken[places] = read_chunk(array, chunk)[rows[places] - chunk * step]
    return taken


def smallest(location: Location, count: int) -> np.ndarray:
    """The rows of a column's smallest values, in the order of those. Ties go to the lowest row."""
    array = open_array(location)
    rows, values = np.empty(0, np.int64), np.empty(0, array.dtype)
    for start, chunk in stream(location, 0, array.shape[0]):
        new = np.flatnonzero(chunk < values[-1]) if len(rows) == count else np.arange(len(chunk))
        rows, values = np.append(rows, start + new), np.append(values, chunk[new])
        order = np.argsort(values, kind="stable")[:count]
        rows, values = rows[order], values[order]
    return rows


@dataclass(frozen=True)
class StoredArray:
    """A stored array as the engine takes it: small enough for any task, and opened by the first read."""

    location: Location
    shape: tuple[int, ...]
    dtype: str

    @property
    def chunks(self) -> tuple[int, ...]:
        return self._array.chunks

    def __getitem__(self, rows: slice) -> np.ndarray:
        return read_rows(self._array, rows.start, rows.stop)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return take(self.location, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredArray, (self.location, self.shape, self.dtype)

    @cached_property
    def _array(self) -> zarr.Array:
        return open_array(self.location)
