"""Joining label files to rows by id. Images match by path, by name or by stem."""

import posixpath
import sqlite3
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from dr_dask.errors import InputError
from dr_dask.sources import names
from dr_dask.sources.images import is_image
from dr_dask.sources.records import LabelRecord
from dr_dask.sources.tables.content import split_rank

_COLUMNS = "SELECT rowid, key, suffix, id, label, grouping, split, owner, named FROM labels"


class Files(NamedTuple):
    """The images that are being labelled, for the matches that one id alone cannot settle."""

    root: str = ""
    """The folder in which their ids begin."""
    ids: Callable[[], Iterable[str]] = tuple


class LabelIndex:
    """Label records on disk, keyed by their path from the name outwards: a shorter form is then a prefix."""

    def __init__(
        self, database: sqlite3.Connection, records: Iterable[LabelRecord], paths: bool, files: Files
    ) -> None:
        self._database, self._paths, self._files = database, paths, files
        self._named_marked = False
        database.execute("CREATE TABLE labels (key, suffix, id, label, grouping, split, owner, named)")
        rows = ((*self._key(record.id or ""), *record) for record in records)
        database.executemany("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)", rows)
        database.execute("CREATE INDEX by_key ON labels (key)")

    def record(self, id: str) -> LabelRecord:
        """Its label, group and split are empty where the files give none."""
        matches = self._matches(id)
        for match in matches:
            self._claim(match, id)
        # A row that is listed for training too is no test row.
        split = min(filter(None, (match["split"] for match in matches)), key=split_rank, default="")
        return LabelRecord(id, _agreed(id, matches, "label"), _agreed(id, matches, "grouping"), split)

    def unmatched(self) -> tuple[int, str]:
        """How many ids matched no row, with examples."""
        unused = "FROM labels WHERE owner IS NULL"
        count = self._database.execute(f"SELECT count(DISTINCT id) {unused}").fetchone()[0]
        return count, names.examples(id for (id,) in self._database.execute(f"SELECT DISTINCT id {unused}"))

    def _key(self, id: str) -> tuple[str, str]:
        id = unicodedata.normalize("NFC", id).strip()
        if not self._paths:
            return id, ""
        path = posixpath.normpath(id.replace("\\", "/"))
        stem, suffix = posixpath.splitext(path) if is_image(path) else (path, "")
        return "".join(f"{part}/" for part in reversed(stem.split("/")) if part), suffix.lower()

    def _matches(self, id: str) -> list[sqlite3.Row]:
        """A record with another extension counts too, as after a conversion, unless its own file is there."""
        key, suffix = self._key(id)
        found = self._candidates(key)
        if (fitting := [match for match in found if match["suffix"] in (suffix, "")]) or not found:
            return fitting
        if not self._named_marked:
            self._mark_named()
            found = self._candidates(key)
        return [match for match in found if not match["named"]]

    def _mark_named(self) -> None:
        for key, suffix in map(self._key, self._files.ids()):
            rows = [(match["rowid"],) for match in self._candidates(key) if match["suffix"] == suffix]
            self._database.executemany("UPDATE labels SET named = 1 WHERE rowid = ?", rows)
        self._named_marked = True

    def _candidates(self, key: str) -> list[sqlite3.Row]:
        """The records that give this path; else those that give more of it; else those that give the most."""
        found = self._query("key = ?", key)
        return found if found or not self._paths else self._longer(key + self._scope) or self._shorter(key)

    @cached_property
    def _scope(self) -> str:
        """As much of the root as the records give: for the images in train, test/1.png is another file."""
        scope = ""
        for name in reversed(unicodedata.normalize("NFC", names.as_id(self._files.root)).split("/")):
            wider = f"{scope}{names.without_archive_suffix(name)}/"
            mention = self._database.execute(
                "SELECT 1 FROM labels WHERE instr(key, ?) LIMIT 1", (f"/{wider}",)
            )
            keys = (self._key(id)[0] + wider for id in self._files.ids())
            if not mention.fetchall() or not any(map(self._longer, keys)):
                break
            scope = wider
        return scope

    def _longer(self, key: str) -> list[sqlite3.Row]:
        return self._query("key >= ? AND key < ?", key, key[:-1] + "0")

    def _shorter(self, key: str) -> list[sqlite3.Row]:
        name = key.partition("/")[0]
        while key := key[: key.rfind("/", 0, -1) + 1]:
            if found := self._query("key = ?", key):
                return found
        return self._query("key = ?", f"{int(name)}/") if name.isdecimal() else []  # 12 for 000012.jpg

    def _query(self, condition: str, *values: str) -> list[sqlite3.Row]:
        cursor = self._database.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(f"{_COLUMNS} WHERE {condition}", values).fetchall()

    def _claim(self, match: sqlite3.Row, id: str) -> None:
        if match["owner"] not in (None, id):
            raise InputError(
                f"The label for '{match['id']}' is ambiguous: it matches '{match['owner']}' and '{id}'."
                " Give relative paths, with their extensions, in the label file."
            )
        self._database.execute("UPDATE labels SET owner = ? WHERE rowid = ?", (id, match["rowid"]))


def _agreed(id: str, matches: list[sqlite3.Row], column: str) -> str:
    values = sorted({match[column] for match in matches} - {""})
    if len(values) > 1:
        what = "labels" if column == "label" else "groups"
        raise InputError(f"'{id}' has conflicting {what}: {names.examples(values)}. Keep one of them.")
    return values[0] if values else ""
