"""Getting a row, or a reason, for every picture that the packs lack."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from dr_dask.errors import DrDaskError
from dr_dask.progress import log
from dr_dask.sources.files.reader import File, Unread
from dr_dask.sources.picture_recipe import PictureRecipe
from dr_dask.stages.checkpoints import spans
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.decoder import Decoder, PackReader
from dr_dask.stages.ingest.ledger import Cover, Ledger
from dr_dask.stages.ingest.manifest import Manifest
from dr_dask.stages.ingest.orders import Order, write_orders
from dr_dask.stages.ingest.thinning import keep_packs
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.words import size

FEWEST_FILES, MOST_FILES = 32, 2048
"""To a pack."""
PACK_BYTES = 32 * 2**20
TASKS_PER_SLOT, MOST_ORDERS = 16, 64
SPLIT = 32
"""Files that crashed a worker together are tried again in this many parts."""
PROBES = 8


@dataclass
class Rounds:
    ctx: Context
    ledger: Ledger
    reader: Callable[[], Any]
    recipe: PictureRecipe

    def __post_init__(self) -> None:
        self._pseudonyms = self.ctx.pseudonyms
        self._covers: dict[Location, Cover] = {}

    def complete(self, why: str = "") -> None:
        """Afterwards no wanted row is ABSENT."""
        ledger, shelf, key = self.ledger, self.ctx.out / "cache/packs", f"{packs.PREFIX}{self.recipe.key()}"
        earlier = sorted(entry.name for entry in shelf.entries() if entry.name.startswith(key))
        self._absorb(sorted((shelf / name for name in earlier), key=packs.size_of))  # thinned copies first
        self._forget_mended()
        if absent := ledger.count(packs.ABSENT):
            why = why or ("they are new or changed" if earlier else "none are stored for these options")
            total = ledger.count(*range(packs.GOOD + 1))
            log.info("ingest: reading %s of %s images: %s", f"{absent:,}", f"{total:,}", why)
            self._fill(shelf / f"{key}-{name_for([page.absent for page in ledger.pages])[:16]}")
        held = Counter[str]()
        for pack, cover in self._covers.items():
            held[pack.parent.url] += cover.entries
        keep_packs(self.ctx, ledger, held, key)

    def _absorb(self, folders: list[Location], are_decoded: bool = False) -> None:
        """Where a file crashed its worker, those with more memory get a try of their own."""
        covers = []
        for cover in self.ledger.covers(folders):
            if cover.memory_limit and cover.memory_limit < self.ctx.pool.resources.memory_limit:
                cover.pack.remove()
            else:
                covers.append(cover)
        self._covers |= {cover.pack: cover for cover in covers}
        if covers:
            self.ledger.absorb(covers, self._pseudonyms.id, are_decoded and self.reader is not PackReader)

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
        rows, mended = [list[int]() for _ in self.ledger.pages], None
        with self.reader() as reader:
            for own, page in zip(rows, self.ledger.pages, strict=True):
                for row, file in page.unread():
                    with suppress(Unread):
                        reader.read(file)
                        own.append(row)
                        mended = file
        if mended:
            self.ledger.update("match", Manifest.forget, rows)
        return mended

    def _decode_all(self, folder: Location) -> None:
        """Ever smaller orders, until each file that crashes its worker is alone in one."""
        if self.recipe.model:
            self.recipe.model.require(self.ctx.pool.resources.memory_limit)
        self.ctx.pool.summon()
        files = self.ledger.count(packs.ABSENT)
        size, chained = self._order_size(files), True
        while files:
            orders = self._orders(size, range(files))
            tasks = self._chains(orders) if chained else [[order.location] for order in orders]
            left = self._decode(tasks, folder)
            if left == files >= PROBES:
                left = self._probe(files, folder)
            if left and size == 1 and not chained:
                self.ledger.map("blame", partial(_blame, folder, self.ctx.pool.resources.memory_limit))
                self._absorb([folder], True)
                return
            if left:
                log.info("ingest: a worker died; looking among %s images for the cause", f"{left:,}")
            if max(map(len, tasks)) == 1:
                size = math.ceil(min(size, left) / SPLIT)
            files, chained = left, False

    def _decode(self, tasks: list[list[Location]], folder: Location) -> int:
        """Returns how many rows are still absent."""
        make = self.recipe.level if self.reader is PackReader else self.recipe.make
        decoder = Decoder(self.reader, make, self.recipe.pixels, folder, self._pseudonyms)
        self.ctx.map("decode", decoder.run, tasks, tolerate_crashes=True)
        self._absorb([folder], True)
        return self.ledger.count(packs.ABSENT)

    def _probe(self, files: int, folder: Location) -> int:
        """When nothing at all got through, the workers may be at fault and not the files."""
        orders = self._orders(1, range(0, files, files // PROBES)[:PROBES])
        if (left := self._decode([[order.location] for order in orders], folder)) == files:
            raise DrDaskError(
                "Workers died on every image that was tried. The usual cause is memory: they have "
                f"{size(self.ctx.pool.resources.memory_limit)}. Give them more (--memory-limit)."
            )
        return left

    def _order_size(self, files: int) -> int:
        # A model's last bits can depend on its batch, so its orders do not follow the cluster's size.
        tasks = 1024 if self.recipe.model else TASKS_PER_SLOT * self.ctx.pool.resources.slots
        size = min(MOST_FILES, max(1, files // tasks // FEWEST_FILES) * FEWEST_FILES)
        return max(1, min(size, PACK_BYTES // (4 * self.recipe.record.itemsize)))

    def _orders(self, size: int, chosen: range) -> list[Order]:
        float_bytes = 4 * self.recipe.record.itemsize if self.reader is PackReader else 0
        return write_orders(self.ctx, self.ledger, size, float_bytes, chosen)

    def _chains(self, orders: list[Order]) -> list[list[Location]]:
        """Where orders are many, a task takes several. Few tasks decompress any one stream."""
        slots, tasks = self.ctx.pool.resources.slots, []
        usual = 1 if self.recipe.model else min(MOST_ORDERS, max(1, len(orders) // (TASKS_PER_SLOT * slots)))
        for stream, some in groupby(orders, attrgetter("stream")):
            own = [order.location for order in some]
            tasks += [
                own[a:b] for a, b in spans(len(own), math.ceil(len(orders) / slots) if stream else usual)
            ]
        return tasks


def _blame(folder: Location, memory_limit: int, manifest: Manifest) -> None:
    for fingerprint in manifest.part.fingerprints()[manifest.having(packs.ABSENT)].tolist():
        pack = packs.PackWriter({"reasons": [], "bounds": manifest.part.bounds, "memory_limit": memory_limit})
        reason = "it crashed its decoder, or needed more memory than a worker has"
        pack.reject(fingerprint, reason, packs.CRASHED)
        pack.save(folder)
