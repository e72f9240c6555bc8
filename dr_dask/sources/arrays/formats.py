"""Arrays in .npy, .npz, IDX and Zarr files, read a range of rows at a time."""

import gzip
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources import hashes, names
from dr_dask.sources.files.reading import DAMAGED_ARCHIVE
from dr_dask.store import arrays as stored
from dr_dask.store.location import Location

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_GZIP, _NPY = b"\x1f\x8b", b"\x93NUMPY"
_ZARR_FILES = ("zarr.json", ".zgroup", ".zarray")
_WANTED = ("images", "features", "labels", "names")

Read = Callable[[int, int], np.ndarray]
"""Gives rows start to stop."""


@dataclass(frozen=True)
class RawArray:
    """Values that follow a header: in a file, in a gzip file, or in a member of a .npz."""

    location: Location
    member: str | None
    compressed: bool
    start: int = 0
    shape: tuple[int, ...] = ()
    dtype: np.dtype = np.dtype("u1")
    fortran: bool = False

    @contextmanager
    def stream(self) -> Iterator[IO[bytes]]:
        """The header and the values, uncompressed."""
        try:
            with self.location.open() as file:
                if self.member:
                    with zipfile.ZipFile(file) as archive, archive.open(self.member) as member:
                        yield member
                else:
                    yield gzip.GzipFile(fileobj=file) if self.compressed else file  # type: ignore[misc]
        except (*DAMAGED_ARCHIVE, gzip.BadGzipFile) as error:
            raise _damaged(self.location, error) from None

    @contextmanager
    def reading(self) -> Iterator[Read]:
        """In a compressed file, only reading onwards is cheap."""
        with self.stream() as file:
            yield partial(self._rows, file)

    def _rows(self, file: IO[bytes], start: int, stop: int) -> np.ndarray:
        rows, width = stop - start, math.prod(self.shape[1:])
        if not self.fortran or rows == self.shape[0]:
            values = self._values(file, start * width, rows * width)
            return values.reshape((rows, *self.shape[1:]), order="F" if self.fortran else "C")
        columns = [self._values(file, column * self.shape[0] + start, rows) for column in range(width)]
        return np.concatenate(columns).reshape((rows, *self.shape[1:]), order="F")

    def _values(self, file: IO[bytes], first: int, count: int) -> np.ndarray:
        file.seek(self.start + first * self.dtype.itemsize)
        content = file.read(count * self.dtype.itemsize)
        if len(content) < count * self.dtype.itemsize:
            raise EOFError("it is shorter than its header says")
        return np.frombuffer(content, self.dtype)


@dataclass(frozen=True)
class ZarrArray:
    location: Location
    shape: tuple[int, ...]
    dtype: np.dtype
    ours: bool = False
    """Our own copies have every chunk. In users' arrays a missing chunk rightly means the fill value."""

    @contextmanager
    def reading(self) -> Iterator[Read]:
        yield partial(
            self._rows, stored.open_array(self.location) if self.ours else _open_zarr(self.location)
        )

    def _rows(self, array: Any, start: int, stop: int) -> np.ndarray:
        try:
            return np.asarray(array[start:stop])
        except (ValueError, RuntimeError) as error:
            raise _damaged(self.location, error) from None


@dataclass(frozen=True)
class HeldArray:
    """A NumPy, Dask or Zarr array of the caller's."""

    values: Any
    shape: tuple[int, ...]
    dtype: np.dtype

    @contextmanager
    def reading(self) -> Iterator[Read]:
        yield lambda start, stop: np.asarray(self.values[start:stop])


Array = RawArray | ZarrArray | HeldArray


def held(values: Any) -> HeldArray:
    if not isinstance(values, np.ndarray) and not hasattr(values, "chunks"):
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise InputError(f"The rows do not form an array ({error}). Give them one shape.") from None
    if hasattr(values, "compute_chunk_sizes") and any(map(math.isnan, values.shape)):
        values = values.copy().compute_chunk_sizes()
    return HeldArray(values, tuple(values.shape), np.dtype(values.dtype))


