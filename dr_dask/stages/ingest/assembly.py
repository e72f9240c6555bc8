"""The data group, on the driver: finding a finished one, or having one written."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from dr_dask.progress import log
from dr_dask.sources import hashes
from dr_dask.stages.checkpoints import Step, names_in, run_steps
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.block_writer import BlockWriter
from dr_dask.stages.ingest.columns import RowColumns
from dr_dask.stages.rows.identical import identical_rows
from dr_dask.store import arrays, folder
from dr_dask.store.csv_files import write_csv
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset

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
        columns: RowColumns,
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
        columns.write(self.location)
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
