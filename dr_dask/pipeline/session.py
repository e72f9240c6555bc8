"""What every writing command does around its own stages: lock, ingest, repair, and publish."""

import importlib.metadata
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from dr_dask.cluster import Pool, signals
from dr_dask.cluster.preflight import PACKAGES
from dr_dask.errors import DamagedError, DrDaskError, InputError
from dr_dask.options.job import Job
from dr_dask.pipeline import intake, telling
from dr_dask.pipeline.intake import Given, Intake
from dr_dask.progress import log
from dr_dask.secrets import redacting
from dr_dask.stages.context import Context
from dr_dask.store import ownership, succession
from dr_dask.store.audit import audit, inventory
from dr_dask.store.folder import MARKER, RECORD, is_ours
from dr_dask.store.location import Location
from dr_dask.store.output import Output
from dr_dask.store.pruning import discard
from dr_dask.store.receipts import name_for
from dr_dask.store.record import Record, read_record

if TYPE_CHECKING:
    from dr_dask.store.schema import Dataset, Shape

Inventories = dict[str, list[int]]

MOST_REPAIRS = 50
_ALARMS = {"fail_below", "fail_drop", "fail_drift"}
OPERATIONAL = {"source", "out", "cluster", "workers", "memory_limit", "keep", "allow_shrink", *_ALARMS}
"""Options that cannot change a result."""


@dataclass(frozen=True)
class Command:
    name: str
    stages: Callable[[Job, Context, Intake, Location], dict[str, Any]]
    """Given the run's folder to write to. Returns the command's part of the record, with `results`."""
    prepare: Callable[[Context, "Shape"], None] = lambda ctx, shape: None
    """Refuses what cannot be done, before any work."""
    need_labels: bool = False
    recipe: dict[str, Any] | None = None
    inputs: Any = None
    """JSON that changes with whatever else the results depend on."""
    successor: Callable[[], "Command | None"] = lambda: None
    """The command to try after a failure, where another run has meanwhile replaced the stored model."""


@redacting()
def execute(job: Job, given: Given, command: Command) -> Record:
    out = Location.of(str(job.out))
    if job.source and (source := Location.of(job.source)).is_local and (source / MARKER).exists():
        raise InputError(
            f"{source} is an output folder, not a source. Give the original source, with that folder as "
            "--out, and its stored rows are reused."
        )
    if is_ours(out):
        previous = read_record(out)
        may_be_same = not job.source or succession.is_same(job.source, previous.get("job", {}).get("source"))
        succession.check(out, previous, command.name, job.model, may_be_same)
    pool = Pool(job, check_write=out, only_ingests=command.name == "ingest")
    inputs = ownership.inputs_of(job.model_dump())
    with signals.unwinding(), Output.open(out, command.name, inputs) as output, pool:
        if not output.previous:
            pool.anticipate(job.source)
        _discard_damaged(out, output.previous)
        unaudited = _older_groups(out, output.previous)
        for _ in range(MOST_REPAIRS):
            with _repairing(out):
                try:
                    return _attempt(job, Context(out, pool), given, command, output, unaudited)
                except (DrDaskError, OSError):
                    if not (successor := command.successor()):
                        raise
                log.info(
                    "A run has replaced the model in %s, so this one goes on with the new one", job.model
                )
                command = successor
        return _attempt(job, Context(out, pool), given, command, output, unaudited)


@contextmanager
def _repairing(out: Location) -> Iterator[None]:
    """Damage to this folder's own work only means that the work is to be done again."""
    try:
        yield
    except DamagedError as error:
        if not discard(out, error.url):
            raise
        log.warning("%s is missing or damaged, and is rebuilt", error.url)


def _discard_damaged(out: Location, previous: Record) -> None:
    for path, expected in previous.get("inventory", {}).items():
        if (out / path).exists():
            with _repairing(out):
                audit(out / path, expected)


def _older_groups(out: Location, previous: Record) -> Inventories:
    """Those of the runs that are kept but no longer published, which a run may take up again."""
    found: Inventories = {}
    for folder in reversed(previous.get("kept", {})):
        found |= read_record(out / folder).get("inventory", {})
    return {path: expected for path, expected in found.items() if path not in previous["inventory"]}


