"""What a job will need, from the shape of its source and the size of its cluster."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from dr_dask.core.coding import Coding
from dr_dask.core.reducers import reducer
from dr_dask.core.space import Held, Space
from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.options.study import StudyOptions
from dr_dask.planning import needs, tiling
from dr_dask.planning.resources import Resources
from dr_dask.store.schema import Shape
from dr_dask.words import size

START_SECONDS = 3.0
FIT_FLOPS = 80e9
FILE_SECONDS, DECODED_BYTES_PER_SECOND, COPIED_BYTES_PER_SECOND = 1.5e-4, 60e6, 400e6
DESCRIBING_SECONDS, LIKENESS_SECONDS = 2e-5, 4e-5
MODEL_SECONDS = 0.1
"""For one image, through a small pretrained model, on one core."""
RULE_DIMS = 250
"""What a rule is assumed to choose."""
ROW_BYTES = 200
"""A row's id, hashes, fold and prediction."""
RESULT_TASK_BYTES, RESULT_TASK_VALUES, MOST_RESULT_TASKS = 90_000_000, 2**24, 1024
PASS_ROWS, PASS_ROW_BYTES, PASS_SECONDS = 2**20, 110, 1e-6
"""The rows of a task that makes folds or finds identical rows, and what each row takes in all such tasks."""
LONG_SEARCH_SECONDS = 3600
ADVISED_QUERIES = 20_000


class Cost(NamedTuple):
    tasks: int
    seconds: float
    """On one core."""
    task_bytes: int
    disk_bytes: int


@dataclass(frozen=True)
class Plan:
    """What `run` would do. `seconds` is rough, and assumes that nothing stored can be reused."""

    rows: int
    features: int
    classes: int
    queries: int
    workers: int
    memory_limit: int
    worker_bytes: int
    """The most that a worker will hold."""
    disk_bytes: int
    tasks: int
    seconds: float
    search_seconds: float

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        scored = f", {self.queries:,} of them scored" if 0 < self.queries < self.rows else ""
        lines = [
            f"Rows: {self.rows:,} of {self.features:,} features{scored}",
            f"Workers: {self.workers}",
            f"Memory per worker: up to {size(self.worker_bytes)} of {size(self.memory_limit)}",
            f"Disk: about {size(self.disk_bytes)}",
            f"Tasks: about {self.tasks:,}",
            f"Time: roughly {duration(self.seconds)}",
        ]
        if self.search_seconds > LONG_SEARCH_SECONDS and self.queries > 2 * ADVISED_QUERIES:
            lines.append(
                f"The search alone takes roughly {duration(self.search_seconds)}. With --queries "
                f"{ADVISED_QUERIES}, a sample gives the accuracy within 0.7 points, in far less time."
            )
        return "\n".join(lines)


def duration(seconds: float) -> str:
    units = ((86400, "days"), (3600, "hours"), (60, "minutes"))
    unit, name = next((pair for pair in units if seconds >= 2 * pair[0]), (1, "seconds"))
    return f"{seconds / unit:,.0f} {name}"


def plan(job: Job, shape: Shape, resources: Resources, validated: bool = True) -> Plan:
    """Raises InputError where a method cannot fit. Without cross-validation, nothing is searched."""
    queries = min(job.queries or shape.rows, shape.rows) if validated else 0
    needs.refuse_unfit(job, shape, resources, job.methods)
    searching = _search(job, shape, resources, queries)
    fitting = Cost(
        needs.fit_tasks(job, shape),
        needs.fit_flops(job, shape) / FIT_FLOPS,
        needs.fit_peak(job, shape, resources),
        needs.fit_disk(job, shape),
    )
    costs = [_ingest(job, shape), _passes(shape.rows), fitting, searching, _results(job, shape)]
    costs += [_likeness(shape.rows, queries)] * (job.group_duplicates + job.audit if validated else 0)
    return Plan(
        *(shape.rows, shape.features, shape.classes, queries, resources.workers, resources.memory_limit),
        worker_bytes=resources.worker_bytes(max(cost.task_bytes for cost in costs)),
        disk_bytes=sum(cost.disk_bytes for cost in costs),
        tasks=sum(cost.tasks for cost in costs),
        seconds=START_SECONDS
        + sum(cost.seconds / max(1, min(cost.tasks, resources.slots)) for cost in costs),
        search_seconds=searching.seconds / resources.slots,
    )


def require(work: str, task_bytes: int, resources: Resources, less: str) -> None:
    if task_bytes > resources.task_bytes:
        raise InputError(f"{work} {resources.shortfall(task_bytes)}. Use {less}, or raise --memory-limit.")


