"""Finding the images of a folder, a glob, an archive, a table or a list, and what lies beside them."""

import os
import re
import sqlite3
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from multiprocessing.pool import ThreadPool
from typing import Any

from dr_dask.errors import InputError
from dr_dask.progress import log, printable
from dr_dask.sources import names, walking
from dr_dask.sources.files import archives, unread
from dr_dask.sources.files.archives import Member
from dr_dask.sources.files.catalog import Found
from dr_dask.sources.files.companions import Fields, Note, Notes
from dr_dask.sources.files.listings import Container, Listings, MemberListing
from dr_dask.sources.files.reader import MISSING, File
from dr_dask.sources.files.sniffing import looks_like_image
from dr_dask.sources.images import is_image
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.request import Request
from dr_dask.sources.walking import Walked
from dr_dask.store.location import Entry, Location

REMOTE_THREADS = 8
_METADATA = ("metadata.jsonl", "metadata.csv")
_PACKED = "archives that must be unpacked first, being of another kind or inside an archive"
_PACKED_METADATA = "metadata files, whose labels are read only once their archive is unpacked"
_BROKEN = "links that lead nowhere"


class Lister:
    def __init__(self, request: Request, source: Location) -> None:
        self.source, self._request, self._job = source, request, request.job
        self.fields = Fields(request.job, request.need_labels, Pseudonyms.of(request.store))
        self.notes, self.skipped = Notes(request.database), 0
        self.tables: list[str] = []
        """The paths of the tables that hold images."""
        self.page_bytes = 0
        self.names_files = False
        """Whether a table gives the paths of images, which may lie anywhere."""
        self.unread = ""
        """What to do with the first skipped file that is of a known format."""
        self._excluded = walking.exclusion(source, request.job.exclude)
        self._doubtful, self._examples = Counter[str](), dict[str, str]()
        request.database.execute("CREATE TABLE listings (key, content)")

    def find(self) -> Iterator[Found]:
        put_aside: list[Walked] = []
        for member in self.fields.of_members(self._loose(put_aside), self.source.name):
            if member.role != "image":
                self._note(member, "")
            elif not self._job.image_column or self._is_wanted(member.name):
                yield member.detail
        containers = list(self._containers(put_aside))
        for container, listing in zip(containers, self._listings(containers), strict=True):
            content = listing.content if listing.is_new else None
            self._request.database.execute("INSERT INTO listings VALUES (?, ?)", (listing.key, content))
            yield from (self._rows if container.kind == "table" else self._members)(container, listing)

    def listed(self) -> Iterator[Found]:
        """The files that the source, a list, names. One that is missing will be rejected when it is read."""
        from dr_dask.sources.labels.files import read_labels

        first, any_there = None, False
        job = self.fields.job if self._job.labels or self._job.label_pattern else self._job
        for record in read_labels(self.source, job, None, False):
            path = names.as_path(record.id or "")
            near = "/".join(path.split("/")[-2:])  # the whole collection may lie in a cache
            if names.is_clutter(near) or self._excluded(path):
                self.skipped += 1
                continue
            found = Found(path, *_named_file(self.source, path))
            first, any_there = first or found.file.url, any_there or found.file.size != MISSING
            yield found
        if first and not any_there:
            raise InputError(
                f"No file that {self.source.name} lists exists, such as {first}. Paths start at the list's "
                "folder. If it holds labels, give the images' folder as the source and it as --labels."
            )

    def warn(self) -> None:
        """Of what was skipped and may stand for many images."""
        for what, count in self._doubtful.items():
            example = printable(self._examples[what])
            log.warning("ingest: skipped %s: %s, such as '%s'", what, f"{count:,}", example)

    def listings(self) -> sqlite3.Cursor:
        """(key, content) of each listing, with no content for one that the store has."""
        return self._request.database.execute("SELECT key, content FROM listings")

    def _loose(self, put_aside: list[Walked]) -> Iterator[Member]:
        """The files, but for archives and tables."""
        for walked in self._request.crew.walk(self.source):
            path, url, entry = walked
            if names.is_clutter(path) or self._excluded(path):
                self.skipped += 1
            elif is_image(path):
                yield Member(path, "image", Found(path, File(url, entry.size), entry.stamp))
            elif url.startswith("/") and not os.path.exists(url) and not names.is_container(path):
                self._skip(path, _BROKEN)
            elif entry.name == "metadata.parquet" and _names_files(Location(url)):
                self.skipped += 1
                yield from self._metadata(Location(url), path.removesuffix(entry.name))
            elif names.is_container(path):
                put_aside.append(walked)
            elif entry.is_folder or not entry.size:
                self._skip(path)
            elif entry.name in _METADATA:
                self._skip(path)
                yield from self._metadata(Location(url), path.removesuffix(entry.name))
            elif names.is_companion(path):
                with suppress(PermissionError):
                    yield archives.member(path, Location(url).open, ())
            elif looks_like_image(entry.name, Location(url).open):
                yield Member(path, "image", Found(path, File(url, entry.size), entry.stamp))
            else:
                self._skip(path)

    @property
    def packed_metadata(self) -> str | None:
        """A metadata file within an archive, if there is one."""
        return self._examples.get(_PACKED_METADATA)

    def _metadata(self, file: Location, folder: str) -> Iterator[Member]:
        if not self._job.labels and _names_files(file):
            yield from self.fields.of_table(file, "file_name", folder)

    def _containers(self, files: list[Walked]) -> Iterator[Container]:
        """A Parquet file beside a numbered shard of its name describes that shard's samples."""
        indexes = set()
        for path, url, entry in files:
            if names.is_archive(path):
                yield Container("archive", url, entry, self._prefix(path, url))
                stem = names.without_archive_suffix(url)
                if stem[-1].isdigit() and (index := Location(f"{stem}.parquet")).exists():
                    indexes.add(index.url)
                    yield Container("index", index.url, index.entry(), self._prefix(path, url))
        for path, url, entry in files:
            stem = url.rpartition(".")[0]
            if names.is_archive(path):
                continue
            if url in indexes or not self._request.takes_images:
                self.skipped += 1
            elif stem[-1].isdigit() and path != self.source.name and Location(stem).exists():
                self.skipped += 1
                yield Container("index", url, entry, f"{path.rpartition('.')[0]}/")
            else:
                yield Container("table", url, entry, self._prefix(path, url))

    def _prefix(self, path: str, url: str) -> str:
        return "" if url == self.source.url else f"{path}/"

    def _listings(self, containers: list[Container]) -> Iterator[MemberListing]:
        """Once making them has taken long, the crew stores the others, and they are read from there."""
        listings, crew, spent = Listings(self._request.store, self.fields), self._request.crew, 0.0
        left = deque(containers)
        with closing(self._own_listings(listings, containers)) as own:
            while left and (spent < crew.patience or len(left) == 1):
                started, listing, _ = time.monotonic(), next(own), left.popleft()
                spent += (time.monotonic() - started) if listing.is_new else 0
                yield listing
        for container, doubt in zip(left, crew.map(self.source, listings.save, left), strict=True):
            yield listings.of(container)._replace(doubt=doubt)

    def _own_listings(
        self, listings: Listings, containers: list[Container]
    ) -> Generator[MemberListing, None, None]:
        """A remote store gives several streams more than one."""
        if self.source.is_local:
            yield from map(listings.of, containers)
            return
        with ThreadPool(REMOTE_THREADS) as threads:
            yield from threads.imap(listings.of, containers)

    def _members(self, archive: Container, listing: MemberListing) -> Iterator[Found]:
        for member in listing.members():
            if member.role != "image":
                self._note(member, archive.prefix)
            elif self._is_wanted(path := archive.prefix + member.name):
                file = File(archive.url, *member.detail)
                yield Found(path, file, str(file.checksum))

    def _rows(self, table: Container, listing: MemberListing) -> Iterator[Found]:
        """They keep their order, and the tables have the order of their numbers."""
        rows, place = 0, names.in_number_order(table.prefix)
        for name, role, detail in listing.members():
            if role == "entry":
                self.notes.add(Member(name, role, detail), table.prefix)
            elif role == "held":
                self.page_bytes = max(self.page_bytes, detail)
            else:
                file, stamp = self._row(table, role, detail)
                yield Found(table.prefix + name, file, stamp, f"{place}{rows:012}")
                rows += 1
        if rows:
            self.tables.append(table.prefix.rstrip("/"))
        else:
            self.skipped += 1

    def _row(self, table: Container, role: str, detail: Any) -> tuple[File, str]:
        if role == "path":
            self.names_files = True
            return _named_file(Location(table.url), detail)
        file = File(table.url, *detail)
        return file, f"{table.entry.stamp} {file.column}"

    def _is_wanted(self, path: str) -> bool:
        """--image-column names a sample's member by what follows its first dot: input.jpg, input or jpg."""
        column = self._job.image_column
        wanted = not self._excluded(path) and (not column or f".{column}." in f"{path.rpartition('/')[2]}.")
        self.skipped += not wanted
        return wanted

    def _note(self, member: Member, prefix: str) -> None:
        if member.role == "other":
            is_metadata = member.name.rpartition("/")[2] in _METADATA
            self._skip(prefix + member.name, _PACKED_METADATA if is_metadata else _PACKED)
        else:
            self.notes.add(member, prefix)

    def _skip(self, path: str, what: str = _PACKED) -> None:
        self.skipped += 1
        if names.is_clutter(path):
            return
        self.unread = self.unread or unread.explanation(names.as_id(path)) or ""
        if path.endswith(".txt"):  # a caption gives no label, but shows that its image is a sample
            self.notes.add(Member(path, "note", Note()))
        elif what != _PACKED or names.may_hold_images(path):
            self._doubtful[what] += 1
            self._examples.setdefault(what, names.as_id(path))


def _names_files(metadata: Location) -> bool:
    """In Hugging Face's image folders, it has a column called file_name."""
    if names.is_columnar(metadata.name):
        from dr_dask.sources.files.image_tables import has_column

        return has_column(metadata, "file_name")
    with metadata.open() as stream:
        return re.search(rb"\bfile_name\b", stream.readline(2**20)) is not None


def _named_file(table: Location, path: str) -> tuple[File, str]:
    """The file that a cell of this table names, and its stamp."""
    location = Location.of(path if path.startswith("/") or "://" in path else f"{table.parent}/{path}")
    entry = Entry(path, False, MISSING, "")
    with suppress(FileNotFoundError, NotADirectoryError):
        entry = location.entry()
    return File(location.url, entry.size), entry.stamp
