"""Which files are tables, and their bytes with any compression undone."""

import csv
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from fsspec.compression import compr
from fsspec.utils import infer_compression

from dr_dask.errors import InputError
from dr_dask.sources import names, walking
from dr_dask.sources.damage import DAMAGED_ARCHIVE, is_damage
from dr_dask.store.location import Location

TEXT = {".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".arff", ".lst", ".list"}
JSON_LINES = {".jsonl", ".ndjson"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
COLUMNAR = set(names.COLUMNAR)
TABLES = TEXT | JSON_LINES | WORKBOOKS | COLUMNAR

_BESIDE = re.compile(
    r"(.*/)?([._][^=]*|(readme|licen[cs]e)[^/]*|[^/]*\.(json|md|yaml|py)|cache-\w+\.arrow)", re.I
)
"""What Spark and Hugging Face leave beside a table's shards."""


class Content(NamedTuple):
    """An open file."""

    stream: IO[bytes]
    suffix: str
    stored: IO[bytes]
    """The file as it is stored, which `stream` decompresses."""
    size: int

    def estimate(self, rows: int) -> int:
        """The rows of the whole file, if this many have been read from it so far."""
        return rows * self.size // max(1, self.stored.tell())


def is_table(location: Location, exclude: Sequence[str] = ()) -> bool:
    if not is_file(location):
        return bool(parts(location, exclude))
    if suffix_of(location.name) == ".zip":
        with location.open() as file:
            return zipfile.is_zipfile(file) and _only_table(zipfile.ZipFile(file)) is not None
    return suffix_of(location.name) in TABLES


def is_file(location: Location) -> bool:
    return location.exists() and not location.entry().is_folder


def parts(location: Location, exclude: Sequence[str] = ()) -> list[Location]:
    """The file itself, or the Parquet or Arrow shards of a folder or glob that holds nothing else."""
    if is_file(location):
        return [location]
    found, excluded = {}, walking.exclusion(location, exclude)
    for path, url, _ in walking.walk(location):
        if not (names.is_clutter(path) or excluded(path) or _BESIDE.fullmatch(path)):
            if suffix_of(path) not in COLUMNAR:
                return []
            found[path] = Location(url)
    return [found[path] for path in in_order(found)]


def in_order(paths: Iterable[str]) -> list[str]:
    """The training split first, and part.10 after part.9."""
    return sorted(paths, key=lambda path: (split_rank(split_of(path)), names.in_number_order(path)))


def split_of(path: str) -> str:
    """What a shard's path says. A folder such as label=train is a value, and says nothing."""
    return names.split_in("/".join(part for part in path.split("/") if "=" not in part))


def split_rank(split: str) -> int:
    return {"train": 0, "val": 1}.get(names.split_name(split), 2)


@contextmanager
def naming(location: Location | str) -> Iterator[None]:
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
    except (*DAMAGED_ARCHIVE, csv.Error, OSError) as error:
        if isinstance(error, OSError) and not is_damage(error):
            raise
        raise InputError(f"{location} is damaged or cut short ({error}). Export or copy it again.") from error


@contextmanager
def open_content(location: Location) -> Iterator[Content]:
    with ExitStack() as stack:
        stored = stream = stack.enter_context(location.open())
        name = location.name
        if suffix_of(name) == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stored))
            name = _only_table(archive) or ""
            if not name:
                raise InputError("this archive does not hold exactly one table. Unpack it.")
            stream = stack.enter_context(archive.open(name))
        elif compression := infer_compression(name.lower()):
            stream = stack.enter_context(compr[compression](stored, mode="rb"))
        if stream is not stored and suffix_of(name) in WORKBOOKS | COLUMNAR:
            # These formats are read out of order, which decompressors cannot do at speed.
            spool = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, spool)
            spool.seek(0)
            stream = spool
        yield Content(stream, suffix_of(name), stored, location.entry().size)


def _only_table(archive: zipfile.ZipFile) -> str | None:
    held = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    return held[0] if len(held) == 1 and PurePosixPath(held[0]).suffix.lower() in TABLES else None


def suffix_of(name: str) -> str:
    """The suffix that is left when the file has been decompressed."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix != ".zip" and infer_compression(path.name) else path).suffix
