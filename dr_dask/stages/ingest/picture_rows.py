"""Pictures to the data group: decode what is new, settle what depends on all of them, and gather."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from dr_dask.errors import DamagedError, DrDaskError, InputError
from dr_dask.planning.resources import Resources
from dr_dask.progress import log, printable
from dr_dask.sources import hashes
from dr_dask.sources.files.reader import File
from dr_dask.sources.images import shared_range
from dr_dask.sources.kinds import PictureSource
from dr_dask.sources.labels.assign import Labels, require_classes
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.picture_recipe import PictureRecipe
from dr_dask.stages.checkpoints import Step
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.assembly import DataGroup, Ingested, RowColumns, result, write_rejects
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.ingest.decoder import PackReader
from dr_dask.stages.ingest.manifest import Manifest
from dr_dask.stages.ingest.rounds import Rounds
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for

SMALL_PAGE_BYTES = 2**27


def ingest_pictures(ctx: Context, source: PictureSource) -> Ingested:
    for key, listing in source.listings:
        place = ctx.kept("listings", key)
        if listing:
            (place / "members.gz").write_bytes(listing)
    if source.page_bytes > SMALL_PAGE_BYTES:
        _require_room(ctx.pool.resources, source.page_bytes)
    attempt = _Attempt(ctx, source, np.zeros(len(source.keep), bool))
    try:
        return attempt.run()
    except DamagedError as error:
        if not error.url.endswith(packs.SUFFIX):
            raise
        log.info("ingest: %s is missing or damaged, so all packs are checked", error.url)
        ctx.map("check", packs.remove_if_damaged, attempt.manifest.packs)
        return _Attempt(ctx, source, attempt.decoded).run()


def _require_room(resources: Resources, page_bytes: int) -> None:
    """Every task would kill its worker, and the search for the image at fault would go on for long."""
    if resources.worker_bytes(page_bytes) > resources.memory_limit:
        raise InputError(
            f"Reading the large pages of these Parquet files {resources.shortfall(page_bytes)}. Raise "
            "--memory-limit, or write the files with row_group_size=100."
        )


class _Attempt:
    def __init__(self, ctx: Context, source: PictureSource, decoded: np.ndarray) -> None:
        self.ctx, self.source, self.decoded = ctx, source, decoded
        self.manifest = Manifest(source.items.fingerprints(), Pseudonyms.of(ctx.out))

    def run(self) -> Ingested:
        ctx, source, manifest = self.ctx, self.source, self.manifest
        self.decoded |= Rounds(ctx, manifest, source.items, source.recipe, source.keep).complete()
        recipe = self._with_range()
        manifest.settle()
        good = manifest.status == packs.GOOD
        source.follows_listing &= not np.isin(
            manifest.status, (packs.CRASHED, packs.UNREAD), kind="sort"
        ).any()
        rejected = self._rejects(source.keep & ~good)
        labels = self._labels(good)
        dicom = bool((manifest.flags[good] & packs.DICOM).any())
        described = recipe.to_json() | {"dicom": dicom}
        content = hashes.of_arrays(manifest.checksum[good]), hashes.of_all(compress(source.items.ids(), good))
        shared = source.items.shared_folder()
        id_hash = None if source.id_hash is None else source.id_hash[good]
        folds = shared if id_hash is None else hashes.of_arrays(id_hash)
        group = DataGroup(ctx, name_for(described, source.normalize, content, folds, labels.key()))
        found = group.finished()
        if not found:
            shape, thumbnail = source.shape, recipe.pixels.shape if recipe.model else None
            rows = len(labels.label)
            target = BlockWriter(
                group.location, rows, shape.features, shape.dtype, source.normalize, thumbnail
            )
            columns = RowColumns(compress(source.items.ids(), good), labels, shared, id_hash)
            found = group.build(target, self._steps(target, good), columns, described, {})
        return result(found[0], found[1] | self._counts(good), rejected)

    def _with_range(self) -> PictureRecipe:
        """Brings deep images to the collection's own range, and returns the recipe that has it."""
        manifest, recipe = self.manifest, self.source.recipe
        deep = manifest.status == packs.AWAITS_RANGE
        if not deep.any():
            return recipe
        recipe = replace(recipe, span=shared_range(*map(float, manifest.extremes)))
        log.info("ingest: images of more than 8 bits share the range %g,%g", *recipe.span or ())
        items = self.source.items if recipe.model else _Floats(manifest, deep, 4 * recipe.record.itemsize)
        manifest.status[deep] = packs.ABSENT
        done = Rounds(self.ctx, manifest, items, recipe, deep).complete("they are not stored at this range")
        if recipe.model:  # it needs more than the small picture that was kept
            self.decoded |= done
        return recipe

    def _rejects(self, bad: np.ndarray) -> Location:
        manifest, count, images = self.manifest, int(np.count_nonzero(bad)), self.source.shape.rows

        def rows() -> Iterator[tuple[str, str]]:
            ids = compress(self.source.items.ids(), bad) if count else ()
            return zip(ids, manifest.reasons(bad), strict=True)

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

    def _labels(self, good: np.ndarray) -> Labels:
        labels, options = self.source.labels, self.source.options
        if not (options.group_pattern or options.group_column or labels.group.any()):
            labels = replace(labels, group=self.manifest.patient)
        labels = labels.take(good)
        if self.source.need_labels:
            require_classes(labels.classes, "readable images")
        return labels

    def _steps(self, target: BlockWriter, good: np.ndarray) -> Iterator[Step]:
        manifest, rows = self.manifest, np.flatnonzero(good)
        place = self.ctx.scratch("picks", uuid.uuid4().hex)
        for block in range(target.blocks):
            some = rows[target.span(block)]
            picks = {name: getattr(manifest, name)[some] for name in ("pack", "offset", "checksum")}
            packs.save_picks(place / str(block), manifest.packs, **picks)
            work = partial(_gather, target, block, place / str(block), self.source.recipe.record)
            yield Step(target.mark(block), work)

    def _counts(self, good: np.ndarray) -> dict[str, int]:
        source, decoded = self.source, int(np.count_nonzero(self.decoded))
        pages = int(np.count_nonzero(self.manifest.flags[good] & packs.MULTI_PAGE))
        if source.skipped:
            log.info("ingest: files skipped as not images: %s", f"{source.skipped:,}")
        if pages:
            log.info(
                "ingest: files with several pages or frames, of which the first is used: %s", f"{pages:,}"
            )
        return {
            "rejected": source.shape.rows - int(np.count_nonzero(good)),
            "decoded": decoded,
            "reused": source.shape.rows - decoded,
            "skipped": source.skipped,
            "multi_page": pages,
            "unlabeled": len(good) - source.shape.rows,
            "unmatched_labels": source.labels.unmatched,
        }


def _gather(target: BlockWriter, block: int, picks: Location, record: np.dtype) -> None:
    rows = packs.gather(picks, record)
    target.write(block, {name: rows[name] for name in record.names or ()})


class _Floats:
    """Deep images' float32 pixels in their packs, standing in for a catalog of files."""

    reader = PackReader

    def __init__(self, manifest: Manifest, deep: np.ndarray, size: int) -> None:
        self._packs, self._size, self._rows = manifest.packs, size, np.flatnonzero(deep)
        self._places = manifest.pack[deep], manifest.offset[deep], manifest.checksum[deep]

    def files(self, rows: np.ndarray) -> Iterator[tuple[int, File]]:
        for row, at in zip(rows, np.searchsorted(self._rows, rows), strict=True):
            pack, offset, checksum = (int(values[at]) for values in self._places)
            yield row, File(self._packs[pack].url, self._size, offset=offset, checksum=checksum)

    def is_sequential(self, file: File) -> bool:
        return False
