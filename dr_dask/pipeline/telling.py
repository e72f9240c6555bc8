"""Each run's word on what has changed: in its record and its files."""

from typing import TYPE_CHECKING

from dr_dask import news
from dr_dask.options.job import Job
from dr_dask.stages.context import Context
from dr_dask.store import movement
from dr_dask.store.movement import HEADER
from dr_dask.store.output import Output
from dr_dask.store.record import Record, collection_of

if TYPE_CHECKING:
    from dr_dask.pipeline.tracking import Compared
    from dr_dask.store.schema import Dataset


def of_rows(ctx: Context, job: Job, record: Record, rows: "Dataset", output: Output) -> "Compared | None":
    """None where there are no other rows to compare with, which takes no task and no import."""
    if record["command"] == "predict":  # Its rows are each night's own.
        return None
    (output.folder / "changes.csv").write_bytes(HEADER)
    if not output.previous or collection_of(output.previous) == collection_of(record):
        return None
    from dr_dask.pipeline import tracking

    with ctx.timed("changes"):
        return tracking.compare(ctx, job, record["command"], output.previous, rows, output.folder)


def add(record: Record, compared: "Compared | None", output: Output) -> None:
    """Completes the record and the page of a run whose stages have ended."""
    record["changes"] = None
    if not output.previous or record["command"] == "predict":
        return
    record["changes"] = changes = movement.changes(
        output.previous, record, compared.found if compared else {}
    )
    if record["command"] == "run":
        from dr_dask.report.changes import tell

        tell(output.folder, changes, output.studies(record), compared.cards if compared else [])


def unchanged(ctx: Context, record: Record, output: Output) -> Record:
    """Publishes the previous run's results again. Its list of changes must not be taken for this run's."""
    previous = output.previous
    if output.completes_previous or record["command"] == "predict":
        return output.republish(record, ctx.used)
    if not (previous.get("changes") and news.is_listed(previous["changes"] or {})):
        return output.republish(record | {"changes": movement.changes(previous, previous, {})}, ctx.used)
    for name in set(previous["files"]) - {"changes.csv", "unfamiliar.csv"}:
        (output.location / previous["folder"] / name).copy_to(output.folder / name)
    (output.folder / "changes.csv").write_bytes(HEADER)
    record = previous | record
    add(record, None, output)
    return output.publish_again(record, ctx.used)