def _ingest(job: Job, shape: Shape) -> Cost:
    stored = shape.rows * shape.features * np.dtype(shape.dtype).itemsize
    decoding = (
        shape.files * FILE_SECONDS + shape.source_bytes / DECODED_BYTES_PER_SECOND if shape.files else 0
    )
    seconds = (
        decoding + stored / COPIED_BYTES_PER_SECOND + MODEL_SECONDS * shape.rows * (job.features != "pixels")
    )
    disk = stored * (2 if shape.files else 1) + ROW_BYTES * shape.rows
    return Cost(1 + shape.files // 2000 + stored // 2**26, seconds, shape.worker_bytes, disk)


def _passes(rows: int) -> Cost:
    return Cost(12 * (rows // PASS_ROWS), rows * PASS_SECONDS, PASS_ROW_BYTES * min(rows, PASS_ROWS), 0)


def _likeness(rows: int, queries: int) -> Cost:
    """Looking for copies, or for wrong labels and outliers: all rows are described, and searched."""
    seconds = rows * DESCRIBING_SECONDS + queries * LIKENESS_SECONDS * max(1, rows / 70_000) ** 0.5
    return Cost(2 + rows // 2**14, seconds, 0, 128 * rows)


def _results(job: StudyOptions, shape: Shape) -> Cost:
    lengths = [max(_lengths(job, shape, method)) for method in job.methods]
    reduced = max((length for length in lengths if length < shape.features), default=shape.features)
    seconds = shape.rows * (1e-6 + shape.features * reduced / tiling.FLOPS)
    held = min(RESULT_TASK_BYTES, 2000 * shape.rows) + 32 * shape.features * reduced * (
        reduced < shape.features
    )
    return Cost(
        2 + min(MOST_RESULT_TASKS, shape.rows * shape.features // RESULT_TASK_VALUES),
        seconds,
        held,
        4 * shape.rows * reduced,
    )


def _search(job: StudyOptions, shape: Shape, resources: Resources, queries: int) -> Cost:
    in_folds = [(queries + fold) // job.folds for fold in range(job.folds)]
    k = max(*job.vote, job.recall_at if job.score == "recall" else 1)
    batches = []
    for method in job.methods if queries else ():
        problem = tiling.Problem(method, shape.rows, shape.features, shape.dtype, in_folds, k)
        own = tiling.batches(problem, expected_spaces(job, shape, method), resources.task_bytes)
        work = f"Searching {shape.features:,} features with {method}"
        for batch in own:
            require(work, tiling.least_bytes(problem, batch), resources, "a smaller --size or fewer --dims")
        passes = len(job.precision) * (job.repeats if reducer(method).draw else 1)
        batches += [(problem, batch) for batch in own] * passes
    seconds = tiling.task_seconds(sum(tiling.batch_seconds(*pair) for pair in batches), resources.slots)
    cuts = [tiling.cut(*pair, resources.task_bytes, seconds) for pair in batches]
    # Rows that could meet each pair once either do, or prune well.
    halved = [
        queries == shape.rows and tiling.mutual_cut(*pair, resources.task_bytes, seconds) for pair in batches
    ]
    answers = [sum(p.queries_of(space) * len(space.lengths) for space in batch) for p, batch in batches]
    return Cost(
        sum(cut.tasks for cut in cuts),
        sum((mutual or cut).seconds for mutual, cut in zip(halved, cuts, strict=True)),
        max((cut.task_bytes for cut in cuts), default=0),
        sum(16 * count * (2 + k * cut.reference_parts) for count, cut in zip(answers, cuts, strict=True)),
    )


def _lengths(job: StudyOptions, shape: Shape, method: str) -> list[int]:
    if not reducer(method).reduces:
        return [shape.features]
    rank = min(shape.features, shape.rows) if reducer(method).fit else shape.features
    if reducer(method).uses_labels and shape.classes:
        rank = min(rank, max(1, shape.classes - 1))
    return [min(dims if isinstance(dims, int) else RULE_DIMS, rank) for dims in job.dims_for(shape.features)]


def expected_spaces(job: StudyOptions, shape: Shape, method: str) -> list[Space]:
    """One repeat's, as fitting will make them, with stand-ins for the models."""
    used, own = tuple(enumerate(_lengths(job, shape, method))), reducer(method)
    coding = Coding(scale=None if job.scaling == "none" else np.ones(1), cosine=job.metric == "cosine")
    by_fold = (own.fit and job.fitted_folds > 1) or (
        coding.scale is not None and not (job.test or job.test_split)
    )
    shared, spaces = Held({}) if own.fit or own.draw else None, []
    for fold in range(job.folds) if by_fold else [None]:
        model = Held({}) if own.fit else shared
        for part in [used] if own.nested and not coding.cosine else [(pair,) for pair in used]:
            spaces.append(Space(part, model if own.nested else Held({}), fold, coding))
    return spaces
