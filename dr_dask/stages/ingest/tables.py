"""A table to the data group: it is read into pieces, which tasks then gather."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any, cast

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.reading import ReadingOptions
from dr_dask.options.tables import TableOptions
from dr_dask.progress import log
from dr_dask.sources import hashes, names
from dr_dask.sources.crew import FEW_ROWS
from dr_dask.sources.ids import Ids
from dr_dask.sources.kinds import TableSource
from dr_dask.sources.labels import assign, spellings
from dr_dask.sources.labels.by_id import LabelFiles, label_rows
from dr_dask.sources.tables import TableLayout
from dr_dask.sources.tables.content import split_rank
from dr_dask.stages.checkpoints import Step
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.assembly import (
    DataGroup,
    Ingested,
    rejects_file,
    result,
    write_rejects,
)
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.ingest.columns import RowColumns
from dr_dask.stages.ingest.pieces import Piece, Reading
from dr_dask.stages.ingest.selection import Picked, Selection
from dr_dask.stages.rows.census import label_sizes
from dr_dask.store import arrays
from dr_dask.store.group_names import KIND, GroupNames, with_names
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json, save_json
from dr_dask.store.schema import Dataset

_OPTIONS = {*ReadingOptions.model_fields, *TableOptions.model_fields} - {"max_pixels", "max_rejects"}

Pick = tuple[Piece, Picked]


def ingest_table(ctx: Context, source: TableSource) -> Ingested:
    # A split without labels is left out only where labels are needed.
    by_split = source.need_labels and source.recipe["table"]["split_at"] is not None
    options = source.options.model_dump(include=_OPTIONS)
    key = hashes.key_for(source.stamp, source.recipe, options, source.normalize, by_split)
    group = DataGroup(ctx, key)
    found = _recalled(ctx, group) if rejects_file(ctx, key).exists() else None
    if found and source.need_labels and found[0].classes:
        assign.require_classes(found[0].column("classes").tolist(), "rows")
        if label_sizes(ctx, found[0])[-1]:
            found = None  # Stored by a command that needs no labels. Reading again names the rows without.
    dataset, counts = found or _ReadTable(ctx, source, key).build(group)
    read = {"reused" if found else "decoded": dataset.rows + counts["rejected"]}
    return result(dataset, counts | read, rejects_file(ctx, key))


def _note(ctx: Context, group: DataGroup) -> Location:
    """Where the table's `GroupNames` are noted, or that it has none."""
    return ctx.kept(KIND, group.key) / "names.json"


def _recalled(ctx: Context, group: DataGroup) -> tuple[Dataset, dict[str, int]] | None:
    if not (noted := load_json(_note(ctx, group))):
        return None
    names = noted["names"] and GroupNames(**noted["names"])
    if names and not (
        names.scope == str(ctx.pseudonyms.id) and (ctx.kept(KIND, names.key) / "whole").exists()
    ):
        return None
    found = group.finished()
    return found and (with_names(found[0], names), found[1])


