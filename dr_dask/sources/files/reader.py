"""An image file, on its own or inside an archive or a table, and how a worker reads it."""

import bz2
import errno
import gzip
import lzma
import struct
import tarfile
import time
import zipfile
import zlib
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

import numpy as np

from dr_dask.sources import hashes
from dr_dask.sources.damage import DAMAGED_ARCHIVE, is_damage
from dr_dask.sources.ids import Ids
from dr_dask.store.location import Location

PLAIN, TAR, COMPRESSED_TAR, CELL, ROW, COMPRESSED_ROW = range(-1, -7, -1)
"""Values of `File.method`. The others are zip's compression methods."""
MISSING = -1
"""The size of a file that a list names and that is not there."""
LARGE_PART_BYTES = 64 * 2**20
PAUSES = (0.05, 0.5, 2)
"""Seconds before each retry of one file. After the last, the whole task is retried."""
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_ZIP_HEADER = struct.Struct("<26xHH")
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}


class Unread(Exception):
    """A file's bytes cannot be had. Unlike a bad image, it may be mended without any change to its stamp."""


class File(NamedTuple):
    url: str
    """Of the file, or of the archive that holds it."""
    size: int
    method: int = PLAIN
    offset: int = 0
    stored_size: int = 0
    checksum: int = 0
    part: int = 0
    """For a table's cell: `offset` is then its row in this part, and `stored_size` the part's size."""
    column: str = ""

    @property
    def is_sequential(self) -> bool:
        """Whether reaching it means decompressing all that lies before it."""
        is_large = self.stored_size > LARGE_PART_BYTES
        return self.method in (COMPRESSED_TAR, COMPRESSED_ROW) or (self.method == CELL and is_large)

    @property
    def turn(self) -> str:
        """A key by which files are quickest to read."""
        return self.url if self.method == PLAIN else f"{self.url}\0{self.part:09}{self.offset:018}"


def files_at(ids: Ids, rows: np.ndarray) -> list[tuple[int, File]]:
    """(row, file) for a few ascending rows of pictures, as they are quickest to read."""
    return sorted(zip(rows.tolist(), ids.look_up(_files, rows), strict=True), key=lambda one: one[1].turn)


def _files(part: Any, rows: np.ndarray) -> list[File]:
    return part.files(rows)


def uncompressed(file: IO[bytes]) -> IO[bytes]:
    opener = _COMPRESSED.get(file.read(3))
    file.seek(0)
    return opener(file) if opener else file


class FileReader(ExitStack):
    """Reads files. An archive stays open from one member to the next, and its directory is never read."""

    _url = ""
    _stream: IO[bytes]
    _cells: Any

    def read(self, file: File, limit: int = -1) -> bytes:
        """The content, or its first `limit` bytes. Raises Unread, or OSError for a fault that may pass."""
        for pause in PAUSES:
            try:
                return self._attempt(file, limit)
            except OSError:
                time.sleep(pause)
        return self._attempt(file, limit)

    def _attempt(self, file: File, limit: int) -> bytes:
        try:
            if file.method == CELL:
                return self._cell(file)
            return self._plain(file, limit) if file.method == PLAIN else self._member(file, limit)
        except (*DAMAGED_ARCHIVE, NotImplementedError) as error:
            self._url = ""
            raise Unread(f"cannot be read from its archive: {error}") from None
        except OSError as error:
            self._url = ""  # the handle may be stale
            if isinstance(error, _LASTING) or error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
                raise Unread(f"cannot be read: {error.strerror or type(error).__name__}") from None
            if file.method != PLAIN and is_damage(error):
                raise Unread(f"cannot be read from its archive: {error}") from None
            error.filename = file.url
            raise

    def _plain(self, file: File, limit: int) -> bytes:
        if not file.size:  # a pipe has no size, and would block
            return b""
        if limit < 0:
            return Location(file.url).read_bytes()
        with Location(file.url).open() as stream:
            return stream.read(limit)

    def _member(self, file: File, limit: int) -> bytes:
        stream = self._archive(file)
        stream.seek(file.offset)
        if file.method >= 0:
            return _unzipped(stream, file, limit)
        content = stream.read(file.size if limit < 0 else min(limit, file.size))
        if limit < 0 and hashes.of_bytes(content) >> 1 != file.checksum:
            raise tarfile.ReadError("it changed after it was listed")
        return content

    def _cell(self, file: File) -> bytes:
        from pyarrow import ArrowInvalid

        from dr_dask.sources.files.cell_reading import CellReader, opened

        try:
            if file.url != self._url:
                self.close()
                self._cells = CellReader(self.enter_context(opened(Location(file.url))), file.column)
                self._url = file.url
            return self._cells.read(file.part, file.offset)
        except ArrowInvalid as error:
            raise EOFError(error) from None

    def _archive(self, file: File) -> IO[bytes]:
        if file.url != self._url:
            self.close()
            self._stream = self.enter_context(Location(file.url).open())
            if file.method == COMPRESSED_TAR:
                self._stream = uncompressed(self._stream)
            self._url = file.url
        return self._stream


def _unzipped(stream: IO[bytes], file: File, limit: int) -> bytes:
    """zipfile would read the archive's whole directory first, in every task."""
    name_and_extra = _ZIP_HEADER.unpack(stream.read(_ZIP_HEADER.size))
    stream.seek(file.offset + _ZIP_HEADER.size + sum(name_and_extra))
    content = stream.read(file.stored_size if limit < 0 else min(limit, file.stored_size))
    most = file.size + 1 if limit < 0 else limit
    if file.method == zipfile.ZIP_DEFLATED:
        content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, most)
    elif file.method == zipfile.ZIP_BZIP2:
        content = bz2.BZ2Decompressor().decompress(content, most)
    elif file.method == zipfile.ZIP_LZMA:  # zip's header is that of a .lzma file, without the size
        alone = content[4:9] + b"\xff" * 8 + content[9:]
        content = lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(alone, most)[: file.size]
    elif file.method != zipfile.ZIP_STORED:
        raise NotImplementedError(f"compression method {file.method} is not supported")
    if limit < 0 and zlib.crc32(content) != file.checksum:
        raise zipfile.BadZipFile("bad CRC-32")
    return content
