"""Pictures to the data group: decode what is new, settle what depends on all of them, and gather."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, compress, repeat
from typing import NamedTuple

import numpy as np

from dr_dask.errors import DamagedError, DrDaskError, InputError
from dr_dask.planning.resources import Resources
from dr_dask.progress import log, printable
from dr_dask.sources import hashes
from dr_dask.sources.images import shared_range
from dr_dask.sources.kinds import PictureSource
from dr_dask.sources.labels.assign import Labels, grouped, require_classes, sparing
from dr_dask.sources.picture_recipe import PictureRecipe
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.stages.checkpoints import Step
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.assembly import DataGroup, Ingested, result, write_rejects
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.ingest.columns import RowColumns
from dr_dask.stages.ingest.decoder import PackReader
from dr_dask.stages.ingest.ledger import Ledger
from dr_dask.stages.ingest.manifest import Manifest
from dr_dask.stages.ingest.rounds import Rounds
from dr_dask.stages.ingest.selection import Picked, Selection
from dr_dask.store.group_names import with_names
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for

SMALL_PAGE_BYTES = 2**27


def ingest_pictures(ctx: Context, source: PictureSource) -> Ingested:
    for key in source.listings:
        ctx.kept("listings", key)
    if source.page_bytes > SMALL_PAGE_BYTES:
        _require_room(ctx.pool.resources, source.page_bytes)
    ledger = Ledger(source.items.ids)
    try:
        return _Attempt(ctx, source, ledger).run()
    except DamagedError as error:
        if not error.url.endswith(packs.SUFFIX):
            raise
        log.info("ingest: %s is missing or damaged, so all packs are checked", error.url)
        ledger.ids.crew.map("check", packs.remove_if_damaged, list(ledger.packs), True)
        return _Attempt(ctx, source, ledger).run()


def _require_room(resources: Resources, page_bytes: int) -> None:
    """Every task would kill its worker, and the search for the image at fault would go on for long."""
    if resources.worker_bytes(page_bytes) > resources.memory_limit:
        raise InputError(
            f"Reading the large pages of these Parquet files {resources.shortfall(page_bytes)}. Raise "
            "--memory-limit, or write the files with row_group_size=100."
        )


class _Settled(NamedTuple):
    """What came of one part."""

    good: Shelved
    patients: Shelved
    rejects: Shelved
    counts: Counter[str]
    """Among them `content`, which sums to a digest of the stored rows wherever the parts are cut."""


class _Attempt:
    def __init__(self, ctx: Context, source: PictureSource, ledger: Ledger) -> None:
        self.ctx, self.source, self.ledger, self.ids = ctx, source, ledger, ledger.ids

    def run(self) -> Ingested:
        ctx, source, ledger, keep = self.ctx, self.source, self.ledger, self.ids.cut(self.source.keep)
        ledger.update("match", Manifest.begin, keep)
        Rounds(ctx, ledger, source.items.reader, source.recipe).complete()
        recipe = self._with_range()
        before = accumulate((page.stored for page in ledger.pages), initial=0)
        work = partial(_settle, self.ids.crew.shelf)
        parts: list[_Settled] = ledger.map("settle", work, keep, before, source.id_hash or repeat(None))
        counts = sum((part.counts for part in parts), Counter[str]())
        source.follows_listing &= not counts["may_mend"]
        rejected = self._rejects(
            [part.rejects for part in parts if part.counts["rejected"]], counts["rejected"]
        )
        good = np.empty(len(source.keep), bool)
        for part, start in zip(parts, self.ids.starts, strict=False):
            good[start : start + part.good.size] = part.good.load()
        labels = self._labels(good, grouped(part.patients for part in parts))
        described, shared = recipe.to_json() | {"dicom": bool(counts["dicom"])}, source.items.shared_folder()
        selection = Selection(self.ids.starts, good)
        columns = RowColumns(ctx, self.ids, selection, labels, shared, source.id_hash)
        key = name_for(
            described, source.normalize, counts["content"], not source.id_hash and shared, columns.key()
        )
        if not (found := (group := DataGroup(ctx, key)).finished()):
            shape, thumbnail = source.shape, recipe.pixels.shape if recipe.model else None
            rows = len(labels.label)
            target = BlockWriter(
                group.location, rows, shape.features, shape.dtype, source.normalize, thumbnail
            )
            found = group.build(target, self._steps(target, selection), columns, described, {})
        names = columns.names(source.options, source.items.has_positional_groups(source.options))
        return result(with_names(found[0], names), found[1] | self._counts(counts), rejected)

    def _with_range(self) -> PictureRecipe:
        """Brings deep images to the collection's own range, and returns the recipe that has it."""
        ledger, recipe = self.ledger, self.source.recipe
        if not ledger.count(packs.AWAITS_RANGE):
            return recipe
        lows, highs = zip(*(page.extremes for page in ledger.pages), strict=True)
        recipe = replace(recipe, span=shared_range(min(lows), max(highs)))
        log.info("ingest: images of more than 8 bits share the range %g,%g", *recipe.span or ())
        ledger.update("match", Manifest.want_deep)
        # A model needs more than the small picture that was kept.
        reader = self.source.items.reader if recipe.model else PackReader
        Rounds(self.ctx, ledger, reader, recipe).complete("they are not stored at this range")
        return recipe

    def _rejects(self, parts: list[Shelved], count: int) -> Location:
        images = self.source.shape.rows

        def rows() -> Iterator[tuple[str, str]]:
            return chain.from_iterable(part.load() for part in parts)

        file = write_rejects(self.ctx, hashes.of_all(map("\0".join, rows())), rows())
        if not count:
            return file
        first = printable("'{}': {}".format(*next(rows())))
        if count > self.source.options.rejects_allowed(images) or count == images:
            remedy = f"Mend or remove them, or raise --max-rejects from {self.source.options.max_rejects}"
            remedy = remedy if count < images else "Check the source"
            raise DrDaskError(
                f"{count:,} of {images:,} images are unreadable, such as {first}. {remedy}. "
                f"They are listed in {file}"
            )
        log.warning("ingest: %s of %s images are rejected, such as %s", f"{count:,}", f"{images:,}", first)
        return file

    def _labels(self, good: np.ndarray, patients: list[Shelved] | None) -> Labels:
        labels, options = self.source.labels, self.source.options
        if not (options.group_pattern or options.group_column or labels.group):
            labels = replace(labels, group=patients)
        labels = labels.take(good)
        if self.source.need_labels:
            require_classes(labels.classes, "readable images")
        return labels

    def _steps(self, target: BlockWriter, selection: Selection) -> Iterator[Step]:
        places = [page.shelved[:2] for page in self.ledger.pages]
        for block in range(target.blocks):
            picks = selection.picks(places, target.span(block))
            yield Step(target.mark(block), partial(_gather, target, block, picks, self.source.recipe.record))

    def _counts(self, counts: Counter[str]) -> dict[str, int]:
        source, pages = self.source, counts["multi_page"]
        if source.skipped:
            log.info("ingest: files skipped as not images: %s", f"{source.skipped:,}")
        if pages:
            log.info(
                "ingest: files with several pages or frames, of which the first is used: %s", f"{pages:,}"
            )
        return {name: counts[name] for name in ("rejected", "decoded", "multi_page")} | {
            "reused": source.shape.rows - counts["decoded"],
            "skipped": source.skipped,
            "unlabeled": len(source.keep) - source.shape.rows,
            "unmatched_labels": source.labels.unmatched,
        }