class _ReadTable:
    def __init__(self, ctx: Context, source: TableSource, key: str) -> None:
        self.ctx, self.source, pseudonyms = ctx, source, ctx.pseudonyms
        log.info("ingest: reading the table: it is new or changed, or its options are")
        place = ctx.scratch("table", hashes.key_for(key, pseudonyms.id))
        self.read = Reading(source.reader, pseudonyms, place).run(ctx)
        rows = sum(piece.rows for piece in self.read.pieces)
        self.ids = Ids(self.read.pieces, source.crew, rows > FEW_ROWS)

    def build(self, group: DataGroup) -> tuple[Dataset, dict[str, int]]:
        source, labels, dropped = self.source, self._labels(), self.read.dropped
        keep = assign.rows_to_keep(labels, self.ids, source.options, source.need_labels, "rows")
        in_order = _training_first(labels, keep)
        labels = labels.take(np.concatenate(list(map(np.flatnonzero, in_order))) if in_order[1:] else keep)
        rows, selection = len(labels.label), Selection(self.ids.starts, *in_order)
        rejects = (row for piece in self.read.pieces for row in piece.notes("dropped")[0])
        write_rejects(self.ctx, group.key, rejects if dropped else ())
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
        columns = RowColumns(self.ctx, self.ids, selection, labels)
        dataset, counts = group.finished() or group.build(
            target, self._steps(target, selection, means), columns, source.recipe | {"means": means}, counts
        )
        layout = source.reader.layout
        names = columns.names(source.options, bool(source.options.group_pattern) and layout.id_at is None)
        if names and layout.group_at is not None:  # The layout finds that column in other tables.
            names = replace(names, column=None)
        save_json(_note(self.ctx, group), {"names": names and asdict(names)})
        return with_names(dataset, names), counts

    def _labels(self) -> assign.Labels:
        options, source, ids = self.source.options, self.source, self.ids
        found = ids.scan("labels", _noted)
        labels, splits = (
            assign.Labels.shelved((own[at : at + 2] for own in found), ids.rows) for at in (1, 3)
        )
        files = LabelFiles.given(options, ids, source.need_labels, of_table=True) if options.labels else None
        is_grouped = source.reader.layout.group_at is not None or assign.is_given(options.group_column)
        labels = replace(labels, group=assign.grouped(own[0] for own in found))
        if files or is_grouped or options.label_pattern or options.group_pattern:
            labels = label_rows(labels, ids, options, files)
        labels = spellings.settled(labels, options.similar_labels)
        return labels if source.recipe["table"]["split_at"] is None else replace(labels, splits=splits)

    def _means(self) -> list[float]:
        """They are kept even where nothing is missing, to fill new rows with."""
        means, filled = self.read.means, self.read.missing
        if None in means:
            name = TableLayout.from_json(self.source.recipe["table"]).feature_names[means.index(None)]
            raise InputError(f"{name!r} has no value in any row. Leave it out with --ignore-columns.")
        if filled:
            log.warning("ingest: %s missing values are filled with their columns' means", f"{filled:,}")
        return cast(list[float], means)

    def _steps(self, target: BlockWriter, selection: Selection, means: list[float]) -> Iterator[Step]:
        fill = np.array(means) if self.read.missing else None
        if fill is not None:
            shape, chunks = (target.rows, target.features), (target.chunk_rows, target.features)
            arrays.create_array(target.location / "missing", shape, chunks, bool, ("row", "feature"))
            if target.normalize:
                for name, dtype in (("length", "f8"), ("given_hash", "u8")):
                    arrays.create_array(target.location / name, shape[:1], chunks[:1], dtype, ("row",))
        for block in range(target.blocks):
            picks = selection.picks(self.read.pieces, target.span(block))
            yield Step(target.mark(block), partial(_gather, target, block, picks, fill))


def _noted(piece: Piece) -> tuple[Any, ...]:
    """Its groups, and its coded labels and splits."""
    labels, groups, splits = piece.notes("labels", "groups", "splits")
    spelled = {name: names.split_name(name) for name in set(splits)}
    grouped = assign.sparing(int(group or 0) for group in groups)
    return grouped, *assign.coded(labels), *assign.coded(map(spelled.__getitem__, splits))


def _training_first(labels: assign.Labels, keep: np.ndarray) -> list[np.ndarray]:
    """Masks of the kept rows, in the order in which they are stored."""
    if labels.splits is None:
        return [keep]
    rank = np.array([*map(split_rank, [*labels.splits.classes, ""])], np.int8)[labels.splits.label]
    return [keep & (rank == value) for value in np.unique(rank)]


def _gather(target: BlockWriter, block: int, picks: list[Pick], means: np.ndarray | None) -> None:
    parts = [piece.features()[picked.rows()] for piece, picked in picks]
    features = np.concatenate(parts)
    if means is not None:
        missing = np.isnan(features)
        arrays.open_array(target.location / "missing", write=True)[target.span(block)] = missing
        features = np.where(missing, means, features)
        if target.normalize:
            length = np.hypot.reduce(features, axis=1, initial=0)
            given = hashes.of_rows(np.where(missing, np.nan, features + 0))  # -0.0 and 0.0 must hash alike
            for name, values in (("length", length), ("given_hash", given)):
                arrays.open_array(target.location / name, write=True)[target.span(block)] = values
    target.write(block, {"features": features})
