"""The members of zip and tar archives."""

import io
import posixpath
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

from dr_dask.errors import InputError
from dr_dask.sources import hashes, names
from dr_dask.sources.files.reader import COMPRESSED_TAR, DAMAGED_ARCHIVE, TAR, is_damage, uncompressed
from dr_dask.sources.files.sniffing import looks_like_image
from dr_dask.store.location import Location

LONGEST_COMPANION = 2**18
MOST_PADDING = 4 * 2**20
"""Bytes after the end of a tar."""
MOST_HEADERS = 10_000
"""A TarFile keeps every header that it has read, so a new one takes over after so many."""
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


class Member(NamedTuple):
    name: str
    role: str
    """image, companion, link or other; later also note (a companion's), entry (a table's note) and doubt."""
    detail: Any = None
    """An image's `File` without the url; a companion's text; a link's target; a note's `Note`."""


def members(archive: Location) -> Iterator[Member]:
    scan = _zip_members if archive.name.lower().endswith(".zip") else _tar_members
    try:
        with archive.open() as file:
            yield from scan(file)
    except (*DAMAGED_ARCHIVE, OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and not is_damage(error):
            raise
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{archive} cannot be read as an archive ({cause}). Replace or unpack it.") from None


def member(name: str, opener: Callable[[], IO[bytes]], place: tuple[int, ...]) -> Member:
    """What a file is, by its name or else by its first bytes."""
    if names.is_clutter(name):
        return Member(name, "other")
    if names.is_companion(name):
        with opener() as file:
            return Member(name, "companion", file.read(LONGEST_COMPANION).decode("utf-8-sig", "replace"))
    return Member(name, "image", place) if looks_like_image(name, opener) else Member(name, "other")


def _tidy(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            name = _zip_name(info)
            if info.flag_bits & _ENCRYPTED:
                raise NotImplementedError("it is encrypted")
            if not name.endswith("/"):
                place = (info.file_size, info.compress_type, info.header_offset, info.compress_size, info.CRC)
                yield member(_tidy(name), partial(archive.open, info), place)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so, and some Windows tools write backslashes."""
    name = info.filename
    if not info.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/") if info.create_system == 0 else name


def _tar_members(file: IO[bytes]) -> Iterator[Member]:
    stream = uncompressed(file)
    for info in _tar_headers(stream):
        name = _tidy(info.name)
        if info.isfile():
            yield _tar_member(name, stream, info, TAR if stream is file else COMPRESSED_TAR)
        elif info.islnk() or info.issym():
            folder = posixpath.dirname(name) if info.issym() else ""
            yield Member(name, "link", _tidy(posixpath.join(folder, info.linkname)))


def _tar_member(name: str, stream: IO[bytes], info: tarfile.TarInfo, method: int) -> Member:
    """A tar has no checksums, and times that are often fixed, so only its content tells a changed member."""
    stream.seek(info.offset_data)
    head = stream.read(min(info.size, LONGEST_COMPANION))
    found = member(name, partial(io.BytesIO, head), ())
    if found.role != "image":
        return found
    rest = (stream.read(min(left, 2**20)) for left in range(info.size - len(head), 0, -(2**20)))
    checksum = hashes.of_pieces(chain([head], rest)) >> 1
    return Member(name, "image", (info.size, method, info.offset_data, 0, checksum))


def _tar_headers(stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    end = 0
    while True:
        stream.seek(end)
        with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as archive:
            for _ in range(MOST_HEADERS):
                if not (info := archive.next()):
                    return _require_end(stream, end)
                if info.sparse is not None:
                    raise NotImplementedError("it holds sparse files")
                yield info
                end = info.offset_data + (info.size + -info.size % tarfile.BLOCKSIZE if info.isfile() else 0)


def _require_end(stream: IO[bytes], end: int) -> None:
    """tarfile takes a damaged or missing header for the end of the archive, which would lose the rest."""
    cut_short, rest = stream.tell() < end + tarfile.BLOCKSIZE, stream.read(MOST_PADDING)
    if cut_short or any(rest[: tarfile.BLOCKSIZE]):
        raise tarfile.ReadError(f"it is damaged or cut short at byte {end:,}")
    # Zeros mark the end, but they also fill an unfinished download and lie between tars that were joined.
    if len(rest) == MOST_PADDING or b"ustar" in rest:
        raise tarfile.ReadError(f"it goes on after its end mark at byte {end:,}")
