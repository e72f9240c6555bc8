"""Finding the image files of a folder, a glob, an archive or a list of paths."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from fsspec.utils import glob_translate

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources import hashes, names
from dr_dask.sources.files import archives
from dr_dask.sources.files.reading import MISSING, File
from dr_dask.sources.files.sniffing import looks_like_image
from dr_dask.sources.images import is_image
from dr_dask.store.folder import MARKER
from dr_dask.store.location import Entry, Location
from dr_dask.store.receipts import name_for

_PACKED = "archives that must be unpacked first, being of another kind or inside an archive"
_BROKEN = "links that lead nowhere"


class Found(NamedTuple):
    path: str
    file: File
    stamp: str
    label: str = ""


def is_glob(location: Location) -> bool:
    return names.has_wildcard(location.url) and not location.exists()


def glob_root(location: Location) -> Location:
    """The deepest folder that is meant literally."""
    while is_glob(location):
        location = location.parent
    return location


def listing_name(content: bytes) -> str:
    """A kept listing is named for its content, which is how damage shows."""
    return f"{hashes.of_bytes(content):016x}.gz"


@dataclass
class Lister:
    folder: Path
    """For temporary files."""
    store: Location | None
    skipped: int = 0
    listings: dict[str, Path | None] = field(default_factory=dict)
    """Each archive's listing, by the key to keep it under. None for one that the store has."""
    _unread: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, str] = field(default_factory=dict)

    def find(self, source: Location) -> Iterator[Found]:
        if is_glob(source):
            return self._glob(source)
        entry = source.entry()
        if entry.is_folder:
            return self._files(_walk(source, "", lambda _: True))
        if names.is_archive(entry.name):
            return self._members(source, entry, "")
        return self._files(iter([(entry.name, source.url, entry)]))

    def listed(self, path_list: Location, job: Job) -> Iterator[Found]:
        """The files that a list names. One that is missing will be rejected when it is read."""
        from dr_dask.sources.labels.files import read_labels

        if job.labels or job.label_pattern:  # then the options name no columns of the list
            job = Job(label_column="none")
        first, any_there = None, False
        for record in read_labels(path_list, job):
            path = (record.id or "").replace("\\", "/").removeprefix("./")
            if names.is_clutter("/".join(path.split("/")[-2:])):  # the whole collection may lie in a cache
                self.skipped += 1
                continue
            location = Location.of(
                path if path.startswith("/") or "://" in path else f"{path_list.parent}/{path}"
            )
            entry = Entry(path, False, MISSING, "")
            with suppress(FileNotFoundError, NotADirectoryError):
                entry = location.entry()
            first, any_there = first or location, any_there or entry.size != MISSING
            yield Found(path, File(location.url, entry.size), entry.stamp)
        if first and not any_there:
            raise InputError(
                f"No file that {path_list.name} lists exists, such as {first}. Paths start at the list's "
                "folder. If it holds labels, give the images' folder as the source and it as --labels."
            )

    def warn(self) -> None:
        """Of what was skipped and may stand for many images."""
        for what, count in self._unread.items():
            example = printable(self._examples[what])
            log.warning("ingest: skipped %s: %s, such as '%s'", what, f"{count:,}", example)

    def _skip(self, path: str, broken: bool = False) -> None:
        self.skipped += 1
        if (broken or names.may_hold_images(path)) and not names.is_clutter(path):
            what = _BROKEN if broken else _PACKED
            self._unread[what] += 1
            self._examples.setdefault(what, names.as_id(path))

    def _glob(self, source: Location) -> Iterator[Found]:
        root = glob_root(source)
        pattern = source.url.removeprefix(root.url).lstrip("/")
        pattern = re.sub(r"\*\*+(?=[^/*])", "**/*", pattern)  # **.jpg
        pattern = "/".join(part if part == "**" else re.sub(r"\*+", "*", part) for part in pattern.split("/"))
        leading = pattern.partition("**")[0].split("/")[: -1 if "**" in pattern else None]
        matches = re.compile(f"{glob_translate(pattern)}|{glob_translate(pattern + '/**')}").match
        walk = _walk(root, "", lambda path: all(map(fnmatchcase, path.split("/"), leading)))
        return self._files(item for item in walk if matches(item[0]))

    def _files(self, walk: Iterator[tuple[str, str, Entry]]) -> Iterator[Found]:
        for path, url, entry in walk:
            if names.is_clutter(path):
                self.skipped += 1
            elif is_image(entry.name):
                yield Found(path, File(url, entry.size), entry.stamp)
            elif names.is_archive(entry.name):
                yield from self._members(Location(url), entry, f"{path}/")
            elif looks_like_image(entry.name, Location(url).open if entry.size else None):
                yield Found(path, File(url, entry.size), entry.stamp)
            else:
                self._skip(path, url.startswith("/") and not os.path.exists(url))

    def _members(self, archive: Location, entry: Entry, prefix: str) -> Iterator[Found]:
        key = name_for(archive.url, entry.size, entry.stamp)
        listing, self.listings[key] = self.folder / key, None
        if not self._recall(key, listing):
            archives.write_listing(archive, listing)
            self.listings[key] = listing
        for name, file, label in archives.read_listing(archive, listing):
            if file is None:
                self._skip(prefix + name)
            else:
                yield Found(prefix + name, file, str(file.checksum), label)

    def _recall(self, key: str, listing: Path) -> bool:
        if self.store is None:
            return False
        kept = self.store / f"cache/listings/{key}"
        for entry in kept.entries():
            content = (kept / entry.name).read_bytes()
            if entry.name == listing_name(content):
                listing.write_bytes(content)
                return True
        return False


def _walk(
    folder: Location, prefix: str, enter: Callable[[str], bool], above: tuple[str, ...] = ()
) -> Iterator[tuple[str, str, Entry]]:
    """(relative path, url, entry) of each file. Links are followed, except back to a folder above."""
    real = os.path.realpath(folder.url) if folder.is_local else folder.url
    if any(f"{ancestor}/".startswith(f"{real.rstrip('/')}/") for ancestor in above):
        return
    if (folder / MARKER).exists():
        return
    base = (folder / "").url
    for entry in folder.entries():
        path = prefix + entry.name
        if not entry.is_folder:
            yield path, base + entry.name, entry
        elif enter(path):
            try:
                yield from _walk(folder / entry.name, f"{path}/", enter, (*above, real))
            except PermissionError:
                if not names.is_clutter(f"{path}/"):  # lost+found is closed to users
                    raise
