"""Arrays that are taken as they are: each task copies a range of their rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, groupby, repeat
from typing import NamedTuple

import numpy as np

from dr_dask.progress import log
from dr_dask.sources import hashes
from dr_dask.sources.arrays.conforming import finite
from dr_dask.sources.arrays.items import NO_CHUNK, ArrayReader, ArrayRows
from dr_dask.sources.arrays.lazy import LazyArray
from dr_dask.sources.kinds import ArraySource
from dr_dask.sources.labels.assign import require_classes
from dr_dask.sources.scaling import stored_rows
from dr_dask.stages.checkpoints import Step
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.assembly import DataGroup, Ingested, RowColumns, result, write_rejects
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.ingest.held import by_rows
from dr_dask.stages.ingest.reuse import note_shards, take_unchanged
from dr_dask.store.receipts import name_for

_COPIED = ("thumbnail", "row_hash")
"""What a data group of a model's features has beside them."""


class Stretch(NamedTuple):
    """The rows that one shard gives to one block."""

    name: str
    arrays: dict[str, LazyArray]
    """By their names in the data group."""
    start: int
    stop: int
    kept: bytes | None
    """One bit for each row, unless all are kept."""
    normalize: bool


def ingest_array(ctx: Context, source: ArraySource) -> Ingested:
    items, shape = source.items, source.shape
    keep, rejected = source.keep & ~items.absent, source.keep & items.absent
    labels = source.labels.take(keep)
    if source.need_labels:
        require_classes(labels.classes, "rows")
    ids = hashes.of_all(items.ids()) if items.has("id") else None
    stamps, fill = [shard.stamp for shard in items.shards], source.fill is not None and source.fill.tolist()
    key = name_for(stamps, ids, labels.key(), hashes.of_arrays(keep), source.recipe, source.normalize, fill)
    group, rows = DataGroup(ctx, key), len(labels.label)
    found = group.finished()
    reused = rows
    if not found:
        thumbnail = items.shards[0].columns["thumbnail"].shape[1:] if items.has("thumbnail") else None
        target = BlockWriter(group.location, rows, shape.features, shape.dtype, source.normalize, thumbnail)
        columns = RowColumns(compress(items.ids(), keep), labels, items.shared_folder())
        unchanged = take_unchanged(ctx, source)
        is_stored = "kind" in items.recipe  # a data group, whose rows an earlier run read
        reused = rows if is_stored else int(np.count_nonzero(keep & unchanged))
        with by_rows(ctx, items.shards):
            found = group.build(target, _steps(source, keep, target), columns, source.recipe, {})
    note_shards(ctx, source, keep, group.location)
    counts = {"decoded": rows - reused, "reused": reused, "rejected": shape.rows - rows}
    counts |= {"unlabeled": items.rows - shape.rows, "unmatched_labels": labels.unmatched}
    if rejected.any():
        log.warning(
            "ingest: %s rows have no stored chunk, and are rejected. If the array is whole, and those chunks "
            "hold only its fill value, give --absent-chunks fill",
            f"{shape.rows - rows:,}",
        )
    rejects = zip(compress(items.ids(), rejected), repeat(NO_CHUNK)) if rejected.any() else []
    return result(
        found[0], found[1] | counts, write_rejects(ctx, name_for(key if rejected.any() else None), rejects)
    )


def _steps(source: ArraySource, keep: np.ndarray, target: BlockWriter) -> Iterator[Step]:
    """Blocks that begin in one compressed stream or large chunk share a task, so that it is decoded once."""
    rows, items = np.flatnonzero(keep), source.items
    copier = _Copier(replace(target, normalize=False), source.fill)

    def share(block: int) -> tuple[int, int]:
        first = rows[target.span(block).start]
        shard = int(np.searchsorted(items.starts, first, side="right")) - 1
        return shard, (first - items.starts[shard]) // items.shards[shard].array.task_rows

    for _, some in groupby(range(target.blocks), share):
        blocks = {n: list(_stretches(items, keep, rows[target.span(n)], source.normalize)) for n in some}
        yield Step(target.mark(max(blocks)), partial(copier.copy, blocks))


def _stretches(items: ArrayRows, keep: np.ndarray, rows: np.ndarray, normalize: bool) -> Iterator[Stretch]:
    owners = np.searchsorted(items.starts, rows, side="right") - 1
    for owner in np.unique(owners):
        shard, first, own = items.shards[owner], int(items.starts[owner]), rows[owners == owner]
        start, stop = int(own[0]), int(own[-1]) + 1
        kept = None if stop - start == len(own) else np.packbits(keep[start:stop]).tobytes()
        arrays = {"features": shard.array} | {
            name: shard.columns[name] for name in _COPIED if items.has(name)
        }
        yield Stretch(
            shard.name, arrays, start - first, stop - first, kept, normalize and not shard.normalized
        )


@dataclass(frozen=True)
class _Copier:
    target: BlockWriter
    fill: np.ndarray | None

    def copy(self, blocks: dict[int, list[Stretch]]) -> None:
        with ArrayReader() as reader:
            for block, stretches in blocks.items():
                parts: dict[str, list[np.ndarray]] = defaultdict(list)
                for stretch in stretches:
                    for name in stretch.arrays:
                        parts[name] += self._values(reader, stretch, name)
                self.target.write(block, {name: _joined(parts.pop(name)) for name in list(parts)})

    def _values(self, reader: ArrayReader, stretch: Stretch, name: str) -> Iterator[np.ndarray]:
        array, rows = stretch.arrays[name], np.arange(stretch.start, stretch.stop)
        if stretch.kept:
            rows = rows[np.unpackbits(np.frombuffer(stretch.kept, np.uint8), count=len(rows)).view(bool)]
        for some in np.split(rows, np.flatnonzero(np.diff((rows - stretch.start) // array.block_rows)) + 1):
            values = reader.rows(array, int(some[0]), int(some[-1]) + 1)
            values = values[some - some[0]] if stretch.kept else values
            if name == "features":
                values = finite(values.reshape(len(some), -1), self.fill, some, stretch.name)
                values = stored_rows(values, self.target.dtype, True) if stretch.normalize else values
            yield values


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
