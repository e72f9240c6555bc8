"""Where each file's row lies among the packs. It is rebuilt from their indexes by every run."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from dr_dask.errors import DamagedError
from dr_dask.progress import log
from dr_dask.sources.patients import Pseudonyms
from dr_dask.stages.ingest import packs
from dr_dask.store.location import Location


class Manifest:
    """Each array has one value for each file of the source."""

    def __init__(self, fingerprint: np.ndarray, pseudonyms: Pseudonyms) -> None:
        self.fingerprint, self.pseudonyms = fingerprint, pseudonyms
        rows = len(fingerprint)
        self._order = np.argsort(fingerprint)
        self.status, self.flags = np.zeros(rows, np.uint8), np.zeros(rows, np.uint8)
        self.pack, self.offset = np.zeros(rows, np.uint32), np.zeros(rows, np.uint32)
        self.checksum, self.patient = np.zeros(rows, np.uint64), np.zeros(rows, np.uint64)
        self.packs: list[Location] = []
        self.held: dict[Location, int] = {}
        """How many entries each folder's packs have, wanted or not."""
        self.extremes = (np.inf, -np.inf)
        """Of the deep images that await the range."""
        self.notes = lru_cache(maxsize=64)(self._notes)

    def absorb(self, folder: Location, wanted: np.ndarray) -> None:
        """Take in what this folder's packs say about the wanted rows. Damaged packs are removed."""
        self.held[folder] = 0
        for pack in packs.packs_in(folder):
            try:
                entries, notes = packs.read_index(pack)
                self.held[folder] += len(entries)
                if notes.get("pseudonyms") != self.pseudonyms.id:  # these patients would match no new file's
                    entries = entries[entries["patient"] == 0]
                self._take(pack, entries, wanted)
            except DamagedError:
                log.info("ingest: %s is damaged; its images are decoded again", pack)
                pack.remove()

    def _take(self, pack: Location, entries: np.ndarray, wanted: np.ndarray) -> None:
        at = np.searchsorted(self.fingerprint, entries["fingerprint"], sorter=self._order)
        rows = self._order[np.minimum(at, len(self._order) - 1)]
        fits = (self.fingerprint[rows] == entries["fingerprint"]) & wanted[rows]
        fits &= entries["status"] > self.status[rows]
        rows, entries = rows[fits], entries[fits]
        if not len(rows):
            return
        self.pack[rows] = len(self.packs)
        self.packs.append(pack)
        for name in ("status", "offset", "checksum"):
            getattr(self, name)[rows] = entries[name]
        self.flags[rows] |= entries["flags"]
        if entries["patient"].any():  # untouched zeros take no memory
            self.patient[rows] |= entries["patient"]
        deep = entries[entries["status"] == packs.AWAITS_RANGE]
        self.extremes = (
            deep["low"].min(initial=self.extremes[0]),
            deep["high"].max(initial=self.extremes[1]),
        )

    def settle(self) -> None:
        """No more packs will come, so what finds their rows can go."""
        del self.fingerprint, self._order

    def _notes(self, pack: int) -> dict[str, Any]:
        return packs.read_index(self.packs[pack])[1]

    def reasons(self, rejected: np.ndarray) -> Iterator[str]:
        """For the rows of this mask, in order."""
        return (self.notes(self.pack[row])["reasons"][self.offset[row]] for row in np.flatnonzero(rejected))
