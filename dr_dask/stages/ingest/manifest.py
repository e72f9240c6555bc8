"""Where the rows of one part of the source lie among the packs. Every run rebuilds it from their indexes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dr_dask.sources import hashes
from dr_dask.sources.files.reader import TAR, File
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.stages.ingest import packs
from dr_dask.store.location import Location

ROW = np.dtype(
    [
        ("wanted", "?"),
        ("decoded", "?"),  # by this run
        ("status", "u1"),
        ("flags", "u1"),
        ("pack", "<u4"),
        ("offset", "<u4"),
        ("checksum", "<u8"),
        ("patient", "<u8"),
    ]
)
NO_RANGE = (np.inf, -np.inf)


@dataclass
class Manifest:
    part: Any
    rows: np.ndarray
    packs: list[str] = field(default_factory=list)
    extremes: tuple[float, float] = NO_RANGE
    """Of the deep images that await the range."""

    def having(self, *statuses: int) -> np.ndarray:
        """The wanted rows with one of them."""
        return np.flatnonzero(self.rows["wanted"] & np.isin(self.rows["status"], statuses))

    def begin(self, keep: Shelved) -> None:
        """Only what this run has decoded is remembered."""
        rows = np.zeros(len(self.rows), ROW)
        rows["wanted"], rows["decoded"] = keep.load(), self.rows["decoded"]
        self.rows, self.packs, self.extremes = rows, [], NO_RANGE

    def absorb(self, urls: list[str], pseudonyms: int, are_decoded: bool) -> None:
        """Take in what these packs say about the wanted rows."""
        self.rows["decoded"][self.having(packs.ABSENT)] |= are_decoded
        fingerprints = self.part.fingerprints()
        order = np.argsort(fingerprints)
        for url in urls:
            entries, notes = packs.read_index(Location(url))
            if notes.get("pseudonyms") != pseudonyms:  # these patients would match no new file's
                entries = entries[entries["patient"] == 0]
            at = np.searchsorted(fingerprints, entries["fingerprint"], sorter=order)
            rows = order[np.minimum(at, len(order) - 1)]
            fits = (fingerprints[rows] == entries["fingerprint"]) & self.rows["wanted"][rows]
            if (fits := fits & (entries["status"] > self.rows["status"][rows])).any():
                self._take(url, rows[fits], entries[fits])

    def _take(self, url: str, rows: np.ndarray, entries: np.ndarray) -> None:
        self.rows["pack"][rows] = len(self.packs)
        self.packs.append(url)
        for name in ("status", "offset", "checksum"):
            self.rows[name][rows] = entries[name]
        for name in ("flags", "patient"):
            self.rows[name][rows] |= entries[name]
        deep, (low, high) = entries[entries["status"] == packs.AWAITS_RANGE], self.extremes
        self.extremes = float(deep["low"].min(initial=low)), float(deep["high"].max(initial=high))

    def forget(self, rows: list[int]) -> None:
        self.rows["status"][rows] = packs.ABSENT

    def want_deep(self) -> None:
        """They keep the places of their float32 pixels until they have others."""
        self.rows["wanted"] = self.rows["status"] == packs.AWAITS_RANGE
        self.rows["status"][self.rows["wanted"]] = packs.ABSENT

    def as_files(self, rows: np.ndarray, size: int) -> list[File]:
        """What the packs hold for these rows, as `PackReader` takes it."""
        places = self.rows[["pack", "offset", "checksum"]][rows].tolist()
        return [File(self.packs[pack], size, TAR, offset, checksum=mark) for pack, offset, mark in places]

    def reasons(self, rejected: np.ndarray) -> Iterator[str]:
        """For the rows of this mask, in order."""
        notes = lru_cache(maxsize=64)(lambda pack: packs.read_index(Location(self.packs[pack]))[1])
        return (notes(pack)["reasons"][at] for pack, at in self.rows[["pack", "offset"]][rejected].tolist())

    def shelved(self, shelf: Shelf) -> "Page":
        wanted, unread = self.rows[self.rows["wanted"]], self.having(packs.UNREAD)
        live, stored = Counter[str](), wanted["pack"][wanted["status"] != packs.ABSENT]
        for url, count in zip(self.packs, np.bincount(stored).tolist(), strict=False):
            live[Location(url).parent.url] += count
        files = list(zip(unread.tolist(), self.part.files(unread), strict=True)) if len(unread) else []
        return Page(
            self.part,
            shelf.put([self.rows, self.packs, files]),
            self.extremes,
            np.bincount(wanted["status"], minlength=packs.GOOD + 1).tolist(),
            int(np.count_nonzero(self.rows["status"] == packs.GOOD)),
            list((+live).items()),
            hashes.of_arrays(self.part.fingerprints()[self.having(packs.ABSENT)]),
        )


class Page(NamedTuple):
    """A manifest on the shelf, and what the driver knows of it."""

    part: Any
    shelved: Sequence[Shelved] = ()
    """Its rows, its packs, and (row, file) for those that could not be read. Nothing at first."""
    extremes: tuple[float, float] = NO_RANGE
    counts: Sequence[int] = ()
    """The wanted rows of each status."""
    stored: int = 0
    """The good rows, wanted by now or not."""
    live: Sequence[tuple[str, int]] = ()
    """The wanted rows in each folder of packs."""
    absent: str = ""
    """A digest of the files that no pack has."""

    def open(self) -> Manifest:
        if not self.shelved:
            return Manifest(self.part, np.zeros(self.part.rows, ROW))
        return Manifest(self.part, self.shelved[0].load().copy(), self.shelved[1].load(), self.extremes)

    def unread(self) -> list[tuple[int, File]]:
        found = self.shelved[2].load() if self.counts[packs.UNREAD] else []
        return [(row, File(*fields)) for row, fields in found]
