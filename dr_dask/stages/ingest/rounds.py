"""Getting a row, or a reason, for every picture that the packs lack."""

import math
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dr_dask.errors import DrDaskError
from dr_dask.progress import log
from dr_dask.sources import hashes
from dr_dask.sources.files.reader import File, Unread
from dr_dask.sources.picture_recipe import PictureRecipe
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.decoder import Decoder, Order, PackReader, save_order
from dr_dask.stages.ingest.manifest import Manifest
from dr_dask.stages.ingest.thinning import keep_packs
from dr_dask.store.location import Location
from dr_dask.words import size

FEWEST_FILES, MOST_FILES = 32, 2048
"""To a pack."""
PACK_BYTES = 32 * 2**20
ORDER_BYTES = 256 * 2**20
"""Of the files that make one pack, which is as much as a kill can lose."""
SPLIT = 32
"""Files that crashed a worker together are tried again in this many parts."""
PROBES = 8


@dataclass
class Rounds:
    """`items` is a catalog of files, or stands in for one."""

    ctx: Context
    manifest: Manifest
    items: Any
    recipe: PictureRecipe
    wanted: np.ndarray
    _key: str = field(init=False)

    def complete(self, why: str = "") -> np.ndarray:
        """Afterwards no wanted row is ABSENT. Returns a mask of those that were."""
        self._key = f"{packs.PREFIX}{self.recipe.key()}"
        shelf = self.ctx.out / "cache/packs"
        earlier = sorted(entry.name for entry in shelf.entries() if entry.name.startswith(self._key))
        for folder in sorted((shelf / name for name in earlier), key=packs.size_of):  # thinned copies first
            self.manifest.absorb(folder, self.wanted)
        self._forget_mended()
        self._forget_crashes()
        absent = self._absent()
        if absent.any():
            why = why or ("they are new or changed" if earlier else "none are stored for these options")
            count, total = np.count_nonzero(absent), np.count_nonzero(self.wanted)
            log.info("ingest: reading %s of %s images: %s", f"{count:,}", f"{total:,}", why)
            self._fill(shelf / f"{self._key}-{hashes.of_arrays(self.manifest.fingerprint[absent])[:16]}")
        keep_packs(self.ctx, self.manifest, self.wanted, self._key)
        return absent

    def _absent(self) -> np.ndarray:
        return self.wanted & (self.manifest.status == packs.ABSENT)

    def _fill(self, folder: Location) -> None:
        self._decode_all(folder)
        if self._forget_mended():
            self._decode_all(folder)
            if file := self._forget_mended():
                raise DrDaskError(
                    f"The workers cannot read {file.url}, though this machine can. "
                    "Every worker needs the source under the same path, with the right to read it."
                )

    def _forget_mended(self) -> File | None:
        """A file that could not be read is a reject only while that is so. Returns one that now can be."""
        rows, mended = np.flatnonzero(self.wanted & (self.manifest.status == packs.UNREAD)), None
        if len(rows):
            with self.items.reader() as reader:
                for row, file in self.items.files(rows):
                    with suppress(Unread):
                        reader.read(file)
                        self.manifest.status[row], mended = packs.ABSENT, file
        return mended

    def _forget_crashes(self) -> None:
        """Workers with more memory get a try of their own."""
        manifest = self.manifest
        for row in np.flatnonzero(self.wanted & (manifest.status == packs.CRASHED)):
            if manifest.notes(manifest.pack[row])["memory_limit"] < self.ctx.pool.resources.memory_limit:
                manifest.packs[manifest.pack[row]].remove()
                manifest.status[row] = packs.ABSENT

    def _decode_all(self, folder: Location) -> None:
        """Ever smaller orders, until each file that crashes its worker is alone in one."""
        if self.recipe.model:
            self.recipe.model.require(self.ctx.pool.resources.memory_limit)
        self.ctx.pool.summon()
        rows = np.flatnonzero(self._absent())
        size, chained = self._order_size(len(rows)), True
        while len(rows):
            tasks = self._tasks(rows, size, chained)
            left = self._decode(tasks, folder)
            if len(left) == len(rows) >= PROBES:
                left = self._probe(left, folder)
            if len(left) and size == 1 and not chained:
                self._blame(left, folder)
                return
            if len(left):
                log.info("ingest: a worker died; looking among %s images for the cause", f"{len(left):,}")
            if max(map(len, tasks)) == 1:
                size = math.ceil(min(size, len(left)) / SPLIT)
            rows, chained = left, False

    def _decode(self, tasks: list[list[Location]], folder: Location) -> np.ndarray:
        """Returns the rows that are still absent."""
        make = self.recipe.level if self.items.reader is PackReader else self.recipe.make
        decoder = Decoder(self.items.reader, make, self.recipe.pixels, folder, self.manifest.pseudonyms)
        self.ctx.map("decode", decoder.run, tasks, tolerate_crashes=True)
        self.manifest.absorb(folder, self.wanted)
        return np.flatnonzero(self._absent())

    def _probe(self, rows: np.ndarray, folder: Location) -> np.ndarray:
        """When nothing at all got through, the workers may be at fault and not the files."""
        left = self._decode(self._tasks(rows[:: len(rows) // PROBES][:PROBES], 1, False), folder)
        if len(left) == len(rows):
            raise DrDaskError(
                "Workers died on every image that was tried. The usual cause is memory: they have "
                f"{size(self.ctx.pool.resources.memory_limit)}. Give them more (--memory-limit)."
            )
        return left

    def _blame(self, rows: np.ndarray, folder: Location) -> None:
        for row in rows:
            pack = packs.PackWriter({"reasons": [], "memory_limit": self.ctx.pool.resources.memory_limit})
            reason = "it crashed its decoder, or needed more memory than a worker has"
            pack.reject(int(self.manifest.fingerprint[row]), reason, packs.CRASHED)
            pack.save(folder)
        self.manifest.absorb(folder, self.wanted)

    def _order_size(self, files: int) -> int:
        # A model's last bits can depend on its batch, so its orders do not follow the cluster's size.
        tasks = 1024 if self.recipe.model else 16 * self.ctx.pool.resources.slots
        size = min(MOST_FILES, max(1, files // tasks // FEWEST_FILES) * FEWEST_FILES)
        return max(1, min(size, PACK_BYTES // (4 * self.recipe.record.itemsize)))

    def _tasks(self, rows: np.ndarray, size: int, chained: bool) -> list[list[Location]]:
        """Orders from one compressed stream are `chained` in a task, so that few tasks decompress it."""
        place, tasks, previous = self.ctx.scratch("orders", uuid.uuid4().hex), list[list[Location]](), None
        longest = math.ceil(len(rows) / (size * self.ctx.pool.resources.slots)) if chained else 1
        for number, order in enumerate(self._orders(rows, size)):
            save_order(location := place / str(number), order)
            first = order[0][1]
            if first.url == previous and self.items.is_sequential(first) and len(tasks[-1]) < longest:
                tasks[-1].append(location)
            else:
                tasks.append([location])
            previous = order[-1][1].url
        return tasks

    def _orders(self, rows: np.ndarray, size: int) -> Iterator[Order]:
        order: Order = []
        held = 0
        for row, file in self.items.files(rows):
            if order and (len(order) == size or held > ORDER_BYTES or self._opens_stream(file, order[-1][1])):
                yield order
                order, held = [], 0
            order.append((int(self.manifest.fingerprint[row]), file))
            held += file.size
        yield order

    def _opens_stream(self, file: File, last: File) -> bool:
        return file.url != last.url and self.items.is_sequential(file)
