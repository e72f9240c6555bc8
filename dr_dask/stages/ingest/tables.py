"""A table to the data group: one task streams it into packs, and many gather them."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from dr_dask.errors import DamagedError, InputError
from dr_dask.options.tables import TableOptions
from dr_dask.progress import log
from dr_dask.sources import hashes
from dr_dask.sources.kinds import TableSource
from dr_dask.sources.labels import assign
from dr_dask.sources.labels.files import read_label_files
from dr_dask.sources.records import RowBatch
from dr_dask.sources.tables import TableLayout
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.blocks import Target
from dr_dask.stages.ingest.group import Columns, Group, Ingested, rejects_file, result, write_rejects
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json, name_for, save_json
from dr_dask.store.schema import Dataset

PACK_BYTES = 8 * 2**20
PACK_ROWS = 2**15
_LABEL_OPTIONS = {"label_pattern", "label_column", "id_column", "unlabeled", "group_pattern", "group_column"}
_READING_OPTIONS = _LABEL_OPTIONS | set(TableOptions.model_fields)


def ingest_table(ctx: Context, source: TableSource) -> Ingested:
    options = ctx.job.model_dump(include=_READING_OPTIONS)
    key = name_for(source.stamp, source.recipe, options, source.normalize)
    group = Group(ctx, key)
    found = group.finished() if rejects_file(ctx, key).exists() else None
    if found and source.need_labels and found[0].column("label").min() == assign.NO_LABEL:
        found = None  # Stored by a command that needs no labels. Reading again names the rows that lack one.
    if found and source.need_labels:
        assign.require_classes(found[0].column("classes").tolist(), "rows")
    dataset, counts = found or _Table(ctx, source, ctx.scratch("table", key)).build(group)
    read = {"reused" if found else "decoded": dataset.rows + counts["rejected"]}
    return result(dataset, counts | read, rejects_file(ctx, key))


class _Table:
    """A table that has been read into packs. Each pack's notes hold its rows' text."""

    def __init__(self, ctx: Context, source: TableSource, place: Location) -> None:
        self.ctx, self.source, self.place = ctx, source, place
        if not (place / "read.json").exists():
            log.info("ingest: reading the table: it is new or changed, or its options are")
            ctx.map("read", partial(_stream, source.read), [place])
        self.summary = load_json(place / "read.json")
        self.packs = [place / name for name in self.summary["packs"]]

    def build(self, group: Group) -> tuple[Dataset, dict[str, int]]:
        job, source = self.ctx.job, self.source
        records = read_label_files(job, self._ids, source.need_labels) if job.labels else None
        labels = assign.label_rows(self._noted("rows"), job, source.database, records, paths=False)
        keep = assign.rows_to_keep(labels, self._ids(), job, source.need_labels, "rows")
        rows, dropped = int(np.count_nonzero(keep)), self.summary["dropped"]
        write_rejects(self.ctx, group.key, self._noted("dropped"))
        if dropped:
            log.warning(
                "ingest: %s rows with missing values are left out, and listed as rejects", f"{dropped:,}"
            )
        means = source.recipe["means"] or self._means()
        target = Target(group.location, rows, source.shape.features, "float64", source.normalize)
        counts = {"rejected": dropped, "unlabeled": len(keep) - rows, "unmatched_labels": labels.unmatched}
        columns = Columns(compress(self._ids(), keep), labels.take(keep))
        tasks = partial(self._tasks, target, keep, means)
        return group.build(target, tasks, columns, source.recipe | {"means": means}, counts)

    def _noted(self, name: str) -> Iterator[Any]:
        return (item for pack in self.packs for item in packs.read_index(pack)[1][name])

    def _ids(self) -> Iterator[str]:
        return (id for id, _, _ in self._noted("rows"))

    def _means(self) -> list[float]:
        """They are kept even where nothing is missing, to fill new rows with."""
        means, filled = self.summary["means"], self.summary["missing"]
        if None in means:
            name = TableLayout.from_json(self.source.recipe["table"]).feature_names[means.index(None)]
            raise InputError(f"{name!r} has no value in any row. Leave it out with --ignore-columns.")
        if filled:
            log.warning("ingest: %s missing values are filled with their columns' means", f"{filled:,}")
        return means

    def _tasks(
        self, target: Target, keep: np.ndarray, means: list[float], blocks: list[int]
    ) -> Iterator[Callable[[], Any]]:
        checksums = [packs.read_index(pack)[0]["checksum"].copy() for pack in self.packs]
        starts, checksum = np.cumsum([0, *map(len, checksums)]), np.concatenate(checksums)
        rows, place = np.flatnonzero(keep), self.ctx.scratch("picks", uuid.uuid4().hex)
        save_json(place / "means.json", means if self.summary["missing"] else [])
        for block in blocks:
            some = rows[target.span(block)]
            pack = np.searchsorted(starts, some, side="right") - 1
            offset = (some - starts[pack]) * 8 * target.features
            packs.save_picks(
                place / str(block), self.packs, pack=pack, offset=offset, checksum=checksum[some]
            )
            yield partial(_gather, target, block, place)


def _gather(target: Target, block: int, place: Location) -> None:
    features = packs.gather(place / str(block), np.dtype(("<f8", (target.features,))))
    means = load_json(place / "means.json")
    if means is None:
        raise DamagedError(f"{place}/means.json")
    target.write(block, {"features": np.where(np.isnan(features), means, features) if means else features})


def _stream(read: Callable[[], Iterable[RowBatch]], place: Location) -> None:
    names, pack = [], _new_pack()
    sums, present, rows, dropped = np.zeros(1), np.zeros(1, np.int64), 0, 0
    for batch in read():
        for row in np.ascontiguousarray(batch.features, "<f8"):
            pack.add(0, row.tobytes())
        # A group may name a patient, so it is not written out.
        groups = (str(hashes.of_text(group)) if group else "" for group in batch.groups)
        pack.notes["rows"] += zip(batch.ids, batch.labels, groups, strict=True)
        pack.notes["dropped"] += batch.dropped
        sums, present = (
            sums + np.nansum(batch.features, axis=0),
            present + (~np.isnan(batch.features)).sum(axis=0),
        )
        rows, dropped = rows + len(batch.ids), dropped + len(batch.dropped)
        if len(pack.rows) > PACK_BYTES or len(pack.entries) + len(pack.notes["dropped"]) > PACK_ROWS:
            names.append(pack.save(place).name)
            pack = _new_pack()
    names.append(pack.save(place).name)
    means = [
        total / count if count else None for total, count in zip(sums.tolist(), present.tolist(), strict=True)
    ]
    summary = {"packs": names, "means": means, "missing": int((rows - present).sum()), "dropped": dropped}
    (place / "read.json").write_bytes(json.dumps(summary).encode())


def _new_pack() -> packs.PackWriter:
    return packs.PackWriter({"rows": [], "dropped": []})
