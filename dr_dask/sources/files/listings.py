"""What an archive or a table of images holds. Listings are kept, so that an unchanged one stays closed."""

import gzip
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

from dr_dask.sources import hashes
from dr_dask.sources.damage import DAMAGED_ARCHIVE
from dr_dask.sources.files import archives
from dr_dask.sources.files.archives import Member
from dr_dask.sources.files.companions import Fields, Note
from dr_dask.store.location import Entry, Location

BATCH_BYTES = 2**18
LARGE_BYTES = 2**28
"""A zip or a table of this size may have a long index, which is loaded before any member is known."""
VAGUE_DOUBT = "The samples' fields do not settle the label. Give --label-column a field's name, or none."


class _TooLong(Exception):
    pass


class Container(NamedTuple):
    kind: str
    """archive, table, or index: a table that describes a shard's samples."""
    url: str
    entry: Entry
    prefix: str
    """Of the ids that it gives or describes."""


class MemberListing(NamedTuple):
    key: str
    content: bytes
    is_new: bool = False
    doubt: str = ""
    """Its full text quotes the fields' values, which must stay out of the cache."""

    def members(self) -> Iterator[Member]:
        """A link comes as the member that it leads to, under its own name."""
        links: dict[str, list[str]] = {}
        for member in self._lines(b'"link"'):
            if member.role == "link":
                links.setdefault(member.detail, []).append(member.name)
        for member in self._lines():
            if member.role == "doubt":
                yield member._replace(detail=self.doubt or VAGUE_DOUBT)
            elif member.role != "link":
                yield member
            if member.role in ("image", "other"):
                yield from (member._replace(name=name) for name in links.pop(member.name, ()))
        yield from (Member(name, "other") for dangling in links.values() for name in dangling)

    def _lines(self, mention: bytes = b"") -> Iterator[Member]:
        """Those without the `mention` may be left out."""
        with gzip.open(io.BytesIO(self.content)) as lines:
            while some := lines.read(BATCH_BYTES) + lines.readline():
                if mention in some:
                    yield from starmap(Member, json.loads(b"[%s]" % some.rstrip().replace(b"\n", b",")))


@dataclass(frozen=True)
class Listings:
    store: Location | None
    saves: bool
    fields: Fields

    def of(self, container: Container, most_bytes: int = -1) -> MemberListing | None:
        """None where it would be longer than the caller wants."""
        job, (kind, url, entry, _) = self.fields.job, container
        columns = job.label_column, job.group_column, job.image_column
        # With a pattern, no field is taken for the groups. With `keep`, a cell may hold several labels.
        choices = bool(job.group_pattern), job.similar_labels == "keep"
        key = hashes.key_for(kind, url, entry.size, entry.stamp, *columns, *choices)
        with_groups = hashes.key_for(key, self.fields.pseudonyms.id)
        with suppress(_TooLong):
            return (
                self._recalled(key, most_bytes)
                or self._recalled(with_groups, most_bytes)
                or self._made(container, key, with_groups, most_bytes)
            )
        return None

    def doubt_in(self, container: Container) -> str:
        """The full text, which a kept listing lacks. It opens the container again."""
        members = self._members(container.kind, Location(container.url))
        return next((member.detail for member in members if member.role == "doubt"), VAGUE_DOUBT)

    @staticmethod
    def _file(store: Location, key: str) -> Location:
        return store / f"cache/listings/{key}/members.gz"

    def _recalled(self, key: str, most_bytes: int) -> MemberListing | None:
        if self.store:
            with suppress(FileNotFoundError), self._file(self.store, key).open() as file:
                if len(content := file.read(most_bytes)) == most_bytes:
                    raise _TooLong
                return MemberListing(key, content) if _is_whole(content) else None
        return None

    def _made(self, container: Container, key: str, key_with_groups: str, most_bytes: int) -> MemberListing:
        is_loaded_whole = container.kind != "archive" or archives.is_zip(container.url)
        if most_bytes > 0 and is_loaded_whole and container.entry.size > LARGE_BYTES:
            raise _TooLong
        content, doubt = io.BytesIO(), ""
        with gzip.open(content, "wt", compresslevel=1) as lines:
            for member in self._members(container.kind, Location(container.url)):
                if member.role == "doubt":
                    doubt, member = member.detail, Member("", "doubt")
                elif member.role in ("note", "entry") and Note(*member.detail).group:
                    key = key_with_groups
                lines.write(json.dumps(member) + "\n")
                if 0 < most_bytes < content.tell():
                    raise _TooLong
        if self.store and self.saves:
            self._file(self.store, key).write_bytes(content.getvalue())
        return MemberListing(key, content.getvalue(), True, doubt)

    def _members(self, kind: str, file: Location) -> Iterator[Member]:
        if kind == "archive":
            return self.fields.of_members(archives.members(file), file.name)
        from dr_dask.sources.files.image_tables import image_rows, sample_rows

        return (image_rows if kind == "table" else sample_rows)(file, self.fields)


def _is_whole(content: bytes) -> bool:
    """gzip's own checksum tells."""
    try:
        with gzip.open(io.BytesIO(content)) as lines:
            return lines.seek(0, io.SEEK_END) > 0
    except (*DAMAGED_ARCHIVE, OSError):
        return False
