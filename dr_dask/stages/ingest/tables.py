"""A table to the data group: it is read into pieces, which tasks then gather."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, cast

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.reading import ReadingOptions
from dr_dask.options.tables import TableOptions
from dr_dask.progress import log
from dr_dask.sources import hashes, names
from dr_dask.sources.kinds import TableSource
from dr_dask.sources.labels import assign, spellings
from dr_dask.sources.labels.files import read_label_files
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.tables import TableLayout
from dr_dask.sources.tables.content import split_rank
from dr_dask.stages.checkpoints import Step
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.assembly import (
    DataGroup,
    Ingested,
    RowColumns,
    Shared,
    rejects_file,
    result,
    write_rejects,
)
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.ingest.pieces import Piece, Reading
from dr_dask.stages.ingest.selection import Picked, Selection
from dr_dask.stages.rows.census import label_sizes
from dr_dask.store import arrays
from dr_dask.store.schema import Dataset

_OPTIONS = {*ReadingOptions.model_fields, *TableOptions.model_fields} - {"max_pixels", "max_rejects"}

Pick = tuple[Piece, Picked]


def ingest_table(ctx: Context, source: TableSource) -> Ingested:
    # A split without labels is left out only where labels are needed.
    by_split = source.need_labels and source.recipe["table"]["split_at"] is not None
    options = source.options.model_dump(include=_OPTIONS)
    key = hashes.key_for(source.stamp, source.recipe, options, source.normalize, by_split)
    group = DataGroup(ctx, key)
    found = group.finished() if rejects_file(ctx, key).exists() else None
    if found and source.need_labels and found[0].classes:
        assign.require_classes(found[0].column("classes").tolist(), "rows")
        if label_sizes(ctx, found[0])[-1]:
            found = None  # Stored by a command that needs no labels. Reading again names the rows without.
    dataset, counts = found or _ReadTable(ctx, source, key).build(group)
    read = {"reused" if found else "decoded": dataset.rows + counts["rejected"]}
    return result(dataset, counts | read, rejects_file(ctx, key))


class _ReadTable:
    def __init__(self, ctx: Context, source: TableSource, key: str) -> None:
        self.ctx, self.source, pseudonyms = ctx, source, Pseudonyms.of(ctx.out)
        log.info("ingest: reading the table: it is new or changed, or its options are")
        place = ctx.scratch("table", hashes.key_for(key, pseudonyms.id))
        self.read = Reading(source.reader, pseudonyms, place).run(ctx)
        self.starts = np.cumsum([0, *(piece.rows for piece in self.read.pieces)])

    def build(self, group: DataGroup) -> tuple[Dataset, dict[str, int]]:
        source, labels, dropped = self.source, self._labels(), self.read.dropped
        keep = assign.rows_to_keep(labels, self._ids(), source.options, source.need_labels, "rows")
        in_order = _training_first(labels, keep)
        labels = labels.take(np.concatenate(list(map(np.flatnonzero, in_order))) if in_order[1:] else keep)
        rows, picks = len(labels.label), partial(self._picks, list(map(Selection, in_order)))
        write_rejects(self.ctx, group.key, self._noted("dropped") if dropped else ())
        if dropped:
            log.warning(
                "ingest: %s rows with missing values are left out, and listed as rejects", f"{dropped:,}"
            )
        means = source.recipe["means"] or self._means()
        target = BlockWriter(group.location, rows, source.shape.features, "float64", source.normalize)
        counts = {
            "rejected": dropped,
            "unlabeled": len(keep) - rows,
            "unmatched_labels": labels.unmatched,
        }
        columns = RowColumns(Shared(lambda span: partial(_ids, list(picks(span)))), labels)
        return group.build(
            target, self._steps(target, picks, means), columns, source.recipe | {"means": means}, counts
        )

    def _noted(self, name: str) -> Iterator[Any]:
        return (item for piece in self.read.pieces for item in piece.noted(name))

    def _ids(self) -> Iterator[str]:
        return self._noted("ids")

    def _labels(self) -> assign.Labels:
        options, source = self.source.options, self.source
        records = (
            read_label_files(options, self._ids, source.need_labels, of_table=True)
            if options.labels
            else None
        )
        is_grouped = source.reader.layout.group_at is not None or assign.is_given(options.group_column)
        if records is not None or is_grouped or options.label_pattern or options.group_pattern:
            rows = zip(self._ids(), self._noted("labels"), self._noted("groups"), strict=True)
            labels = assign.label_rows(rows, options, source.database, records, paths=False)
        else:
            own = (assign.Labels.of(zip(piece.noted("labels"), repeat(""))) for piece in self.read.pieces)
            labels = assign.Labels.joined(own, int(self.starts[-1]))
        labels = spellings.settled(labels, options.similar_labels)
        if source.recipe["table"]["split_at"] is None:
            return labels
        return replace(
            labels, splits=assign.Labels.of((names.split_name(name), "") for name in self._noted("splits"))
        )

    def _means(self) -> list[float]:
        """They are kept even where nothing is missing, to fill new rows with."""
        means, filled = self.read.means, self.read.missing
        if None in means:
            name = TableLayout.from_json(self.source.recipe["table"]).feature_names[means.index(None)]
            raise InputError(f"{name!r} has no value in any row. Leave it out with --ignore-columns.")
        if filled:
            log.warning("ingest: %s missing values are filled with their columns' means", f"{filled:,}")
        return cast(list[float], means)

    def _steps(
        self, target: BlockWriter, picks: Callable[[slice], Iterator[Pick]], means: list[float]
    ) -> Iterator[Step]:
        fill = np.array(means) if self.read.missing else None
        if fill is not None:
            shape, chunks = (target.rows, target.features), (target.chunk_rows, target.features)
            arrays.create_array(target.location / "missing", shape, chunks, bool, ("row", "feature"))
            if target.normalize:
                arrays.create_array(target.location / "length", shape[:1], chunks[:1], "f8", ("row",))
        for block in range(target.blocks):
            yield Step(
                target.mark(block), partial(_gather, target, block, list(picks(target.span(block))), fill)
            )

    def _picks(self, selections: list[Selection], span: slice) -> Iterator[Pick]:
        """For these stored rows. Those of one selection follow those of the last."""
        start, stop = span.start, span.stop
        for selection in selections:
            if (own := slice(max(start, 0), min(stop, selection.rows))).start < own.stop:
                for number, picked in selection.in_parts(self.starts, *selection.span(own)):
                    yield self.read.pieces[number], picked
            start, stop = start - selection.rows, stop - selection.rows


def _training_first(labels: assign.Labels, keep: np.ndarray) -> list[np.ndarray]:
    """Masks of the kept rows, in the order in which they are stored."""
    if labels.splits is None:
        return [keep]
    rank = np.array([*map(split_rank, [*labels.splits.classes, ""])], np.int8)[labels.splits.label]
    return [keep & (rank == value) for value in np.unique(rank)]


def _ids(picks: list[Pick]) -> Iterator[str]:
    for piece, picked in picks:
        yield from map(piece.noted("ids").__getitem__, picked.rows().tolist())


def _gather(target: BlockWriter, block: int, picks: list[Pick], means: np.ndarray | None) -> None:
    parts = [piece.features()[picked.rows()] for piece, picked in picks]
    features = np.concatenate(parts)
    if means is not None:
        missing = np.isnan(features)
        arrays.open_array(target.location / "missing", write=True)[target.span(block)] = missing
        features = np.where(missing, means, features)
        if target.normalize:
            length = np.hypot.reduce(features, axis=1, initial=0)
            arrays.open_array(target.location / "length", write=True)[target.span(block)] = length
    target.write(block, {"features": features})
