"""Turning files into a pack, on a worker."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from dr_dask.sources import images
from dr_dask.sources.files.reader import File, Unread
from dr_dask.sources.images import PixelRecipe, Unreadable
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.picture_recipe import PictureRow
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.packs import PackWriter
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json

LARGE_FILE_BYTES = 32 * 2**20
HEADER_BYTES = 2**20
BYTES_PER_PIXEL = 8
"""Four channels of 16 bits, not compressed."""

Order = list[tuple[int, File]]
"""The fingerprint and the place of each file that goes into one pack."""


def save_order(location: Location, order: Order, bounds: tuple[str, str]) -> None:
    """`bounds` are those of the files' parts."""
    location.write_bytes(json.dumps({"files": order, "bounds": bounds}).encode())


@dataclass(frozen=True)
class Decoder:
    reader: Callable[[], Any]
    make: Callable[[Any], Iterator[PictureRow | Unreadable]]
    pixels: PixelRecipe
    folder: Location
    pseudonyms: Pseudonyms

    def run(self, orders: list[Location]) -> None:
        """An order is removed when its pack is saved, so a task that is run again skips it.

        An order that exhausts the memory is left undone, like one that kills its worker.
        """
        with self.reader() as reader, suppress(MemoryError):
            for location in orders:
                if order := load_json(location):
                    pack = self._pack(reader, [(mark, File(*file)) for mark, file in order["files"]])
                    pack.notes["bounds"] = order["bounds"]
                    pack.save(self.folder)
                    location.remove()

    def _pack(self, reader: Any, order: Order) -> PackWriter:
        pack, waiting = PackWriter(), deque[int]()

        def contents() -> Iterator[Any]:
            for fingerprint, file in order:
                try:
                    content = self._read(reader, file)
                except Unread as error:
                    pack.reject(fingerprint, str(error), packs.UNREAD)
                except Unreadable as error:
                    pack.reject(fingerprint, error.reason)
                else:
                    waiting.append(fingerprint)
                    yield content

        for made in self.make(contents()):
            _add(pack, waiting.popleft(), made, self.pseudonyms)
        return pack

    def _read(self, reader: Any, file: File) -> Any:
        """A huge file is judged by its size and its header before it is loaded."""
        if file.size > LARGE_FILE_BYTES and not isinstance(reader, PackReader):
            if file.size > LARGE_FILE_BYTES + BYTES_PER_PIXEL * self.pixels.max_pixels:
                raise Unreadable(f"a file of {file.size:,} bytes is too large; raise --max-pixels to read it")
            try:
                images.decode(reader.read(file, HEADER_BYTES), self.pixels)
            except Unreadable as error:
                if error.reason == self.pixels.too_large().reason:
                    raise
        return reader.read(file)


def _add(pack: PackWriter, fingerprint: int, made: PictureRow | Unreadable, pseudonyms: Pseudonyms) -> None:
    if isinstance(made, Unreadable):
        pack.reject(fingerprint, made.reason)
        return
    decoded = made.decoded
    if decoded.patient:
        pack.notes["pseudonyms"] = pseudonyms.id
    pack.add(
        fingerprint,
        made.row,
        packs.AWAITS_RANGE if made.awaits_range else packs.GOOD,
        packs.MULTI_PAGE * (decoded.pages > 1) | packs.DICOM * decoded.dicom,
        pseudonyms(decoded.patient),
        (decoded.low or 0, decoded.high or 0),
    )


class PackReader(ExitStack):
    """Reads rows of packs as though they were files."""

    def read(self, file: File) -> bytes:
        [row] = packs.read_rows(Location(file.url), iter([(file.offset, file.size, file.checksum)]))
        return row
