"""A collection's files, sorted by id, in a database on disk: their paths need not fit in memory."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dr_dask.sources import hashes, names
from dr_dask.sources.files.companions import Note, Notes
from dr_dask.sources.files.reader import CELL, COMPRESSED_TAR, File, FileReader

_FILE = "url, size, method, offset, stored_size, checksum, part, column_name"
LARGE_PART_BYTES = 64 * 2**20


class Found(NamedTuple):
    path: str
    file: File
    stamp: str
    place: str = ""
    """What it is sorted by, if not by its id."""


class Catalog:
    """Rows are numbered from 0 in the order of their ids, or of their tables."""

    reader = FileReader

    def __init__(self, database: sqlite3.Connection, found: Iterable[Found]) -> None:
        self._database = database
        database.execute(f"CREATE TABLE found (place, id, path, fingerprint, {_FILE})")
        database.executemany(f"INSERT INTO found VALUES ({', '.join('?' * 12)})", map(_record, found))
        # Of two members with one name the later counts, as it does when the archive is unpacked.
        database.execute(
            f"CREATE TABLE files AS SELECT iif(id = '', place, id) AS id, id != '' AS in_table,"
            f" fingerprint, {_FILE}, max(rowid) FROM found GROUP BY place, path ORDER BY place, path"
        )
        database.execute("DROP TABLE found")
        self.rows, size = database.execute("SELECT count(*), total(size) FROM files").fetchone()
        self._annotated: bool | None = None
        self.source_bytes = max(0, int(size))

    def drop_loose_files(self) -> int:
        """Leaves only the rows of tables, and returns how many others there were."""
        before = self.rows
        self._database.execute("CREATE TABLE kept AS SELECT * FROM files WHERE in_table")
        self._database.execute("DROP TABLE files")
        self._database.execute("ALTER TABLE kept RENAME TO files")
        [self.rows] = self._database.execute("SELECT count(*) FROM files").fetchone()
        return before - self.rows

    def loose_file(self) -> str | None:
        """The id of an image that is no row of a table."""
        return self._database.execute("SELECT min(id) FROM files WHERE NOT in_table").fetchone()[0]

    def ids(self) -> Iterator[str]:
        return map(itemgetter(0), self._select("id"))

    def named(self, rows: np.ndarray) -> list[tuple[int, str]]:
        """(row, id) for a few rows, in order."""
        numbers = ", ".join(map(str, rows + 1))
        return self._database.execute(
            f"SELECT rowid - 1, id FROM files WHERE rowid IN ({numbers})"
        ).fetchall()

    def annotate(self, notes: Notes) -> bool:
        """Gives each row its note, once. Has any row one?"""
        if self._annotated is None:
            self._database.execute("CREATE TABLE noted (sample, cls, label, grouping, split)")
            found = (notes.find(id) or ("", *Note()) for id in self.ids()) if notes.count else ()
            self._database.executemany("INSERT INTO noted VALUES (?, ?, ?, ?, ?)", found)
            self._annotated = self.has("sample")
        return self._annotated

    def has(self, field: str) -> bool:
        return bool(self._database.execute(f"SELECT 1 FROM noted WHERE {field} != '' LIMIT 1").fetchall())

    def notes(self, *fields: str) -> sqlite3.Cursor:
        return self._database.execute(f"SELECT {', '.join(fields)} FROM noted ORDER BY rowid")

    def samples(self) -> Iterator[str]:
        if not self._annotated:
            return map(names.sample_of, self.ids())
        noted = zip(self.ids(), self.notes("sample"), strict=True)
        return (sample or names.sample_of(id) for id, (sample,) in noted)

    def shared_folder(self) -> str:
        """What every id begins with, up to a slash."""
        ends = self._database.execute("SELECT id FROM files WHERE rowid IN (1, ?)", (self.rows,))
        start = os.path.commonprefix([id for (id,) in ends])
        return start[: start.rfind("/") + 1]

    def fingerprints(self) -> np.ndarray:
        """One number for each file, which changes when the file is written or moved."""
        numbers = map(itemgetter(0), self._select("fingerprint"))
        return np.fromiter(numbers, np.uint64, self.rows)

    def files(self, rows: np.ndarray) -> Iterator[tuple[int, File]]:
        """(row, file) for these rows, in the order in which they are quickest to read."""
        self._database.execute("CREATE TABLE IF NOT EXISTS wanted (row INTEGER PRIMARY KEY)")
        self._database.execute("DELETE FROM wanted")
        self._database.executemany("INSERT INTO wanted VALUES (?)", ((int(row),) for row in rows))
        query = (
            f"SELECT row, {_FILE} FROM wanted JOIN files ON files.rowid = row + 1 ORDER BY url, part, offset"
        )
        for row, url, *place in self._database.execute(query):
            yield row, File(os.fsdecode(url), *place)

    def is_sequential(self, file: File) -> bool:
        """Whether reaching this file means decompressing all that lies before it."""
        return file.method == COMPRESSED_TAR or (file.method == CELL and file.stored_size > LARGE_PART_BYTES)

    def _select(self, columns: str) -> sqlite3.Cursor:
        return self._database.execute(f"SELECT {columns} FROM files ORDER BY rowid")


def _record(found: Found) -> tuple[object, ...]:
    path, file, stamp, place = found
    id, url = names.as_id(path), file.url
    fingerprint = hashes.of_text(f"{url}\0{path}\0{file.size}\0{stamp}") >> 1  # SQLite's integers are signed
    # Names need not be valid text, and two that differ only in such bytes may share an id.
    distinct = "" if id == path else os.fsencode(path)
    order = (names.as_id(place), id) if place else (id, "")
    return *order, distinct, fingerprint, url if url.isascii() else os.fsencode(url), *file[1:]
