"""Finding the images of a folder, a glob, an archive or a list of paths, and what lies beside them."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.pool import ThreadPool

from dr_dask.errors import InputError
from dr_dask.progress import log, printable
from dr_dask.sources import names
from dr_dask.sources.files import archives, walking
from dr_dask.sources.files.archives import Member
from dr_dask.sources.files.catalog import Found
from dr_dask.sources.files.companions import Fields, Note, Notes
from dr_dask.sources.files.listings import Listing, Listings
from dr_dask.sources.files.reader import MISSING, File
from dr_dask.sources.files.sniffing import looks_like_image
from dr_dask.sources.files.walking import Walked
from dr_dask.sources.images import is_image
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.request import Request
from dr_dask.store.location import Entry, Location

REMOTE_THREADS = 8
_PACKED = "archives that must be unpacked first, being of another kind or inside an archive"
_BROKEN = "links that lead nowhere"


class Lister:
    def __init__(self, request: Request, source: Location) -> None:
        self.source, self._database, self._store = source, request.database, request.store
        self._job = request.job
        self.fields = Fields(request.job, request.need_labels, Pseudonyms.of(request.store))
        self.notes, self.skipped = Notes(self._database), 0
        self._excluded = walking.exclusion(source, request.job.exclude)
        self._unread, self._examples = Counter[str](), dict[str, str]()
        self._database.execute("CREATE TABLE listings (key, content)")

    def find(self) -> Iterator[Found]:
        containers: list[Walked] = []
        loose = self.fields.of_members(self._loose(containers), self.source.name)
        for member in loose:
            if member.role == "image":
                yield member.detail
            else:
                self._note(member, "")
        for container, listing in zip(containers, self._listings(containers), strict=True):
            yield from self._members(container, listing)

    def listed(self) -> Iterator[Found]:
        """The files that the source, a list, names. One that is missing will be rejected when it is read."""
        from dr_dask.sources.labels.files import read_labels

        first, any_there, path_list = None, False, self.source
        job = self.fields.job if self._job.labels or self._job.label_pattern else self._job
        for record in read_labels(path_list, job, None, False):
            path = names.as_path(record.id or "")
            near = "/".join(path.split("/")[-2:])  # the whole collection may lie in a cache
            if names.is_clutter(near) or self._excluded(path):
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

    def listings(self) -> sqlite3.Cursor:
        """(key, content) of each listing, with no content for one that the store has."""
        return self._database.execute("SELECT key, content FROM listings")

    def _loose(self, containers: list[Walked]) -> Iterator[Member]:
        """The files outside archives, which are put aside in `containers`."""
        for walked in walking.walk(self.source):
            path, url, entry = walked
            if names.is_clutter(path) or self._excluded(path):
                self.skipped += 1
            elif is_image(path):
                yield Member(path, "image", Found(path, File(url, entry.size), entry.stamp))
            elif names.is_archive(path):
                containers.append(walked)
            elif url.startswith("/") and not os.path.exists(url):
                self._skip(path, _BROKEN)
            elif entry.is_folder or not entry.size:
                self._skip(path)
            elif names.is_companion(path):
                with suppress(PermissionError):
                    yield archives.member(path, Location(url).open, ())
            elif looks_like_image(entry.name, Location(url).open):
                yield Member(path, "image", Found(path, File(url, entry.size), entry.stamp))
            else:
                self._skip(path)

    def _listings(self, containers: list[Walked]) -> Iterator[Listing]:
        """A remote store gives several streams more than one."""
        listings = Listings(self._store, self.fields)
        if self.source.is_local:
            yield from map(listings.of, containers)
            return
        with ThreadPool(REMOTE_THREADS) as threads:
            yield from threads.imap(listings.of, containers)

    def _members(self, container: Walked, listing: Listing) -> Iterator[Found]:
        content = listing.content if listing.is_new else None
        self._database.execute("INSERT INTO listings VALUES (?, ?)", (listing.key, content))
        prefix = "" if container.url == self.source.url else f"{container.path}/"
        for member in listing.members():
            if member.role != "image":
                self._note(member, prefix)
            elif self._excluded(prefix + member.name):
                self.skipped += 1
            else:
                file = File(container.url, *member.detail)
                yield Found(prefix + member.name, file, str(file.checksum))

    def _note(self, member: Member, prefix: str) -> None:
        if member.role == "other":
            self._skip(prefix + member.name)
        else:
            self.notes.add(member, prefix)

    def _skip(self, path: str, what: str = _PACKED) -> None:
        self.skipped += 1
        if path.endswith(".txt"):  # a caption gives no label, but shows that its image is a sample
            self.notes.add(Member(path, "note", Note()))
        elif (what == _BROKEN or names.may_hold_images(path)) and not names.is_clutter(path):
            self._unread[what] += 1
            self._examples.setdefault(what, names.as_id(path))
