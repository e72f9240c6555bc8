"""The data group, on the driver: finding a finished one, or having one written."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from dr_dask.progress import log
from dr_dask.sources import hashes
from dr_dask.sources.ids import Ids, Part
from dr_dask.sources.labels.assign import Labels
from dr_dask.sources.shelf import Shelved
from dr_dask.stages.checkpoints import Step, names_in, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.ingest.selection import Picked, Selection
from dr_dask.stages.rows.identical import identical_rows
from dr_dask.store import arrays, folder
from dr_dask.store.csv_files import write_csv
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset

ID_ROWS = 8 * arrays.COLUMN_CHUNK
"""To a task."""
COUNTS = (
    "rows",
    "rejected",
    "decoded",  # files, or an array's or table's rows, that this run read
    "reused",  # those that an earlier run had read
    "skipped",  # files that are not images
    "multi_page",
    "unlabeled",  # left out by --unlabeled skip
    "unmatched_labels",
    "duplicates",  # rows that are identical to another
    "conflicting_duplicates",  # those of them whose set has more than one label
)


class Ingested(NamedTuple):
    dataset: Dataset
    counts: dict[str, int]
    rejected: Location
    """A finished rejected.csv."""


class DataGroup:
    """A data group. Its own metadata is written last, and is the receipt for the whole."""

    def __init__(self, ctx: Context, key: str) -> None:
        self.ctx, self.key, self.location = ctx, key, ctx.kept("data", hashes.key_for(key))

    def finished(self) -> tuple[Dataset, dict[str, int]] | None:
        return finished_group(self.location)

    def build(
        self,
        target: BlockWriter,
        steps: Iterable[Step],
        columns: "RowColumns",
        recipe: dict[str, Any],
        counts: dict[str, int],
    ) -> tuple[Dataset, dict[str, int]]:
        if written := len(names_in(target.mark(0).parent)):
            log.info("ingest: resuming with %d of %d blocks to write", target.blocks - written, target.blocks)
        else:
            log.info(
                "ingest: writing %s rows; none are stored for this source and options", f"{target.rows:,}"
            )
        self.ctx.pool.warm()
        target.create()
        columns.write(self.ctx, self.location)
        run_steps(self.ctx, "ingest", list(steps))
        recipe = {"dicom": False, **recipe, "features": target.features, "normalize": target.normalize}
        recipe["label_dtype"] = columns.labels.dtype
        recipe["splits"] = columns.labels.splits.classes if columns.labels.splits else []
        sizes = {name: getattr(target, name) for name in ("rows", "features", "dtype")}
        sizes["classes"] = len(columns.labels.classes)
        copies = identical_rows(self.ctx, Dataset(self.location, self.location.name, **sizes, recipe={}))
        counts = counts | {
            "duplicates": len(copies.row),
            "conflicting_duplicates": int(copies.conflicting.sum()),
        }
        attributes = {"format": folder.FORMAT, "recipe": recipe, "sizes": sizes, "counts": counts}
        arrays.create_group(self.location, attributes)
        return _described(self.location, attributes)


def finished_group(location: Location) -> tuple[Dataset, dict[str, int]] | None:
    """The group and the counts that were stored with it."""
    attributes = folder.read(location / "zarr.json").get("attributes", {})
    if not attributes.keys() >= {"sizes", "recipe", "counts"}:
        return None
    log.info("ingest: the stored rows are up to date")
    return _described(location, attributes)


def _described(location: Location, attributes: dict[str, Any]) -> tuple[Dataset, dict[str, int]]:
    dataset = Dataset(location, location.name, **attributes["sizes"], recipe=attributes["recipe"])
    return dataset, attributes["counts"]


def result(dataset: Dataset, counts: dict[str, int], rejected: Location) -> Ingested:
    return Ingested(dataset, dict.fromkeys(COUNTS, 0) | counts | {"rows": dataset.rows}, rejected)


def write_rejects(ctx: Context, key: str, rows: Iterable[tuple[str, str]]) -> Location:
    file = rejects_file(ctx, key)
    write_csv(file, ("id", "reason"), rows)
    return file


def rejects_file(ctx: Context, key: str) -> Location:
    return ctx.kept("rejects", key) / "rejected.csv"


@dataclass(frozen=True)
class RowColumns:
    """The arrays of one value for each row. The driver writes those that only it knows."""

    ids: Ids
    selection: Selection
    labels: Labels
    shared_folder: str = ""
    """Left out of the ids' hashes, so that an archive of a folder gets that folder's folds."""
    id_hash: list[Shelved] | None = None

    def write(self, ctx: Context, group: Location) -> None:
        rows, is_grouped = len(self.labels.label), bool(self.labels.group.any())
        for name, dtype in (("id", str), ("id_hash", "u8"), ("group", "i8")):
            _column(group / name, rows, dtype)
        parts, done = (
            list(zip(self.ids.parts, self.id_hash or repeat(None), strict=False)),
            names_in(group / "id_hash/c"),
        )
        missing = [
            (start, self.selection.picks(parts, slice(start, stop)))
            for start, stop in spans(rows, ID_ROWS)
            if str((stop - 1) // arrays.COLUMN_CHUNK) not in done
        ]
        write = partial(_write_ids, group, len(self.shared_folder), not is_grouped)
        self.ids.crew.map("ids", write, missing, self.ids.is_large)
        if is_grouped:
            _fill(group / "group", self.labels.lowest_rows(), "i8")
        _fill(group / "label", self.labels.label, "i4")
        if splits := self.labels.splits:
            _fill(group / "split", splits.label, "i2")
            arrays.write_array(group / "splits", np.array(splits.classes, np.dtypes.StringDType()), ("part",))
        arrays.write_array(
            group / "classes", np.array(self.labels.classes, np.dtypes.StringDType()), ("class",)
        )


def _write_ids(
    group: Location,
    skip: int,
    ungrouped: bool,
    span: tuple[int, list[tuple[tuple[Part, Shelved | None], Picked]]],
) -> None:
    """From the row at which the span begins. Its last chunk of `id_hash` comes last, and is its receipt."""
    ids, hashed = [], []
    for (part, id_hash), picked in span[1]:
        own = list(map(part.ids().__getitem__, picked.rows().tolist()))
        ids.append(np.array(own, np.dtypes.StringDType()))
        hashed.append(id_hash.load()[picked.rows()] if id_hash else hashes.of_texts(id[skip:] for id in own))
    columns = {"id": np.concatenate(ids)}
    if ungrouped:
        columns["group"] = span[0] + np.arange(len(columns["id"]))
    for name, values in (columns | {"id_hash": np.concatenate(hashed)}).items():
        column = arrays.open_array(group / name, write=True)
        for start, stop in spans(len(values), arrays.COLUMN_CHUNK):
            column[span[0] + start : span[0] + stop] = values[start:stop]


def _fill(location: Location, values: np.ndarray, dtype: str) -> None:
    """A few chunks at a time, since Zarr would copy them all at once."""
    column = _column(location, len(values), dtype)
    for start, stop in spans(len(values), ID_ROWS):
        column[start:stop] = values[start:stop].astype(dtype)


def _column(location: Location, rows: int, dtype: Any) -> Any:
    return arrays.create_array(location, (rows,), (arrays.COLUMN_CHUNK,), dtype, ("row",))
