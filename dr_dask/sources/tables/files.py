"""Which files are tables, and their bytes and text with any compression undone."""

import csv
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import IO

from fsspec.compression import compr
from fsspec.utils import infer_compression

from dr_dask.errors import InputError
from dr_dask.sources.tables.table import Table
from dr_dask.store.location import Location

TEXT = {".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".arff", ".lst", ".list"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
DAMAGE = (EOFError, csv.Error, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


@dataclass
class Content:
    """An open file."""

    stream: IO[bytes]
    suffix: str
    stored: IO[bytes]
    """The file as it is stored, which `stream` decompresses."""
    size: int

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(self.stream, encoding="utf-8-sig", newline=None)

    def estimate(self, rows: int) -> int:
        """The rows of the whole file, if this many have been read from it so far."""
        return rows * self.size // max(1, self.stored.tell())


def is_table(location: Location) -> bool:
    if _is_folder(location):
        return bool(parts(location))
    if _suffix(location.name) == ".zip" and location.exists():
        with location.open() as file:
            return zipfile.is_zipfile(file) and _only_table(zipfile.ZipFile(file)) is not None
    return _suffix(_unpacked(location.name)) in TEXT | WORKBOOKS | PARQUET


def parts(location: Location) -> list[Location]:
    """The files of a table: the file itself, or those of a folder that holds only Parquet files."""
    if not _is_folder(location):
        return [location]
    found = []
    for entry in location.entries():
        if not entry.name.startswith((".", "_")):
            if entry.is_folder or _suffix(entry.name) not in PARQUET:
                return []
            found.append(entry.name)
    # part.10 follows part.9.
    found.sort(key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
    return [location / name for name in found]


def _is_folder(location: Location) -> bool:
    return location.exists() and location.entry().is_folder


def _streams(files: list[Location]) -> Iterator[IO[bytes]]:
    for file in files:
        with file.open() as stream:
            yield stream


@contextmanager
def open_content(location: Location) -> Iterator[Content]:
    with _naming(location), ExitStack() as stack:
        yield _content(location, stack)


@contextmanager
def _naming(location: Location) -> Iterator[None]:
    """A fault in a file, met while it is open, becomes a message that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {location}: {error.strerror or 'no such file'}.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{location} is not text in the UTF-8 encoding. Save it as UTF-8 ('CSV UTF-8' in Excel) or xlsx."
        ) from error
    except (*DAMAGE, OSError) as error:
        # gzip and bz2 report damage as an OSError with no number; one with a number may pass.
        if getattr(error, "errno", None) or isinstance(error, ConnectionError | TimeoutError):
            raise
        raise InputError(f"{location} is damaged or cut short ({error}). Export or copy it again.") from error


@contextmanager
def open_table(location: Location, transposed: bool = False) -> Iterator[Table]:
    from dr_dask.sources.tables import arff, delimited, header, workbook

    if _is_folder(location):
        with _naming(location):
            yield parquet_table(partial(_streams, parts(location)))
        return
    with open_content(location) as content:
        if content.suffix in PARQUET:
            yield parquet_table(lambda: iter([content.stream]))
        elif content.suffix in WORKBOOKS:
            yield header.table(workbook.grid(content), transposed)
        else:
            head, rest = delimited.first_lines(content)
            if arff.is_arff(head):
                yield arff.table(content, head, rest)
            else:
                yield header.table(delimited.grid(content, head, rest), transposed)


def parquet_table(streams: Callable[[], Iterator[IO[bytes]]]) -> Table:
    from dr_dask.sources.tables import parquet  # Arrow is slow to import, and large

    return parquet.table(streams)


def _content(location: Location, stack: ExitStack) -> Content:
    stored = stream = stack.enter_context(location.open())
    name = _unpacked(location.name)
    if _suffix(location.name) == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(stored))
        name = _only_table(archive) or ""
        if not name:
            raise InputError("this archive does not hold exactly one table. Unpack it.")
        stream = stack.enter_context(archive.open(name))
    elif compression := infer_compression(location.name.lower()):
        stream = stack.enter_context(compr[compression](stored, mode="rb"))
    if stream is not stored and _suffix(name) in WORKBOOKS | PARQUET:
        # These formats are read out of order, which decompressors cannot do at speed.
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, spool)
        spool.seek(0)
        stream = spool
    return Content(stream, _suffix(name), stored, location.entry().size)


def _only_table(archive: zipfile.ZipFile) -> str | None:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    return names[0] if len(names) == 1 and _suffix(names[0]) in TEXT | WORKBOOKS | PARQUET else None


def _unpacked(name: str) -> str:
    return name.rpartition(".")[0] if infer_compression(name.lower()) else name


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
