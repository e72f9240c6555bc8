"""One task's share of finding images among files or in archives and tables, and what lies beside them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain
from operator import iadd
from typing import Any

from dr_dask.sources import names
from dr_dask.sources.crew import Listed
from dr_dask.sources.files import archives, unread
from dr_dask.sources.files.archives import Member
from dr_dask.sources.files.catalog import record_of
from dr_dask.sources.files.companions import Note, note_record
from dr_dask.sources.files.listings import VAGUE_DOUBT, Container, Listings, MemberListing
from dr_dask.sources.files.reader import MISSING, File
from dr_dask.sources.files.sniffing import looks_like_image
from dr_dask.sources.images import is_image
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.sources.sorting import EVERYTHING, Run, Sorter
from dr_dask.sources.walking import Walked
from dr_dask.store.location import Location

PACKED_METADATA = "metadata files, whose labels are read only once their archive is unpacked"
_METADATA = ("metadata.jsonl", "metadata.csv")
_PACKED = "archives that must be unpacked first, being of another kind or inside an archive"
_BROKEN = "links that lead nowhere"


@dataclass
class Findings:
    """Nothing in it grows with the files, but for the runs' samples."""

    files: list[Run] = field(default_factory=list)
    rows: list[Run] = field(default_factory=list)
    """The images in tables."""
    notes: list[Run] = field(default_factory=list)
    containers: list[Walked] = field(default_factory=list)
    json_files: list[Shelved] = field(default_factory=list)
    listings: list[str] = field(default_factory=list)
    """Their keys."""
    tables: list[str] = field(default_factory=list)
    """The paths of the tables that hold images."""
    doubts: list[Callable[[], str]] = field(default_factory=list)
    """The first gives the full text, where the `doubt` among the examples is from a kept listing."""
    page_bytes: list[int] = field(default_factory=list)
    skipped: int = 0
    named: int = 0
    """The images of which a table or a list gives the paths, and which may lie anywhere."""
    missing: int = 0
    doubtful: Counter[str] = field(default_factory=Counter)
    """What was skipped and may stand for many images."""
    examples: dict[str, str] = field(default_factory=dict)
    """The first of each of those; and the first `missing` file, `unread` format and `doubt` about fields."""

    def full_doubt(self) -> str:
        doubt = self.examples.get("doubt", "")
        return self.doubts[0]() if doubt == VAGUE_DOUBT else doubt

    def add(self, others: Iterable["Findings"]) -> None:
        for other in others:
            self.examples = other.examples | self.examples
            for name in {one.name for one in fields(self)} - {"examples"}:
                setattr(self, name, iadd(getattr(self, name), getattr(other, name)))


