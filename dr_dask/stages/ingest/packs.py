"""Packs: rows in the order in which they were read, followed by an index of them.

A pack is named for its index, and the index has each row's checksum. So a pack never changes, damage shows,
and a late write by a dead run's task can only add a true one.
"""

import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from dr_dask.errors import DamagedError
from dr_dask.sources import hashes
from dr_dask.store.location import Location

SUFFIX = ".pack"
PREFIX = f"v{hashes.VERSION}-"
"""Of the folders of packs."""
_UNVERSIONED = re.compile(r"[0-9a-f]{20}-[0-9a-f]{16}")
ABSENT, CRASHED, UNREAD, REJECTED, AWAITS_RANGE, GOOD = range(6)
"""What became of a file. Where packs disagree, the higher status counts."""
MULTI_PAGE, DICOM = 1, 2
ENTRY = np.dtype(
    [
        ("fingerprint", "<u8"),
        ("status", "u1"),
        ("flags", "u1"),
        ("offset", "<u4"),  # of the row; for a reject, the number of its reason
        ("size", "<u4"),
        ("checksum", "<u8"),
        ("patient", "<u8"),
        ("low", "<f8"),
        ("high", "<f8"),
    ]
)
_FOOTER = struct.Struct("<QQ")


@dataclass
class PackWriter:
    notes: dict[str, Any] = field(default_factory=lambda: {"reasons": []})
    rows: bytearray = field(default_factory=bytearray)
    entries: list[tuple[Any, ...]] = field(default_factory=list)

    def add(
        self,
        fingerprint: int,
        row: bytes,
        status: int = GOOD,
        flags: int = 0,
        patient: int = 0,
        extremes: tuple[float, float] = (0, 0),
    ) -> None:
        place = (len(self.rows), len(row), hashes.of_bytes(row))
        self.entries.append((fingerprint, status, flags, *place, patient, *extremes))
        self.rows += row

    def reject(self, fingerprint: int, reason: str, status: int = REJECTED) -> None:
        self.entries.append((fingerprint, status, 0, len(self.notes["reasons"]), 0, 0, 0, 0, 0))
        self.notes["reasons"].append(reason)

    def save(self, folder: Location) -> Location:
        index, notes = np.array(self.entries, ENTRY).tobytes(), json.dumps(self.notes).encode()
        pack = folder / _name(index + notes)
        with pack.writer() as file:
            file.writelines([self.rows, index, notes, _FOOTER.pack(len(index), len(notes))])
        return pack


def _name(tail: bytes) -> str:
    return f"{hashes.of_bytes(tail):016x}{SUFFIX}"


def remove_unversioned(out: Location) -> None:
    """No run can use them, and their digests of patients' ids are not keyed, so they wait for no pruning."""
    for entry in list((out / "cache/packs").entries()):
        if _UNVERSIONED.fullmatch(entry.name):
            (out / "cache/packs" / entry.name).remove()


def packs_in(folder: Location) -> list[Location]:
    return [
        folder / name for name in sorted(entry.name for entry in folder.entries()) if name.endswith(SUFFIX)
    ]


def read_index(pack: Location) -> tuple[np.ndarray, dict[str, Any]]:
    """The entries and the notes."""
    with _opened(pack) as file:
        end = file.seek(0, 2) - _FOOTER.size
        if end > 0:
            file.seek(end)
            index, notes = _FOOTER.unpack(file.read())
            if index + notes <= end:
                file.seek(end - index - notes)
                if _name(tail := file.read(index + notes)) == pack.name:
                    return np.frombuffer(tail[:index], ENTRY), json.loads(tail[index:])
    raise DamagedError(pack.url)


def read_rows(pack: Location, places: Iterator[tuple[int, int, int]]) -> Iterator[bytes]:
    """The row at each (offset, size, checksum)."""
    with _opened(pack) as file:
        for offset, size, checksum in places:
            file.seek(offset)
            if hashes.of_bytes(row := file.read(size)) != checksum:
                raise DamagedError(pack.url)
            yield row


def _opened(pack: Location) -> IO[bytes]:
    try:
        return pack.open()
    except FileNotFoundError:
        raise DamagedError(pack.url) from None


def size_of(folder: Location) -> int:
    return sum(entry.size for entry in folder.entries())


def copy_some(pack: Location, fingerprints: np.ndarray, bounds: tuple[str, str], folder: Location) -> None:
    """Writes a pack that has only these files."""
    entries, notes = read_index(pack)
    entries = entries[np.isin(entries["fingerprint"], fingerprints)]
    copy = PackWriter(notes | {"reasons": [], "bounds": bounds})
    for entry in entries[entries["status"] < AWAITS_RANGE]:
        copy.reject(entry["fingerprint"], notes["reasons"][entry["offset"]], entry["status"])
    entries = entries[entries["status"] >= AWAITS_RANGE]
    rows = read_rows(pack, iter(entries[["offset", "size", "checksum"]].tolist()))
    for (fingerprint, status, flags, *_, patient, low, high), row in zip(entries.tolist(), rows, strict=True):
        copy.add(fingerprint, row, status, flags, patient, (low, high))
    copy.save(folder)


def remove_if_damaged(pack: Location) -> None:
    with suppress(DamagedError):
        entries = read_index(pack)[0]
        places = entries[entries["status"] >= AWAITS_RANGE][["offset", "size", "checksum"]].tolist()
        for _ in read_rows(pack, iter(places)):
            pass
        return
    pack.remove()


def gather(urls: list[str], places: np.ndarray, record: np.dtype) -> np.ndarray:
    """The records at these places: each a `pack` among the urls, an `offset` and a `checksum`.

    Each pack is opened once, and read onwards.
    """
    size, order = record.itemsize, np.lexsort((places["offset"], places["pack"]))
    gathered = bytearray(size * len(places))
    for rows in np.split(order, np.flatnonzero(np.diff(places["pack"][order])) + 1):
        offsets, checksums = places["offset"][rows].tolist(), places["checksum"][rows].tolist()
        pack = Location(urls[places["pack"][rows[0]]])
        contents = read_rows(pack, zip(offsets, [size] * len(rows), checksums, strict=True))
        for row, content in zip(rows.tolist(), contents, strict=True):
            gathered[row * size : (row + 1) * size] = content
    return np.frombuffer(gathered, record)
