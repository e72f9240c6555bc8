"""Values that follow a header: .npy and IDX files, gzipped or not, and the members of a .npz."""

import gzip
import math
import struct
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.arrays.lazy import LazyArray, Read, damaged
from dr_dask.sources.damage import DAMAGED_ARCHIVE
from dr_dask.store.location import Location

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_GZIP, _NPY = b"\x1f\x8b", b"\x93NUMPY"


@dataclass(frozen=True)
class RawArray(LazyArray):
    location: Location
    start: int = 0
    fortran: bool = False
    compressed: bool = False
    member: str | None = None

    @property
    def is_sequential(self) -> bool:
        return self.compressed

    @contextmanager
    def reading(self) -> Iterator[Read]:
        self.refuse_pickle()
        with self.stream() as file:
            yield partial(self._rows, file)

    def stream(self) -> AbstractContextManager[IO[bytes]]:
        return _stream(self.location, self.compressed, self.member)

    def refuse_pickle(self) -> None:
        if self.dtype.hasobject:
            raise InputError(
                f"{self.member or 'The array'} in {self.location} holds pickled Python objects, "
                "which are never loaded. Save it as numbers, or as text with .astype(str)."
            )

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


def has_header(location: Location) -> bool:
    try:
        with _stream(location, _is_gzip(location)) as file:
            head = file.read(len(_NPY))
    except InputError:  # a damaged gzip file may as well be a table
        return False
    return head == _NPY or _is_idx(head)


def single_array(location: Location) -> RawArray:
    compressed = _is_gzip(location)
    with _stream(location, compressed) as file:
        return _after_header(file, location, compressed)


def npz_arrays(location: Location) -> dict[str, LazyArray]:
    found: dict[str, LazyArray] = {}
    with _stream(location) as file, zipfile.ZipFile(file) as archive:
        for info in (info for info in archive.infolist() if info.filename.endswith(".npy")):
            with archive.open(info) as member:
                # zipfile seeks by reading. So a member that is not compressed is addressed in the file
                # itself, which now stands at its first byte.
                compressed = info.compress_type != zipfile.ZIP_STORED
                array = _after_header(member if compressed else file, location, compressed, info.filename)
            found[info.filename.removesuffix(".npy")] = array
    return found


@contextmanager
def _stream(location: Location, compressed: bool = False, member: str | None = None) -> Iterator[IO[bytes]]:
    try:
        with location.open() as file:
            if compressed and member:
                with zipfile.ZipFile(file) as archive, archive.open(member) as content:
                    yield content
            else:
                yield gzip.GzipFile(fileobj=file) if compressed else file  # type: ignore[misc]
    except (*DAMAGED_ARCHIVE, gzip.BadGzipFile) as error:
        raise damaged(location, error) from None


def _is_gzip(location: Location) -> bool:
    with location.open() as file:
        return file.read(2) == _GZIP


def _is_idx(head: bytes) -> bool:
    return len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and 1 <= head[3] <= 4


def _after_header(
    file: IO[bytes], location: Location, compressed: bool, member: str | None = None
) -> RawArray:
    first, head = file.tell(), file.read(4)
    if _is_idx(head):
        shape = struct.unpack(f">{head[3]}I", file.read(4 * head[3]))
        return RawArray(shape, np.dtype(_IDX_TYPES[head[2]]), location, file.tell(), False, compressed)
    file.seek(first)
    try:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read(file)
    except ValueError as error:
        raise damaged(location, error) from None
    return RawArray(shape, dtype, location, file.tell(), fortran, compressed, member)
