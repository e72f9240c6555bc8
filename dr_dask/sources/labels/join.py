"""Joining label files to rows by id. Images match by path, by name or by stem."""

import posixpath
import sqlite3
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from dr_dask.errors import InputError
from dr_dask.sources import names
from dr_dask.sources.images import is_image
from dr_dask.sources.records import LabelRecord
from dr_dask.sources.tables.content import split_rank

_COLUMNS = "SELECT rowid, key, suffix, id, label, grouping, split, owner, named FROM labels"
LONGEST_NUMBER = 256


class ConflictingGroups(Exception):
    """Its arguments are a row's id and its groups' pseudonyms. Only the label files have the names."""


class Files(NamedTuple):
    """The images that are being labelled, for the matches that one id alone cannot settle."""

    root: str
    """The folder in which their ids begin."""
    keyed: Callable[[], Iterable[Sequence[str]]]
    """`key_of` each."""
    scope: str | None
    """`LabelIndex.scope`, where these are only some of the images."""


def key_of(id: str, is_path: bool) -> tuple[str, str]:
    """A path from its name outwards, so that a shorter form is a prefix; and its extension."""
    id = unicodedata.normalize("NFC", id).strip()
    if not is_path:
        return id, ""
    path = posixpath.normpath(id.replace("\\", "/"))
    stem, suffix = posixpath.splitext(path) if is_image(path) else (path, "")
    return "".join(f"{part}/" for part in reversed(stem.split("/")) if part), suffix.lower()


def name_in(key: str, is_path: bool) -> str:
    """What all the keys that can match this one have in common."""
    name = key.partition("/")[0] if is_path else key
    return str(int(name)) if is_path and name.isdecimal() and len(name) < LONGEST_NUMBER else name


class LabelIndex:
    """Label records on disk. Each is its number in the files, `key_of` its id, and its own fields."""

    def __init__(
        self, database: sqlite3.Connection, records: Iterable[Sequence[Any]], paths: bool, files: Files
    ) -> None:
        self._database, self._paths, self._files = database, paths, files
        self._named_marked = False
        database.execute("CREATE TABLE labels (line, key, suffix, id, label, grouping, split, owner, named)")
        database.executemany("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL)", records)
        database.execute("CREATE INDEX by_key ON labels (key)")

    def record(self, id: str, key: str, suffix: str) -> LabelRecord:
        """Its label, group and split are empty where the files give none."""
        matches = self._matches(key, suffix)
        for match in matches:
            self._claim(match, id)
        # A row that is listed for training too is no test row.
        split = min(filter(None, (match["split"] for match in matches)), key=split_rank, default="")
        return LabelRecord(id, _agreed(id, matches, "label"), _agreed(id, matches, "grouping"), split)

    def unmatched(self) -> tuple[int, list[tuple[int, str]]]:
        """How many ids matched no row, and the first few with their lines."""
        unused = "SELECT min(line), id FROM labels WHERE owner IS NULL GROUP BY id"
        [count] = self._database.execute(f"SELECT count(*) FROM ({unused})").fetchone()
        return count, self._database.execute(f"{unused} ORDER BY 1 LIMIT {names.EXAMPLES}").fetchall()

    def _matches(self, key: str, suffix: str) -> list[sqlite3.Row]:
        """A record with another extension counts too, as after a conversion, unless its own file is there."""
        found = self._candidates(key)
        if (fitting := [match for match in found if match["suffix"] in (suffix, "")]) or not found:
            return fitting
        if not self._named_marked:
            self._mark_named()
            found = self._candidates(key)
        return [match for match in found if not match["named"]]

    def _mark_named(self) -> None:
        for key, suffix in self._files.keyed():
            rows = [(match["rowid"],) for match in self._candidates(key) if match["suffix"] == suffix]
            self._database.executemany("UPDATE labels SET named = 1 WHERE rowid = ?", rows)
        self._named_marked = True

    def _candidates(self, key: str) -> list[sqlite3.Row]:
        """The records that give this path; else those that give more of it; else those that give the most."""
        found = self._query("key = ?", key)
        return found if found or not self._paths else self._longer(key + self.scope) or self._shorter(key)

    @cached_property
    def scope(self) -> str:
        """As much of the root as the records give: for the images in train, test/1.png is another file."""
        if self._files.scope is not None:
            return self._files.scope
        scope = ""
        for name in reversed(unicodedata.normalize("NFC", names.as_id(self._files.root)).split("/")):
            wider = f"{scope}{names.without_archive_suffix(name)}/"
            mention = self._database.execute(
                "SELECT 1 FROM labels WHERE instr(key, ?) LIMIT 1", (f"/{wider}",)
            )
            keys = (key + wider for key, _ in self._files.keyed())
            if not mention.fetchall() or not any(map(self._longer, keys)):
                break
            scope = wider
        return scope

    def _longer(self, key: str) -> list[sqlite3.Row]:
        return self._query("key >= ? AND key < ?", key, key[:-1] + "0")

    def _shorter(self, key: str) -> list[sqlite3.Row]:
        name = name_in(key, True)
        while key := key[: key.rfind("/", 0, -1) + 1]:
            if found := self._query("key = ?", key):
                return found
        return self._query("key = ?", f"{name}/") if name.isdecimal() else []  # 12 for 000012.jpg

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


def conflict(id: str, what: str, values: list[str]) -> InputError:
    shown = f": {names.examples(values)}" if values else ""
    return InputError(f"'{id}' has conflicting {what}{shown}. Keep one of them.")


def _agreed(id: str, matches: list[sqlite3.Row], column: str) -> str:
    values = sorted({match[column] for match in matches} - {""})
    if len(values) > 1:
        if column == "grouping":
            raise ConflictingGroups(id, values)
        raise conflict(id, "labels", values)
    return values[0] if values else ""