def _attempt(
    job: Job, ctx: Context, given: Given, command: Command, output: Output, unaudited: Inventories
) -> Record:
    from dr_dask.stages import shrinking

    prepare, previous = partial(command.prepare, ctx), output.previous
    whole = intake.ingested(ctx, job, given, command.recipe, command.need_labels, prepare)
    rows = intake.with_test(ctx, job, given, whole)
    record = _common(ctx, job, command, rows)
    if not job.source:  # an array is known only by its rows
        succession.check(
            ctx.out, previous, command.name, job.model, previous.get("data_key") == record["data_key"]
        )
    if command.name != "predict":
        record["largest"] = shrinking.check(ctx, previous, whole.dataset, job.allow_shrink)
    if job.test and rows.test:
        record["largest_test"] = _largest_test(previous, rows.test, job)
    if previous.get("key") == record["key"] and _is_whole(ctx.out, previous):
        log.info("Nothing has changed since run %s, so its results stand", previous["run"])
        record["counts"] |= {"projected": 0} if command.name == "reduce" else {}
        record["job"] = previous["job"] | {name: record["job"][name] for name in OPERATIONAL}
        signals.check()
        return telling.unchanged(ctx, record, output)
    if command.name == "ingest" and previous.get("results"):
        return _beside_results(ctx, record, rows, output)
    if previous.get("results") and previous["command"] != command.name:
        log.warning("This replaces the results of `%s`, run %s", previous["command"], previous["run"])
    rows.rejected.copy_to(output.folder / "rejected.csv")
    if rows.test_rejected:
        rows.test_rejected.copy_to(output.folder / "test_rejected.csv")
    if job.anonymous is None:
        is_dicom = any(one.recipe["dicom"] for one in (rows.dataset, rows.test) if one)
        job = job.model_copy(update={"anonymous": is_dicom})
    compared = telling.of_rows(ctx, job, record, whole.dataset, output)
    own = command.stages(job, ctx, rows, output.folder)
    own |= {"job": record["job"] | own.get("job", {}), "results": _within(ctx.out, own["results"])}
    own["counts"] = record["counts"] | own.get("counts", {})
    record |= cast(Record, own)
    telling.add(record, compared, output)
    groups = [path for path in (record["data"], record["test"], record["results"]) if path]
    for path in sorted(unaudited.keys() & groups):
        audit(ctx.out / path, unaudited.pop(path))
    record["inventory"] = {path: inventory(ctx.out / path) for path in groups}
    record["stage_seconds"] = {stage: round(seconds, 3) for stage, seconds in ctx.seconds.items()}
    signals.check()
    return output.publish(record, ctx.used)


def _largest_test(previous: Record, test: "Dataset", job: Job) -> int:
    """A test set is held to its largest size, as the source is."""
    most = test.rows if job.allow_shrink else max(test.rows, previous.get("largest_test", 0))
    if 2 * test.rows < most:
        raise DrDaskError(
            f"The test set has {test.rows:,} rows, and has had {most:,}. The published results are kept. "
            "Check that it is whole and mounted, or give --allow-shrink if this is meant."
        )
    return most


def _beside_results(ctx: Context, record: Record, rows: Intake, output: Output) -> Record:
    """`ingest` stores rows for the next run, and unpublishes nothing."""
    previous = output.previous
    changes: Record = {"largest": record["largest"]}
    if (previous["data_key"], previous["rejects_key"]) == (record["data_key"], record["rejects_key"]):
        log.info("The rows are those of run %s, so its results stay published", previous["run"])
        changes["counts"] = record["counts"]
    else:
        log.warning("The new rows are stored for the next run. Until then, run.json names the earlier ones")
    output.count(record["counts"])
    rejects = str(_within(ctx.out, rows.rejected.parent))
    own: Record = {"results": None, "folder": rejects, "files": ["rejected.csv"], "best": {}}
    signals.check()
    return output.republish(changes, ctx.used) | record | own | {"changes": None}


def _common(ctx: Context, job: Job, command: Command, rows: Intake) -> Record:
    versions = {"python": platform.python_version()} | {n: importlib.metadata.version(n) for n in PACKAGES}
    dataset, options = rows.dataset, job.model_dump(mode="json")
    rejects = f"{rows.rejected.parent.name}/{rows.rejected.name}"
    test = rows.test and [rows.test.key, rows.test_rejected and rows.test_rejected.parent.name]
    deciding = {name: value for name, value in options.items() if name not in OPERATIONAL}
    return {
        "command": command.name,
        "job": options | _resolved(job, dataset),
        "versions": versions,
        "counts": rows.counts | {"features": dataset.features, "classes": dataset.classes},
        "recipe": dataset.recipe,
        "data": str(_within(ctx.out, dataset.location)),
        "collection": str(_within(ctx.out, (rows.whole or dataset).location)),
        "test": _within(ctx.out, rows.test.location if rows.test else None),
        "data_key": dataset.key,
        "rejects_key": rejects,
        "dtype": dataset.dtype,
        "key": name_for(
            command.name, command.inputs, dataset.key, rejects, test, deciding, versions["dr-dask"]
        ),
    }


def _resolved(job: Job, dataset: "Dataset") -> dict[str, Any]:
    shape = dataset.recipe["image_shape"]
    paths = {
        name: Location.of(path).url
        for name in ("source", "test", "out", "model")
        if (path := getattr(job, name))
    }
    labels = {
        name: [Location.of(path).url for path in getattr(job, name)] for name in ("labels", "test_labels")
    }
    return paths | labels | ({"size": shape[1::-1]} if shape else {})


def _is_whole(out: Location, previous: Record) -> bool:
    run = out / previous["folder"]
    needed = [run / RECORD, *(out / path / "zarr.json" for path in previous["inventory"])]
    return all(file.exists() for file in needed) and ownership.unchanged(run, quick=True) == {
        *previous["files"]
    }


def _within(out: Location, place: Location | None) -> str | None:
    return place.url.removeprefix(out.url.rstrip("/") + "/") if place else None