@dataclass
class Lister:
    """Each public method is a task, to be run on a fresh copy."""

    source: Location
    listings: Listings
    excluded: Callable[[str], object]
    shelf: Shelf
    _found: Findings = field(init=False, default_factory=Findings)

    def __post_init__(self) -> None:
        self._fields, self._job = self.listings.fields, self.listings.fields.asked
        self._files, self._rows, self._notes = (Sorter(self.shelf) for _ in range(3))

    def among(self, pieces: Sequence[Listed]) -> Findings:
        """Archives, tables and .json files are only put aside."""
        members = chain.from_iterable(self._loose(piece.walk()) for piece in pieces)
        for member in self._fields.of_members(members, self.source.name):
            if member.role != "image":
                self._note(member, "")
            elif not self._job.image_column or self._is_wanted(member.name):
                self._files.add(record_of(member.name, *member.detail))
        return self._findings()

    def in_json(self, found: Findings) -> Findings:
        """One task reads them all, since all together tell which field is the label."""
        images = (Member(record[1], "image") for record in EVERYTHING.records(found.files))
        files = chain.from_iterable(some.load() for some in found.json_files)
        companions = chain.from_iterable(_companion(names.as_id(path), url) for path, url in files)
        for member in self._fields.of_members(chain(images, companions), self.source.name):
            if member.role != "image":
                self._note(member, "")
        return self._findings()

    def within(self, containers: Sequence[Container]) -> Findings:
        return self.in_listings(zip(containers, filter(None, map(self.listings.of, containers)), strict=True))

    def in_listings(self, listings: Iterable[tuple[Container, MemberListing]]) -> Findings:
        for container, listing in listings:
            self._found.listings.append(listing.key)
            (self._table if container.kind == "table" else self._archive)(container, listing)
            if self._found.examples.get("doubt") == VAGUE_DOUBT and not self._found.doubts:
                self._found.doubts.append(partial(self.listings.doubt_in, container))
        return self._findings()

    def named_by(self, lists: Sequence[Shelved]) -> Findings:
        """The files of these paths. One that is missing will be rejected when it is read."""
        for path in chain.from_iterable(some.load() for some in lists):
            near = "/".join(path.split("/")[-2:])  # the whole collection may lie in a cache
            if names.is_clutter(near) or self.excluded(path):
                self._found.skipped += 1
            else:
                self._files.add(record_of(path, *self._named_file(self.source, path)))
        return self._findings()

    def _findings(self) -> Findings:
        return replace(
            self._found, files=self._files.runs(), rows=self._rows.runs(), notes=self._notes.runs()
        )

    def _loose(self, files: Iterable[Walked]) -> Iterator[Member]:
        json_files = []
        for walked in files:
            path, url, entry = walked
            if names.is_clutter(path) or self.excluded(path):
                self._found.skipped += 1
            elif is_image(path):
                yield Member(path, "image", (File(url, entry.size), entry.stamp))
            elif url.startswith("/") and not os.path.exists(url) and not names.is_container(path):
                self._skip(path, _BROKEN)
            elif entry.name == "metadata.parquet" and _names_files(Location(url)):
                self._found.skipped += 1
                yield from self._metadata(Location(url), path.removesuffix(entry.name))
            elif names.is_container(path):
                self._found.containers.append(walked)
            elif entry.is_folder or not entry.size:
                self._skip(path)
            elif entry.name in _METADATA:
                self._skip(path)
                yield from self._metadata(Location(url), path.removesuffix(entry.name))
            elif path.endswith(".json"):
                json_files.append((path, url))
            elif names.is_companion(path):
                yield from _companion(path, url)
            elif looks_like_image(entry.name, Location(url).open):
                yield Member(path, "image", (File(url, entry.size), entry.stamp))
            else:
                self._skip(path)
        self._found.json_files += self.shelf.put([json_files] if json_files else [])

    def _metadata(self, file: Location, folder: str) -> Iterator[Member]:
        if not self._job.labels and _names_files(file):
            yield from self._fields.of_table(file, "file_name", folder)

    def _archive(self, archive: Container, listing: MemberListing) -> None:
        for member in listing.members():
            if member.role != "image":
                self._note(member, archive.prefix)
            elif self._is_wanted(path := archive.prefix + member.name):
                file = File(archive.url, *member.detail)
                self._files.add(record_of(path, file, str(file.checksum)))

    def _table(self, table: Container, listing: MemberListing) -> None:
        """Its rows keep their order, and the tables have the order of their numbers."""
        rows, start, place = 0, names.in_number_order(table.prefix), ""
        for member in listing.members():
            name, role, detail = member
            if role == "entry":  # of the row before it
                self._notes.add(note_record(place, member))
            elif role == "held":
                self._found.page_bytes.append(detail)
            else:
                rows, place = rows + 1, f"{start}{rows:012}"
                self._rows.add(record_of(table.prefix + name, *self._cell(table, role, detail), place))
        if rows:
            self._found.tables.append(table.prefix.rstrip("/"))
        else:
            self._found.skipped += 1

    def _cell(self, table: Container, role: str, detail: Any) -> tuple[File, str]:
        if role == "path":
            return self._named_file(Location(table.url), detail)
        file = File(table.url, *detail)
        return file, f"{table.entry.stamp} {file.column}"

    def _named_file(self, table: Location, path: str) -> tuple[File, str]:
        """The file that a cell of this table names, and its stamp."""
        location = Location.of(path if path.startswith("/") or "://" in path else f"{table.parent}/{path}")
        self._found.named += 1
        try:
            entry = location.entry()
        except (FileNotFoundError, NotADirectoryError):
            self._found.missing += 1
            self._found.examples.setdefault("missing", location.url)
            return File(location.url, MISSING), ""
        return File(location.url, entry.size), entry.stamp

    def _is_wanted(self, path: str) -> bool:
        """--image-column names a sample's member by what follows its first dot: input.jpg, input or jpg."""
        column = self._job.image_column
        wanted = not self.excluded(path) and (not column or f".{column}." in f"{path.rpartition('/')[2]}.")
        self._found.skipped += not wanted
        return wanted

    def _note(self, member: Member, prefix: str) -> None:
        if member.role == "other":
            is_metadata = member.name.rpartition("/")[2] in _METADATA
            self._skip(prefix + member.name, PACKED_METADATA if is_metadata else _PACKED)
        elif member.role == "doubt":
            self._found.examples.setdefault("doubt", member.detail)
        else:
            self._notes.add(note_record(prefix + member.name, member))

    def _skip(self, path: str, what: str = _PACKED) -> None:
        found = self._found
        found.skipped += 1
        if names.is_clutter(path):
            return
        if "unread" not in found.examples and (explanation := unread.explanation(names.as_id(path))):
            found.examples["unread"] = explanation
        if path.endswith(".txt"):  # a caption gives no label, but shows that its image is a sample
            self._note(Member(path, "note", Note()), "")
        elif what != _PACKED or names.may_hold_images(path):
            found.doubtful[what] += 1
            found.examples.setdefault(what, names.as_id(path))


def _companion(path: str, url: str) -> Iterator[Member]:
    with suppress(PermissionError):
        yield archives.member(path, Location(url).open, ())


def _names_files(metadata: Location) -> bool:
    """In Hugging Face's image folders, it has a column called file_name."""
    if names.is_columnar(metadata.name):
        from dr_dask.sources.files.image_tables import has_column

        return has_column(metadata, "file_name")
    with metadata.open() as stream:
        return re.search(rb"\bfile_name\b", stream.readline(2**20)) is not None
