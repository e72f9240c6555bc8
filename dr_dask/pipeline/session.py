"""What every writing command does around its own stages: lock, ingest, repair, and publish."""

import importlib.metadata
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from dr_dask.cluster import Pool
from dr_dask.cluster.preflight import PACKAGES
from dr_dask.errors import DamagedError, InputError
from dr_dask.options.job import Job
from dr_dask.progress import log
from dr_dask.stages.context import Context
from dr_dask.store.audit import audit, inventory
from dr_dask.store.folder import MARKER, RECORD, read
from dr_dask.store.location import Location
from dr_dask.store.output import Output
from dr_dask.store.pruning import discard
from dr_dask.store.receipts import name_for

if TYPE_CHECKING:
    from dr_dask.stages.ingest import Ingested
    from dr_dask.store.schema import Dataset, Shape

Record = dict[str, Any]
"""The contents of run.json."""
Inventories = dict[str, list[int]]

MOST_REPAIRS = 50
OPERATIONAL = {"source", "out", "cluster", "workers", "memory_limit", "keep", "fail_below", "allow_shrink"}
"""Options that cannot change a result."""


class Given(NamedTuple):
    """Arrays from Python, in place of paths."""

    data: Any = None
    labels: Any = None


@dataclass(frozen=True)
class Command:
    name: str
    stages: Callable[[Context, "Ingested", Location], Record]
    """Given the run's folder to write to. Returns the command's part of the record, with `results`."""
    prepare: Callable[[Context, "Shape"], None] = lambda ctx, shape: None
    """Refuses what cannot be done, before any work."""
    need_labels: bool = False
    recipe: dict[str, Any] | None = None
    inputs: Any = None
    """JSON that changes with whatever else the results depend on."""


def execute(job: Job, given: Given, command: Command) -> Record:
    if not job.out:
        raise InputError("Say where the results go, with --out DIR.")
    out = Location.of(job.out)
    if job.source and os.path.exists(((source := Location.of(job.source)) / MARKER).url):
        raise InputError(
            f"{source} is an output folder, not a source. Give the original source, with that folder as "
            "--out, and its stored rows are reused."
        )
    pool = Pool(job, check_write=out)
    with Output.open(out, command.name) as output, pool:
        if not output.previous:
            pool.anticipate()
        _discard_damaged(out, output.previous or {})
        unaudited = _older_groups(out, output.previous or {})
        for _ in range(MOST_REPAIRS):
            with _repairing(out):
                return _attempt(Context(job, out, pool), given, command, output, unaudited)
        return _attempt(Context(job, out, pool), given, command, output, unaudited)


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
        found |= read(out / folder / RECORD).get("inventory", {})
    return {path: expected for path, expected in found.items() if path not in previous["inventory"]}


def _attempt(ctx: Context, given: Given, command: Command, output: Output, unaudited: Inventories) -> Record:
    ingested = _ingest(ctx, given, command, output)
    dataset, previous = ingested.dataset, output.previous or {}
    record = _common(ctx.job, command, ingested)
    record["data"] = _within(ctx.out, dataset.location)
    if _is_unchanged(ctx.out, previous, record):
        log.info("Nothing has changed since run %s, so its results stand", previous["run"])
        record["job"] = previous["job"] | {name: record["job"][name] for name in OPERATIONAL}
        return output.republish(previous | record, ctx.used)
    if command.name == "ingest" and _has_results_of(ctx.out, previous, record):
        log.info("The rows are those of run %s, so its results stay published", previous["run"])
        published = output.republish(previous | {"counts": record["counts"]}, ctx.used)
        return published | record | {"results": None, "files": ["rejected.csv"], "best": {}}
    with ingested.rejected.open() as rejected, (output.folder / "rejected.csv").writer() as copy:
        shutil.copyfileobj(rejected, copy)
    own = command.stages(ctx, ingested, output.folder)
    record |= own | {"job": record["job"] | own.get("job", {}), "results": _within(ctx.out, own["results"])}
    groups = [path for path in (record["data"], record["results"]) if path]
    for path in sorted(unaudited.keys() & groups):
        audit(ctx.out / path, unaudited.pop(path))
    record["inventory"] = {path: inventory(ctx.out / path) for path in groups}
    record["stage_seconds"] = {stage: round(seconds, 3) for stage, seconds in ctx.seconds.items()}
    return output.publish(record, ctx.used)


def _ingest(ctx: Context, given: Given, command: Command, output: Output) -> "Ingested":
    from dr_dask.sources.source import open_source
    from dr_dask.stages.ingest import ingest

    may_shrink = ctx.job.allow_shrink or command.name == "predict"
    with (
        ctx.timed("ingest"),
        open_source(ctx.job, *given, command.recipe, command.need_labels, store=ctx.out) as source,
    ):
        ctx.pool.check_read = source.location
        ctx.pool.expect(source.shape)
        command.prepare(ctx, source.shape)
        ingested = ingest(ctx, source)
    output.check_rows(ingested.dataset.rows, may_shrink)
    return ingested


def _common(job: Job, command: Command, ingested: "Ingested") -> Record:
    versions = {"python": platform.python_version()} | {n: importlib.metadata.version(n) for n in PACKAGES}
    dataset, options = ingested.dataset, job.model_dump(mode="json")
    rejects = f"{ingested.rejected.parent.name}/{ingested.rejected.name}"
    deciding = {name: value for name, value in options.items() if name not in OPERATIONAL}
    return {
        "command": command.name,
        "job": options | _resolved(job, dataset),
        "versions": versions,
        "counts": ingested.counts | {"features": dataset.features, "classes": dataset.classes},
        "recipe": dataset.recipe,
        "data_key": dataset.key,
        "rejects_key": rejects,
        "dtype": dataset.dtype,
        "key": name_for(command.name, command.inputs, dataset.key, rejects, deciding, versions["dr-dask"]),
    }


def _resolved(job: Job, dataset: "Dataset") -> dict[str, Any]:
    shape = dataset.recipe["image_shape"]
    paths = {
        name: Location.of(path).url for name in ("source", "out", "model") if (path := getattr(job, name))
    }
    labels = [Location.of(path).url for path in job.labels]
    return paths | {"labels": labels} | ({"size": shape[1::-1]} if shape else {})


def _is_unchanged(out: Location, previous: Record, record: Record) -> bool:
    return previous.get("key") == record["key"] and _is_whole(out, previous)


def _has_results_of(out: Location, previous: Record, record: Record) -> bool:
    same_rows = all(previous.get(key) == record[key] for key in ("data_key", "rejects_key"))
    return same_rows and bool(previous["results"]) and _is_whole(out, previous)


def _is_whole(out: Location, previous: Record) -> bool:
    groups = [f"{path}/zarr.json" for path in previous["inventory"]]
    return all(
        (out / p).exists() for p in [*groups, *(f"{previous['folder']}/{f}" for f in previous["files"])]
    )


def _within(out: Location, place: Location | None) -> str | None:
    return place.url.removeprefix(out.url.rstrip("/") + "/") if place else None