def is_array(location: Location) -> bool:
    if location.entry().is_folder:
        return any((location / name).exists() for name in _ZARR_FILES)
    if location.name.lower().endswith((".npz", ".npy")):
        return True
    if names.is_archive(location.name):
        return False
    try:
        with _single(location).stream() as file:
            head = file.read(len(_NPY))
    except InputError:  # a damaged gzip file may as well be a table
        return False
    return head == _NPY or _is_idx(head)


def open_arrays(location: Location, need_rows: bool = True) -> dict[str, Array]:
    """A file's arrays by name. One that stands alone is called features."""
    if location.entry().is_folder:
        found = _zarr_arrays(location)
    elif location.name.lower().endswith(".npz"):
        found = _npz_arrays(location)
    else:
        found = {"features": _with_header(_single(location))}
    if not found.keys() & ({"images", "features"} if need_rows else {"labels", "features"}):
        raise InputError(
            f"{location} holds no array called {'images or features' if need_rows else 'labels'}. "
            "Save the rows under the name images or features, and their labels under labels."
        )
    return found


def _single(location: Location) -> RawArray:
    with location.open() as file:
        return RawArray(location, None, file.read(2) == _GZIP)


def _npz_arrays(location: Location) -> dict[str, Array]:
    try:
        with location.open() as file, zipfile.ZipFile(file) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
            return {name: _npz_array(location, file, members[name]) for name in _WANTED if name in members}
    except DAMAGED_ARCHIVE as error:
        raise _damaged(location, error) from None


def _npz_array(location: Location, file: IO[bytes], info: zipfile.ZipInfo) -> RawArray:
    array = _with_header(RawArray(location, info.filename, compressed=True))
    if info.compress_type != zipfile.ZIP_STORED:
        return array
    # zipfile seeks by reading, so a member that is not compressed is addressed in the file itself.
    file.seek(info.header_offset + 26)
    start = info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4))) + array.start
    return replace(array, member=None, compressed=False, start=start)


def _is_idx(head: bytes) -> bool:
    return len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and 1 <= head[3] <= 4


def _with_header(array: RawArray) -> RawArray:
    with array.stream() as file:
        head = file.read(4)
        if _is_idx(head):
            shape = struct.unpack(f">{head[3]}I", file.read(4 * head[3]))
            return replace(array, start=file.tell(), shape=shape, dtype=np.dtype(_IDX_TYPES[head[2]]))
        file.seek(0)
        try:
            first_version = np.lib.format.read_magic(file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
            )
            shape, fortran, dtype = read(file)
        except ValueError as error:
            raise _damaged(array.location, error) from None
        if dtype.hasobject:
            raise InputError(
                f"{array.member or 'The array'} in {array.location} holds pickled Python objects, "
                "which are never loaded. Save it as numbers, or as text with .astype(str)."
            )
        return replace(array, start=file.tell(), shape=shape, dtype=dtype, fortran=fortran)


def _open_zarr(location: Location) -> Any:
    import zarr

    return zarr.open(location.zarr_store(), mode="r")


def _zarr_arrays(location: Location) -> dict[str, Array]:
    try:
        node = _open_zarr(location)
    except ValueError as error:
        raise _damaged(location, error) from None
    if hasattr(node, "shape"):
        return {"features": ZarrArray(location, node.shape, node.dtype)}
    members = dict(node.arrays())
    return {
        name: ZarrArray(location / name, members[name].shape, members[name].dtype)
        for name in _WANTED
        if name in members
    }


def stamp_of(location: Location) -> str:
    """Changes when the file does, or any file in the folder."""
    return hashes.of_all(_stamps(location))


def _stamps(location: Location) -> Iterator[str]:
    entry = location.entry()
    if not entry.is_folder:
        yield f"{location} {entry.size} {entry.stamp}"
        return
    for child in sorted(location.entries()):
        below = location / child.name
        yield from _stamps(below) if child.is_folder else [f"{below} {child.size} {child.stamp}"]


def _damaged(location: Location, error: Exception) -> InputError:
    return InputError(f"{location} cannot be read as an array ({error}). Save or download it again.")
