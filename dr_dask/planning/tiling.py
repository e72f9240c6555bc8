"""How a search is cut into tasks, by arithmetic on shapes: what each holds, and roughly how long it takes."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dr_dask.core.reducers import reducer
from dr_dask.core.space import Space, widths

FLOPS = 50e9
"""Float64 operations per second on one core. This and the next three only balance tasks and feed the plan."""
READ_BYTES_PER_SECOND = 1e9
PAIR_SECONDS = {"ordered": 0.5e-9, "unordered": 1.8e-9}
PREPARING_SECONDS = 1.2e-8
"""For each coordinate of a reference."""

TASKS_PER_SLOT, MOST_TASKS_PER_SLOT = 4, 24
SHORTEST_TASK, LONGEST_TASK = 0.5, 300.0
MOST_QUERIES = 2**17
FEW_QUERIES = 2**14
"""With fewer to a task, preparing the references takes longer than searching them."""
PIECES = (2**14, 2**16)
"""References at once. Fewer prune worse; more prune no better, and fall out of the cache."""
MOST_SPACES = 20
LEAST_ROWS = 64
WORKSPACE_BYTES = 64_000_000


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
    def is_ordered(self) -> bool:
        """Whether the spread lies in the first coordinates, or can be turned there, so that they prune."""
        return bool(reducer(self.method).fit) or not reducer(self.method).reduces

    @property
    def sampled(self) -> bool:
        return 4 * sum(self.queries) < self.rows

    def queries_of(self, space: Space) -> int:
        return sum(self.queries) if space.fold is None else self.queries[space.fold]


Batch = tuple[Space, ...]
"""Spaces of one repeat that share a pass over the references."""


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


def batches(problem: Problem, spaces: Sequence[Space], task_bytes: int) -> list[Batch]:
    """One to a model; or as many models as fit, where reading or a task's overhead outweighs the search."""
    made: list[Batch] = []
    for _, shared in groupby(filter(problem.queries_of, spaces), lambda space: space.model):
        batch = tuple(shared)
        if made and _may_share(problem, made[-1] + batch, task_bytes):
            made[-1] += batch
        else:
            made.append(batch)
    return made


def _may_share(problem: Problem, batch: Batch, task_bytes: int) -> bool:
    fits = _model_bytes(problem, batch) + _all_query_bytes(problem, batch) < task_bytes / 3
    worth_it = problem.sampled or batch_seconds(problem, batch) < SHORTEST_TASK / 4
    return fits and worth_it and len(batch) <= MOST_SPACES and least_bytes(problem, batch) <= task_bytes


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
    projecting = 2 * problem.features * sum(_projected(batch)) / FLOPS
    preparing = PREPARING_SECONDS * sum(space.width if space.model else 400 for space in batch)
    per_pair = PAIR_SECONDS["ordered" if problem.is_ordered else "unordered"]
    pairs = sum(problem.queries_of(space) * min(1, space.width / 50) for space in batch) * problem.rows
    # Among more rows the nearest is nearer, and a larger share of the rest is pruned.
    pruned = math.pow(max(1, problem.rows / 70_000), -0.15)
    reading = problem.row_bytes / READ_BYTES_PER_SECOND
    return passes * problem.rows * (reading + projecting + preparing) + pairs * per_pair * pruned


def block_rows(dims: int, neighbors: int) -> int:
    """Queries whose answers are stored together: a power of two."""
    return min(2**16, 1 << (max(1, 2**21 // (dims * neighbors)).bit_length() - 1))


def _projected(batch: Batch) -> list[int]:
    return [width for model, width in widths(batch).items() if model]


def _model_bytes(problem: Problem, batch: Batch) -> int:
    return 12 * problem.features * sum(width + 16 for width in _projected(batch))


def _loading_bytes(problem: Problem, batch: Batch) -> int:
    return _model_bytes(problem, batch) + 20 * problem.features * max(_projected(batch), default=0)


def _fixed_bytes(problem: Problem, batch: Batch) -> int:
    """Models, the filters' axes, and the chunks, samples and tiles that pass through."""
    lengths = [space.width for space in batch]
    small = 40 * max(problem.rows, *problem.queries) * problem.features
    passing = min(small, WORKSPACE_BYTES + max(1600 * max(lengths), 8000 * min(max(lengths), 2**14)))
    return _model_bytes(problem, batch) + passing + 1100 * sum(lengths) * (max(problem.queries) > 256)


def _coordinate_bytes(problem: Problem, space: Space) -> int:
    as_stored = not space.model and space.coding.is_plain and problem.dtype in ("uint8", "float32")
    return problem.row_bytes if as_stored else 8 * space.width


def _query_bytes(problem: Problem, space: Space) -> int:
    """Its coordinates; their float32 filters, in up to several bands; and its answers, with their copies."""
    filters = 4 * space.width * (2 if len(space.lengths) > 1 else 1)
    return _coordinate_bytes(problem, space) + filters + 48 * len(space.lengths) * problem.neighbors + 200


def _all_query_bytes(problem: Problem, batch: Batch) -> int:
    return sum(problem.queries_of(space) * _query_bytes(problem, space) for space in batch)


def _reference_bytes(problem: Problem, batch: Batch) -> int:
    """As stored; reduced; scaled; filtered; and packed into leaves."""

    def held(space: Space) -> int:
        coordinates = _coordinate_bytes(problem, space) * (1 if space.coding.is_plain else 3)
        return coordinates + 8 * (space.width if space.model else min(space.width, 256))

    return problem.row_bytes * (1 + (batch[0].fold is not None)) + max(map(held, batch)) + 300


def _least_row_bytes(problem: Problem, batch: Batch) -> int:
    each = max(_reference_bytes(problem, batch), *(_query_bytes(problem, space) for space in batch))
    return min(LEAST_ROWS, problem.rows) * each
