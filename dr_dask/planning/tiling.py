"""How a search is cut into tasks, by arithmetic on shapes: what each holds, and roughly how long it takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dr_dask.fitted import Sweep
from dr_dask.store.location import Location

FLOPS = 50e9
"""Float64 operations per second on one core. This and the next three only balance tasks and feed the plan."""
READ_BYTES_PER_SECOND = 1e9
PAIR_SECONDS = {"rp": 1.8e-9, "other": 0.5e-9}
PREPARING_SECONDS = 1.2e-8
"""For each coordinate of a reference."""

TASKS_PER_SLOT, MOST_TASKS_PER_SLOT = 4, 24
SHORTEST_TASK, LONGEST_TASK = 0.5, 300.0
MOST_QUERIES = 2**17
FEW_QUERIES = 2**14
"""With fewer to a task, preparing the references takes longer than searching them."""
PIECES = (2**14, 2**16)
"""References at once. Fewer prune worse; more prune no better, and fall out of the cache."""
MOST_VIEWS = 20
LEAST_ROWS = 64
WORKSPACE_BYTES = 64_000_000


@dataclass(frozen=True)
class View:
    """The coordinates in which one fold, or every fold, is searched."""

    sweep: Sweep
    ranges: Location | None = None
    """Under min-max scaling, a receipt whose `scale` has a row for each fold and a last one for all rows."""

    @property
    def lengths(self) -> list[int]:
        return sorted({used for _, used in self.sweep.used})


class Problem(NamedTuple):
    """The shape of one method's search."""

    method: str
    rows: int
    features: int
    dtype: str
    queries: Sequence[int]
    """In each fold."""
    neighbors: int = 1

    @property
    def row_bytes(self) -> int:
        return self.features * np.dtype(self.dtype).itemsize

    @property
    def sampled(self) -> bool:
        return 4 * sum(self.queries) < self.rows

    def queries_of(self, view: View) -> int:
        return sum(self.queries) if view.sweep.fold is None else self.queries[view.sweep.fold]


Batch = tuple[View, ...]
"""Views of one repeat that share a pass over the references."""


class Cut(NamedTuple):
    query_parts: int
    reference_parts: int
    piece: int
    """References that a task holds at once."""
    task_bytes: int
    seconds: float
    """Of all its tasks together."""

    @property
    def tasks(self) -> int:
        return self.query_parts * self.reference_parts


def views_of(sweeps: Sequence[Sweep], folds: int, ranges: dict[Location | None, Location]) -> list[View]:
    """Scaled coordinates differ from fold to fold, even where the model does not."""
    return [
        View(Sweep(sweep.model, fold, sweep.repeat, sweep.used), ranges.get(sweep.model))
        for sweep in sweeps
        for fold in (range(folds) if ranges and sweep.fold is None else [sweep.fold])
    ]


def batches(problem: Problem, views: Sequence[View], task_bytes: int) -> list[Batch]:
    """One to a model; or as many models as fit, where reading or a task's overhead outweighs the search."""
    made: list[Batch] = []
    wanted = (view for view in views if problem.queries_of(view))
    for (repeat, _), shared in groupby(wanted, lambda view: (view.sweep.repeat, view.sweep.model)):
        batch = tuple(shared)
        if made and made[-1][0].sweep.repeat == repeat and _may_share(problem, made[-1] + batch, task_bytes):
            made[-1] += batch
        else:
            made.append(batch)
    return made


def _may_share(problem: Problem, batch: Batch, task_bytes: int) -> bool:
    fits = _model_bytes(problem, batch) + _all_query_bytes(problem, batch) < task_bytes / 3
    worth_it = problem.sampled or batch_seconds(problem, batch) < SHORTEST_TASK / 4
    return fits and worth_it and len(batch) <= MOST_VIEWS and least_bytes(problem, batch) <= task_bytes


def task_seconds(total: float, slots: int) -> float:
    """Short, to keep every worker busy and lose little in a crash; but not so short as to choke Dask."""
    even = min(max(total / (TASKS_PER_SLOT * slots), SHORTEST_TASK), LONGEST_TASK)
    return max(even, total / max(2048, MOST_TASKS_PER_SLOT * slots))


