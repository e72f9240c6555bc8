"""Arrays that are taken as they are: each task copies a range of their rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dr_dask.progress import log
from dr_dask.sources import hashes
from dr_dask.sources.arrays.conforming import finite
from dr_dask.sources.arrays.items import NO_CHUNK, ArrayReader, ArrayRows
from dr_dask.sources.arrays.lazy import LazyArray
from dr_dask.sources.ids import Part
from dr_dask.sources.kinds import ArraySource
from dr_dask.sources.labels.assign import require_classes
from dr_dask.sources.scaling import stored_rows
from dr_dask.stages.checkpoints import Step, spans
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.assembly import DataGroup, Ingested, result, write_rejects
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.ingest.columns import RowColumns
from dr_dask.stages.ingest.held import by_rows
from dr_dask.stages.ingest.reuse import note_shards, take_unchanged
from dr_dask.stages.ingest.selection import Picked, Selection
from dr_dask.store.group_names import with_names
from dr_dask.store.receipts import name_for

MANY_BLOCKS, LONGEST_RUN = 2048, 16
"""Of more blocks than that, several are described as one run, which keeps the graph small."""
_COPIED = ("thumbnail", "row_hash")
"""What a data group of a model's features has beside them."""


class Stretch(NamedTuple):
    """The rows that one shard gives to one run of blocks."""

    name: str
    arrays: dict[str, LazyArray]
    """By their names in the data group."""
    picked: Picked
    normalize: bool


def ingest_array(ctx: Context, source: ArraySource) -> Ingested:
    items, shape = source.items, source.shape
    keep, rejected = source.keep, items.absent
    if rejected.any():
        keep, rejected = keep & ~rejected, keep & rejected
    labels = source.labels.take(keep)
    if source.need_labels:
        require_classes(labels.classes, "rows")
    ids = items.ids
    columns = RowColumns(ctx, ids, Selection(ids.starts, keep), labels)
    named = [digest.load() for [digest] in ids.scan("ids", _digest)] if items.has("id") else None
    stamps, fill = [shard.stamp for shard in items.shards], source.fill is not None and source.fill.tolist()
    key = name_for(
        stamps, named, columns.key(), hashes.of_arrays(keep), source.recipe, source.normalize, fill
    )
    group, rows = DataGroup(ctx, key), len(labels.label)
    found = group.finished()
    reused = rows
    if not found:
        thumbnail = items.shards[0].columns["thumbnail"].shape[1:] if items.has("thumbnail") else None
        target = BlockWriter(group.location, rows, shape.features, shape.dtype, source.normalize, thumbnail)
        columns.shared_folder = items.shared_folder()
        unchanged = take_unchanged(ctx, source, keep)
        reused = rows if "kind" in items.recipe else unchanged  # An earlier run read a data group's rows.
        with by_rows(ctx, items.shards):
            found = group.build(
                target, _steps(source, Selection(items.starts, keep), target), columns, source.recipe, {}
            )
    note_shards(ctx, source, keep, group.location)
    counts = {"decoded": rows - reused, "reused": reused, "rejected": shape.rows - rows}
    counts |= {"unlabeled": items.rows - shape.rows, "unmatched_labels": labels.unmatched}
    if rejected.any():
        log.warning(
            "ingest: %s rows have no stored chunk, and are rejected. If the array is whole, and those chunks "
            "hold only its fill value, give --absent-chunks fill",
            f"{shape.rows - rows:,}",
        )
    rejects = zip(ids.some(rejected), repeat(NO_CHUNK)) if rejected.any() else []
    dataset = with_names(found[0], columns.names(source.options, items.has_positional_groups(source.options)))
    return result(
        dataset, found[1] | counts, write_rejects(ctx, name_for(key if rejected.any() else None), rejects)
    )


def _digest(part: Part) -> list[str]:
    return [hashes.of_all(part.ids())]


def _steps(source: ArraySource, selection: Selection, target: BlockWriter) -> Iterator[Step]:
    """Blocks that begin in one compressed stream or large chunk share a task, so that it is decoded once."""
    items, copier = source.items, _Copier(replace(target, normalize=False), source.fill)
    step = target.block_rows * min(LONGEST_RUN, 1 + target.blocks // MANY_BLOCKS)
    runs = {
        start // target.block_rows: selection.picks(range(len(items.shards)), slice(start, stop))
        for start, stop in spans(target.rows, step)
    }

    def share(block: int) -> tuple[int, int]:
        shard, picked = runs[block][0]
        return shard, picked.start // items.shards[shard].array.task_rows

    for _, some in groupby(runs, share):
        own = {first: list(_stretches(items, runs[first], source.normalize)) for first in some}
        last = min(max(own) + step // target.block_rows, target.blocks) - 1
        yield Step(target.mark(last), partial(copier.copy, own))


def _stretches(items: ArrayRows, picks: list[tuple[int, Picked]], normalize: bool) -> Iterator[Stretch]:
    for owner, picked in picks:
        shard = items.shards[owner]
        arrays = {"features": shard.array} | {
            name: shard.columns[name] for name in _COPIED if items.has(name)
        }
        yield Stretch(shard.name, arrays, picked, normalize and not shard.normalized)


@dataclass(frozen=True)
class _Copier:
    target: BlockWriter
    fill: np.ndarray | None

    def copy(self, runs: dict[int, list[Stretch]]) -> None:
        """Each run is given by its first block."""
        with ArrayReader() as reader:
            for first, stretches in runs.items():
                for block, own in groupby(self._by_block(first, stretches), itemgetter(0)):
                    parts: dict[str, list[np.ndarray]] = defaultdict(list)
                    for _, stretch, rows in own:
                        for name in stretch.arrays:
                            parts[name] += self._values(reader, stretch, name, rows)
                    self.target.write(block, {name: _joined(parts.pop(name)) for name in list(parts)})

    def _by_block(self, first: int, stretches: list[Stretch]) -> Iterator[tuple[int, Stretch, np.ndarray]]:
        step = self.target.block_rows
        stored = first * step
        for stretch in stretches:
            rows = stretch.picked.rows()
            for some in np.split(rows, range(step - stored % step, len(rows), step)):
                yield stored // step, stretch, some
                stored += len(some)

    def _values(
        self, reader: ArrayReader, stretch: Stretch, name: str, rows: np.ndarray
    ) -> Iterator[np.ndarray]:
        array = stretch.arrays[name]
        for some in np.split(rows, np.flatnonzero(np.diff((rows - rows[0]) // array.block_rows)) + 1):
            values = reader.rows(array, int(some[0]), int(some[-1]) + 1)
            values = values[some - some[0]] if stretch.picked.bits else values
            if name == "features":
                values = finite(values.reshape(len(some), -1), self.fill, some, stretch.name)
                values = stored_rows(values, self.target.dtype, True) if stretch.normalize else values
            yield values


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
