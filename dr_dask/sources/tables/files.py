"""Which files are tables, and their bytes and text with any compression undone."""

import csv
import io
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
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
    if _suffix(location.name) == ".zip" and location.exists() and not location.entry().is_folder:
        with location.open() as file:
            return zipfile.is_zipfile(file) and _only_table(zipfile.ZipFile(file)) is not None
    named = _suffix(_unpacked(location.name)) in TEXT | WORKBOOKS | PARQUET
    return named and not (location.exists() and location.entry().is_folder)


@contextmanager
def open_content(location: Location) -> Iterator[Content]:
    """The file's content. A fault in it, met while it is open, becomes a message that names the file."""
    try:
        with ExitStack() as stack:
            yield _content(location, stack)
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

    with open_content(location) as content:
        if content.suffix in PARQUET:
            from dr_dask.sources.tables import parquet

            yield parquet.table(content)
        elif content.suffix in WORKBOOKS:
            yield header.table(workbook.grid(content), transposed)
        else:
            head, rest = delimited.first_lines(content)
            if arff.is_arff(head):
                yield arff.table(content, head, rest)
            else:
                yield header.table(delimited.grid(content, head, rest), transposed)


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
