"""A table to the data group: one task streams it into pieces, and many gather them."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from dr_dask.errors import DamagedError, InputError
from dr_dask.options.reading import ReadingOptions
from dr_dask.options.tables import TableOptions
from dr_dask.progress import log
from dr_dask.sources import hashes, names
from dr_dask.sources.kinds import TableSource
from dr_dask.sources.labels import assign, spellings
from dr_dask.sources.labels.files import read_label_files
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.records import RowBatch
from dr_dask.sources.tables import TableLayout
from dr_dask.sources.tables.content import split_rank
from dr_dask.stages.checkpoints import Step, run_steps
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.assembly import (
    DataGroup,
    Ingested,
    RowColumns,
    rejects_file,
    result,
    write_rejects,
)
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.rows.census import label_sizes
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, load_json, save_arrays
from dr_dask.store.schema import Dataset

PIECE_NUMBERS = 2**20
PIECE_ROWS = 2**15
_OPTIONS = {*ReadingOptions.model_fields, *TableOptions.model_fields} - {"max_pixels", "max_rejects"}

Pick = tuple[Location, np.ndarray]
"""A piece, and a bit for each of its rows."""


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
    """A table in pieces, each with its numbers in one file and its text in another."""

    def __init__(self, ctx: Context, source: TableSource, key: str) -> None:
        pseudonyms = Pseudonyms.of(ctx.out)
        self.ctx, self.source, self.place = (
            ctx,
            source,
            ctx.scratch("table", hashes.key_for(key, pseudonyms.id)),
        )
        log.info("ingest: reading the table: it is new or changed, or its options are")
        run_steps(
            ctx,
            "read",
            [Step(self.place / "read.json", partial(_stream, source.read, pseudonyms, self.place))],
        )
        self.summary = _load(self.place / "read.json")

    def build(self, group: DataGroup) -> tuple[Dataset, dict[str, int]]:
        source, labels, dropped = self.source, self._labels(), self.summary["dropped"]
        keep = assign.rows_to_keep(labels, self._ids(), source.options, source.need_labels, "rows")
        in_order = _training_first(labels, keep)
        rows = np.concatenate([np.flatnonzero(mask) for mask in in_order])
        write_rejects(self.ctx, group.key, self._noted("dropped"))
        if dropped:
            log.warning(
                "ingest: %s rows with missing values are left out, and listed as rejects", f"{dropped:,}"
            )
        means = source.recipe["means"] or self._means()
        target = BlockWriter(group.location, len(rows), source.shape.features, "float64", source.normalize)
        counts = {
            "rejected": dropped,
            "unlabeled": len(keep) - len(rows),
            "unmatched_labels": labels.unmatched,
        }
        columns = RowColumns(
            (id for mask in in_order for id in compress(self._ids(), mask)), labels.take(rows)
        )
        return group.build(
            target, self._steps(target, rows, means), columns, source.recipe | {"means": means}, counts
        )

    def _noted(self, name: str) -> Iterator[Any]:
        pieces = range(len(self.summary["rows"]))
        return (item for piece in pieces for item in _load(self.place / f"{piece}.json")[name])

    def _ids(self) -> Iterator[str]:
        return self._noted("ids")

    def _labels(self) -> assign.Labels:
        options, source = self.source.options, self.source
        records = (
            read_label_files(options, self._ids, source.need_labels, of_table=True)
            if options.labels
            else None
        )
        rows = zip(self._ids(), self._noted("labels"), self._noted("groups"), strict=True)
        labels = assign.label_rows(rows, options, source.database, records, paths=False)
        labels = spellings.settled(labels, options.similar_labels)
        if source.recipe["table"]["split_at"] is None:
            return labels
        return replace(
            labels, splits=assign.Labels.of((names.split_name(name), "") for name in self._noted("splits"))
        )

    def _means(self) -> list[float]:
        """They are kept even where nothing is missing, to fill new rows with."""
        means, filled = self.summary["means"], self.summary["missing"]
        if None in means:
            name = TableLayout.from_json(self.source.recipe["table"]).feature_names[means.index(None)]
            raise InputError(f"{name!r} has no value in any row. Leave it out with --ignore-columns.")
        if filled:
            log.warning("ingest: %s missing values are filled with their columns' means", f"{filled:,}")
        return means

    def _steps(self, target: BlockWriter, rows: np.ndarray, means: list[float]) -> Iterator[Step]:
        fill = np.array(means) if self.summary["missing"] else None
        if fill is not None:
            shape, chunks = (target.rows, target.features), (target.chunk_rows, target.features)
            arrays.create_array(target.location / "missing", shape, chunks, bool, ("row", "feature"))
            if target.normalize:
                arrays.create_array(target.location / "length", shape[:1], chunks[:1], "f8", ("row",))
        starts = np.cumsum([0, *self.summary["rows"]])
        for block in range(target.blocks):
            picks = list(self._picks(rows[target.span(block)], starts))
            yield Step(target.mark(block), partial(_gather, target, block, picks, fill))

    def _picks(self, rows: np.ndarray, starts: np.ndarray) -> Iterator[Pick]:
        piece = np.searchsorted(starts, rows, side="right") - 1
        edges = 1 + np.flatnonzero((np.diff(piece) != 0) | (np.diff(rows) < 0))
        for number, run in zip(piece[np.r_[0, edges]], np.split(rows, edges), strict=True):
            yield self.place / f"{number}.npz", np.packbits(np.bincount(run - starts[number]))


def _training_first(labels: assign.Labels, keep: np.ndarray) -> list[np.ndarray]:
    """Masks of the kept rows, in the order in which they are stored."""
    if labels.splits is None:
        return [keep]
    rank = np.array([*map(split_rank, [*labels.splits.classes, ""])], np.int8)[labels.splits.label]
    return [keep & (rank == value) for value in np.unique(rank)]


def _load(file: Location) -> Any:
    if (value := load_json(file)) is None:
        raise DamagedError(file.url)
    return value


def _gather(target: BlockWriter, block: int, picks: list[Pick], means: np.ndarray | None) -> None:
    parts = [load_arrays(piece)["features"][np.flatnonzero(np.unpackbits(bits))] for piece, bits in picks]
    features = np.concatenate(parts)
    if means is not None:
        missing = np.isnan(features)
        arrays.open_array(target.location / "missing", write=True)[target.span(block)] = missing
        features = np.where(missing, means, features)
        if target.normalize:
            length = np.hypot.reduce(features, axis=1, initial=0)
            arrays.open_array(target.location / "length", write=True)[target.span(block)] = length
    target.write(block, {"features": features})


def _stream(read: Callable[[], Iterable[RowBatch]], pseudonyms: Pseudonyms, place: Location) -> None:
    rows: list[int] = []
    sums, absent, dropped = np.zeros(1), np.zeros(1, np.int64), 0
    for batches in _pieces(read()):
        features = np.concatenate([_compact(batch.features) for batch in batches])
        notes = {
            name: [item for batch in batches for item in getattr(batch, name)]
            for name in ("ids", "labels", "groups", "splits", "dropped")
        }
        # A group may name a patient, so it is not written out.
        notes["groups"] = [group and str(pseudonyms(group)) for group in notes["groups"]]
        save_arrays(place / f"{len(rows)}.npz", features=features)
        (place / f"{len(rows)}.json").write_bytes(json.dumps(notes).encode())
        sums, absent = (
            sums + np.nansum(features, axis=0, dtype=np.float64),
            absent + np.isnan(features).sum(axis=0),
        )
        rows.append(len(features))
        dropped += len(notes["dropped"])
    present = (sum(rows) - absent).tolist()
    means = [total / count if count else None for total, count in zip(sums.tolist(), present, strict=True)]
    summary = {"rows": rows, "means": means, "missing": int(absent.sum()), "dropped": dropped}
    (place / "read.json").write_bytes(json.dumps(summary).encode())


def _pieces(batches: Iterable[RowBatch]) -> Iterator[list[RowBatch]]:
    piece: list[RowBatch] = []
    for batch in batches:
        piece.append(batch)
        numbers = sum(held.features.size for held in piece)
        if numbers >= PIECE_NUMBERS or sum(len(held.ids) + len(held.dropped) for held in piece) >= PIECE_ROWS:
            yield piece
            piece = []
    if piece:
        yield piece


def _compact(values: np.ndarray) -> np.ndarray:
    """In the smallest type that loses nothing: pixels and embeddings then cost far less to write."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.float32):
            if (values[:1].astype(dtype) == values[:1]).all() and (
                (small := values.astype(dtype)) == values
            ).all():
                return small
    return values