def cut(problem: Problem, batch: Batch, task_bytes: int, seconds: float) -> Cut:
    """Into tasks that hold at most `task_bytes` (`least_bytes` permitting), and take about `seconds`."""
    queries, query_bytes = query_count(problem, batch), _all_query_bytes(problem, batch)
    room = max(task_bytes - _fixed_bytes(problem, batch), 2 * _least_row_bytes(problem, batch))
    wanted = max(1, round(batch_seconds(problem, batch) / seconds))
    across = max(
        -(-2 * query_bytes // room), -(-queries // MOST_QUERIES), min(wanted, queries // FEW_QUERIES)
    )
    down = max(1, min(round(wanted / across), problem.rows // 1024))
    held, each = -(-query_bytes // across), _reference_bytes(problem, batch)
    useful = min(max(PIECES[0], queries // across), PIECES[1])
    piece = min((room - held) // each, -(-problem.rows // down), useful)
    peak = max(_fixed_bytes(problem, batch) + held + piece * each, _loading_bytes(problem, batch))
    return Cut(across, down, max(1, piece), peak, batch_seconds(problem, batch, across))


def least_bytes(problem: Problem, batch: Batch) -> int:
    fixed = _fixed_bytes(problem, batch)
    return max(fixed + 2 * _least_row_bytes(problem, batch), _loading_bytes(problem, batch))


def query_count(problem: Problem, batch: Batch) -> int:
    return min(sum(problem.queries), sum(map(problem.queries_of, batch)))


def batch_seconds(problem: Problem, batch: Batch, passes: int = 1) -> float:
    projecting = 2 * problem.features * sum(_widths(batch).values()) / FLOPS
    preparing = PREPARING_SECONDS * sum(view.lengths[-1] if view.sweep.model else 400 for view in batch)
    per_pair = PAIR_SECONDS.get(problem.method, PAIR_SECONDS["other"])
    pairs = sum(problem.queries_of(view) * min(1, view.lengths[-1] / 50) for view in batch) * problem.rows
    # Among more rows the nearest is nearer, and a larger share of the rest is pruned.
    pruned = math.pow(max(1, problem.rows / 70_000), -0.15)
    reading = problem.row_bytes / READ_BYTES_PER_SECOND
    return passes * problem.rows * (reading + projecting + preparing) + pairs * per_pair * pruned


def block_rows(dims: int, neighbors: int) -> int:
    """Queries whose answers are stored together: a power of two."""
    return min(2**16, 1 << (max(1, 2**21 // (dims * neighbors)).bit_length() - 1))


def _widths(batch: Batch) -> dict[Location, int]:
    ordered = sorted(batch, key=lambda view: view.lengths[-1])
    return {view.sweep.model: view.lengths[-1] for view in ordered if view.sweep.model}


def _model_bytes(problem: Problem, batch: Batch) -> int:
    return 12 * problem.features * sum(width + 16 for width in _widths(batch).values())


def _loading_bytes(problem: Problem, batch: Batch) -> int:
    return _model_bytes(problem, batch) + 20 * problem.features * max(_widths(batch).values(), default=0)


def _fixed_bytes(problem: Problem, batch: Batch) -> int:
    """Models, the filters' axes, and the chunks, samples and tiles that pass through."""
    widths = [view.lengths[-1] for view in batch]
    small = 40 * max(problem.rows, *problem.queries) * problem.features
    passing = min(small, WORKSPACE_BYTES + max(1600 * max(widths), 8000 * min(max(widths), 2**14)))
    return _model_bytes(problem, batch) + passing + 1100 * sum(widths) * (max(problem.queries) > 256)


def _coordinate_bytes(problem: Problem, view: View) -> int:
    as_stored = not view.sweep.model and not view.ranges and problem.dtype in ("uint8", "float32")
    return problem.row_bytes if as_stored else 8 * view.lengths[-1]


def _query_bytes(problem: Problem, view: View) -> int:
    """Its coordinates; their float32 filters, in up to several bands; and its answers, with their copies."""
    filters = 4 * view.lengths[-1] * (2 if len(view.lengths) > 1 else 1)
    return _coordinate_bytes(problem, view) + filters + 48 * len(view.lengths) * problem.neighbors + 200


def _all_query_bytes(problem: Problem, batch: Batch) -> int:
    return sum(problem.queries_of(view) * _query_bytes(problem, view) for view in batch)


def _reference_bytes(problem: Problem, batch: Batch) -> int:
    """As stored; reduced; scaled; filtered; and packed into leaves."""

    def held(view: View) -> int:
        coordinates = _coordinate_bytes(problem, view) * (2 if view.ranges else 1)
        return coordinates + 8 * (view.lengths[-1] if view.sweep.model else min(view.lengths[-1], 256))

    return problem.row_bytes + max(map(held, batch)) + 300


def _least_row_bytes(problem: Problem, batch: Batch) -> int:
    each = max(_reference_bytes(problem, batch), *(_query_bytes(problem, view) for view in batch))
    return min(LEAST_ROWS, problem.rows) * each
