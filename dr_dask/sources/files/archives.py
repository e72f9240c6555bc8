"""The members of zip and tar archives. A listing is a file, so that it can be kept for the next run."""

import gzip
import io
import json
import posixpath
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

from dr_dask.errors import InputError
from dr_dask.sources import hashes, names
from dr_dask.sources.files.reading import COMPRESSED_TAR, DAMAGED_ARCHIVE, TAR, File, is_damage
from dr_dask.sources.files.sniffing import looks_like_image
from dr_dask.store.location import Location

LONGEST_LABEL = 1024
MOST_PADDING = 4 * 2**20
"""Bytes after the end of a tar."""
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


class Member(NamedTuple):
    name: str
    role: str
    """image, label (a WebDataset .cls file), link or other."""
    detail: Any = None
    """An image's `File` without the url; a label's text; a link's target."""


def write_listing(archive: Location, listing: Path) -> None:
    scan = _zip_members if archive.name.lower().endswith(".zip") else _tar_members
    try:
        with archive.open() as file, gzip.open(listing, "wt", compresslevel=1) as lines:
            lines.writelines(json.dumps(member) + "\n" for member in scan(file))
    except (*DAMAGED_ARCHIVE, OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and not is_damage(error):
            raise
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{archive} cannot be read as an archive ({cause}). Replace or unpack it.") from None


def read_listing(archive: Location, listing: Path) -> Iterator[tuple[str, File | None, str]]:
    """(name, the file if it is an image, its label if the archive has one) for all but the label files."""
    labels: dict[str, str] = {}
    links: dict[str, list[str]] = {}
    for member in _members(listing):
        if member.role == "label":
            labels[member.name.removesuffix(".cls")] = member.detail
        elif member.role == "link":
            links.setdefault(member.detail, []).append(member.name)
    for member in _members(listing):
        if member.role in ("image", "other"):
            file = File(archive.url, *member.detail) if member.detail else None
            for name in (member.name, *links.pop(member.name, ())):
                yield name, file, _label_of(name, labels) if labels else ""
    yield from ((name, None, "") for dangling in links.values() for name in dangling)


def _members(listing: Path) -> Iterator[Member]:
    with gzip.open(listing, "rt") as lines:
        yield from (Member(*json.loads(line)) for line in lines)


def _label_of(name: str, labels: dict[str, str]) -> str:
    folder, base = posixpath.split(name)
    sample = posixpath.join(folder, base.partition(".")[0])
    return labels.get(posixpath.splitext(name)[0]) or labels.get(sample, "")


def _member(name: str, opener: Callable[[], Any], place: tuple[int, ...]) -> Member:
    if names.is_clutter(name):
        return Member(name, "other")
    if name.endswith(".cls"):
        with opener() as file:
            return Member(name, "label", file.read(LONGEST_LABEL).decode("utf-8-sig", "replace").strip())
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
                yield _member(_tidy(name), partial(archive.open, info), place)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so, and some Windows tools write backslashes."""
    name = info.filename
    if not info.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/") if info.create_system == 0 else name


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end of the archive, which would lose the rest."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(f"it is damaged or cut short at byte {archive.offset:,}") from None


def _tar_member(name: str, archive: tarfile.TarFile, info: tarfile.TarInfo, method: int) -> Member:
    """A tar has no checksums, and times that are often fixed, so only its content tells a changed member."""
    file = archive.extractfile(info)
    assert file
    head = file.read(LONGEST_LABEL)
    member = _member(name, partial(io.BytesIO, head), ())
    if member.role != "image":
        return member
    checksum = hashes.of_pieces(chain([head], iter(partial(file.read, 2**20), b""))) >> 1
    return member._replace(detail=(info.size, method, info.offset_data, 0, checksum))


def _tar_members(file: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=file, tarinfo=_StrictHeader, encoding="utf-8") as archive:
        method = TAR if archive.fileobj is file else COMPRESSED_TAR
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            name = _tidy(info.name)
            if info.issparse():
                raise NotImplementedError("it holds sparse files")
            if info.isfile():
                yield _tar_member(name, archive, info, method)
            elif info.islnk() or info.issym():
                folder = posixpath.dirname(name) if info.issym() else ""
                yield Member(name, "link", _tidy(posixpath.join(folder, info.linkname)))
        # Zeros mark the end, but they also fill an unfinished download and lie between tars that were joined.
        rest = archive.fileobj.read(MOST_PADDING)
        if len(rest) == MOST_PADDING or b"ustar" in rest:
            raise tarfile.ReadError(f"it goes on after its end mark at byte {archive.offset:,}")