def _settle(
    shelf: Shelf, manifest: Manifest, keep: Shelved, before: int, id_hash: Shelved | None
) -> _Settled:
    """`before` is the number of rows that earlier parts store."""
    rows, ids = manifest.rows, manifest.part.ids()
    good = rows["status"] == packs.GOOD
    bad, stored = keep.load() & ~good, rows[good]
    rejects = list(zip(compress(ids, bad.tobytes()), manifest.reasons(bad), strict=True))
    content = [
        before + np.arange(len(stored), dtype=np.uint64),
        stored["checksum"],
        hashes.of_texts(ids)[good],
    ]
    content += [id_hash.load()[good]] if id_hash else []
    marks = {
        "rejected": bad,
        "decoded": rows["decoded"],
        "may_mend": np.isin(rows["status"], (packs.CRASHED, packs.UNREAD)),
        "dicom": stored["flags"] & packs.DICOM,
        "multi_page": stored["flags"] & packs.MULTI_PAGE,
    }
    counts = Counter({name: int(np.count_nonzero(values)) for name, values in marks.items()})
    counts["content"] = sum(hashes.of_rows(np.stack(content, axis=1)).tolist())
    mask, patients, listed = shelf.put([good, sparing(rows["patient"].tolist()), rejects])
    return _Settled(mask, patients, listed, counts)


def _gather(
    target: BlockWriter, block: int, picks: list[tuple[Sequence[Shelved], Picked]], record: np.dtype
) -> None:
    urls, places = list[str](), []
    for (rows, own), picked in picks:
        places.append(rows.load()[picked.rows()])
        places[-1]["pack"] += len(urls)
        urls += own.load()
    gathered = packs.gather(urls, np.concatenate(places), record)
    target.write(block, {name: gathered[name] for name in record.names or ()})
