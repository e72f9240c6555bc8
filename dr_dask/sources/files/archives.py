"""The members of zip and tar archives."""

import io
import posixpath
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

from dr_dask.errors import InputError
from dr_dask.sources import hashes, names
from dr_dask.sources.damage import DAMAGED_ARCHIVE, is_damage
from dr_dask.sources.files import tar_headers
from dr_dask.sources.files.reader import COMPRESSED_TAR, TAR, uncompressed
from dr_dask.sources.files.sniffing import looks_like_image
from dr_dask.store.location import Location

LONGEST_COMPANION = 2**18
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


class Member(NamedTuple):
    name: str
    role: str
    """image, companion, link or other. Later also note, doubt, and a table's entry, path and held."""
    detail: Any = None
    """An image's `File` without the url; a companion's text; a link's target; a note's `Note`."""


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def members(archive: Location) -> Iterator[Member]:
    scan = _zip_members if is_zip(archive.name) else _tar_members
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
    for header in tar_headers.headers(stream):
        name = _tidy(header.name)
        if header.kind in tar_headers.FILES and not header.name.endswith("/"):
            yield _tar_member(name, stream, header, TAR if stream is file else COMPRESSED_TAR)
        elif header.kind in (tar_headers.HARD_LINK, tar_headers.SYMBOLIC_LINK):
            folder = posixpath.dirname(name) if header.kind == tar_headers.SYMBOLIC_LINK else ""
            yield Member(name, "link", _tidy(posixpath.join(folder, header.link)))


def _tar_member(name: str, stream: IO[bytes], header: tar_headers.Header, method: int) -> Member:
    """A tar has no checksums, and times that are often fixed, so only its content tells a changed member."""
    head = stream.read(min(header.size, LONGEST_COMPANION))
    found = member(name, partial(io.BytesIO, head), ())
    if found.role != "image":
        return found
    rest = (stream.read(min(left, 2**20)) for left in range(header.size - len(head), 0, -(2**20)))
    checksum = hashes.of_pieces(chain([head], rest)) >> 1
    return Member(name, "image", (header.size, method, header.offset, 0, checksum))
