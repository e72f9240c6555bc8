"""How a search is cut into tasks, by arithmetic on shapes: what each holds, and roughly how long it takes."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors import sizes
from dr_dask.core.reducers import reducer
from dr_dask.core.space import Space, widths

FLOPS = 70e9
"""Float64 operations per second on one core. This and the next five only balance tasks and feed the plan."""
READ_BYTES_PER_SECOND = 1e9
PAIR_SECONDS = {"ordered": 0.3e-9, "unordered": 1.6e-9}
"""For pixels, which prune well."""
PRODUCT_SECONDS = 0.5e-11
"""For each coordinate of a pair that is not pruned, as few pairs of embeddings are."""
PREPARING_SECONDS = 0.6e-8
"""For each coordinate of a reference."""
DECIDING_SECONDS = 2e-9
"""For each coordinate of a neighbour."""
TASK_SECONDS = 0.03
"""To start a task, and to store and load its answers."""

TASKS_PER_SLOT, MOST_TASKS_PER_SLOT = 4, 24
SHORTEST_TASK, LONGEST_TASK = 0.25, 300.0
MOST_QUERIES = 2**17
FEWEST = 1024
"""Queries or references to a task, where the cut is for time and not for memory."""
PIECES = (2**14, 2**17)
"""References at once. Fewer prune worse; more prune no better, and fall out of the cache."""
PIECE_BYTES = 400_000_000
"""A piece takes more only where it has as many queries, which are encoded anew for each piece."""
MUTUAL_WIDTH, MUTUAL_ROWS = 128, 2**14
PRUNED_WIDTH = 100
"""A pair of floats that prune well costs as much as so many coordinates."""
MOST_SIDES = 16
"""Blocks of a mutual search. Every row has answers stored from each."""
MOST_SPACES = 20
LEAST_ROWS = 64
CHUNK_BYTES = 40_000_000


class Problem(NamedTuple):
    """The shape of one method's search."""

    method: str
    rows: int
    features: int
    dtype: str
    queries: Sequence[int]
    """In each fold."""
    neighbors: int = 1
    prunes_well: bool = False
    """Whether a sample of these floats has shown that. Bytes are taken to."""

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
    worth_it = problem.sampled or batch_seconds(problem, batch) < SHORTEST_TASK / 2
    return fits and worth_it and len(batch) <= MOST_SPACES and least_bytes(problem, batch) <= task_bytes


def task_seconds(total: float, slots: int) -> float:
    """Short, to keep every worker busy and lose little in a crash; but not so short as to choke Dask."""
    rounds = TASKS_PER_SLOT if total > TASKS_PER_SLOT * slots * SHORTEST_TASK else TASKS_PER_SLOT // 2
    even = min(max(total / (rounds * slots), SHORTEST_TASK), LONGEST_TASK)
    return max(even, total / max(2048, MOST_TASKS_PER_SLOT * slots))


def cut(problem: Problem, batch: Batch, task_bytes: int, seconds: float) -> Cut:
    """Into tasks that hold at most `task_bytes` (`least_bytes` permitting), and take about `seconds`.

    Every cut repeats some work, so tasks may take twice as long where that saves more than idle workers lose.
    """
    queries, query_bytes = query_count(problem, batch), _all_query_bytes(problem, batch)
    room = max(task_bytes - _fixed_bytes(problem, batch), 2 * _least_row_bytes(problem, batch))
    each, wanted = _reference_bytes(problem, batch), max(1, round(batch_seconds(problem, batch) / seconds))

    def cut_into(across: int, tasks: int) -> Cut:
        down, held = max(1, min(round(tasks / across), problem.rows // FEWEST)), -(-query_bytes // across)
        useful = min(max(PIECES[0], PIECE_BYTES // each, queries // across), PIECES[1])
        piece = max(1, min((room - held) // each, -(-problem.rows // down), useful))
        peak = max(_fixed_bytes(problem, batch) + held + piece * each, _loading_bytes(problem, batch))
        return Cut(across, down, piece, peak, batch_seconds(problem, batch, across))

    def cost(one: Cut) -> float:
        total = (
            one.seconds
            + one.tasks * TASK_SECONDS
            + (problem.rows / one.piece - 1) * _restarting_seconds(problem, batch)
        )
        return total * (1 + total / one.tasks / (2 * TASKS_PER_SLOT * seconds))

    least = max(1, -(-2 * query_bytes // room), -(-queries // MOST_QUERIES))
    return min(
        (
            cut_into(across, tasks)
            for tasks in (wanted, max(1, wanted // 2))
            for across in {max(least, min(tasks >> halved, queries // FEWEST)) for halved in range(12)}
        ),
        key=cost,
    )


def mutual_cut(problem: Problem, batch: Batch, task_bytes: int, seconds: float) -> Cut | None:
    """Square, for rows that search among themselves with each pair met once, if that can pay."""
    space = batch[0]
    if len(batch) > 1 or space.model or space.fold is not None or len(space.lengths) > 1:
        return None
    if problem.dtype == "uint8" or space.width < MUTUAL_WIDTH or problem.rows < MUTUAL_ROWS:
        return None
    each = _coordinate_bytes(problem, space) + sizes.mutual_bytes(space.width, problem.neighbors)
    fixed, whole = _fixed_bytes(problem, batch), batch_seconds(problem, batch)
    held = min(task_bytes - fixed, 2 * PIECE_BYTES) // each
    # A tile on the diagonal holds one block and has half the work. Any other holds two.
    sides, longest = 1, 2.5 * seconds
    if problem.rows > held or whole / 2 > longest:
        sides = max(2, math.ceil(math.sqrt(whole / longest)), -(-2 * problem.rows // max(1, held)))
    piece = -(-problem.rows // sides)
    if sides > MOST_SIDES:
        return None
    return Cut(sides, sides, piece, fixed + min(sides, 2) * piece * each, whole / 2)


def least_bytes(problem: Problem, batch: Batch) -> int:
    fixed = _fixed_bytes(problem, batch)
    return max(fixed + 2 * _least_row_bytes(problem, batch), _loading_bytes(problem, batch))


def query_count(problem: Problem, batch: Batch) -> int:
    return min(sum(problem.queries), sum(map(problem.queries_of, batch)))


def batch_seconds(problem: Problem, batch: Batch, passes: int = 1) -> float:
    searching = sum(problem.queries_of(space) * _query_seconds(problem, space) for space in batch)
    return passes * _preparing_seconds(problem, batch, passes) + searching


def _preparing_seconds(problem: Problem, batch: Batch, passes: int = 1) -> float:
    """Reading, projecting and indexing every reference, in one of so many passes."""
    projecting = 2 * problem.features * sum(_projected(batch)) / FLOPS
    most = max(map(problem.queries_of, batch)) // passes
    if problem.dtype == "uint8" and sizes.pays_to_estimate(most, problem.neighbors, problem.rows):
        projecting /= 2
    indexing = PREPARING_SECONDS * sum(min(space.width + 50, 800) for space in batch)
    return problem.rows * (problem.row_bytes / READ_BYTES_PER_SECOND + projecting + indexing)


def _restarting_seconds(problem: Problem, batch: Batch) -> float:
    """What the queries take anew for each piece of the references: their codes, and their nearest decided."""
    return sum(
        problem.queries_of(space)
        * (PREPARING_SECONDS * min(space.width, 800) + _deciding_seconds(problem, space))
        for space in batch
    )


def _deciding_seconds(problem: Problem, space: Space) -> float:
    return DECIDING_SECONDS * (problem.neighbors + 2) * sum(length + 100 for length in space.lengths)


def _query_seconds(problem: Problem, space: Space) -> float:
    deciding = _deciding_seconds(problem, space)
    if problem.dtype != "uint8" or space.width > sizes.WIDEST_ROTATION:
        width = min(space.width, PRUNED_WIDTH) if problem.prunes_well else space.width
        return deciding + problem.rows * PRODUCT_SECONDS * (width + 4 * len(space.lengths))
    per_pair = PAIR_SECONDS["ordered" if problem.is_ordered else "unordered"] * min(1, space.width / 50)
    # Among more rows the nearest is nearer, and a larger share of the rest is pruned.
    return deciding + problem.rows * per_pair * math.pow(max(1, problem.rows / 70_000), -0.15)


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
    """Models, the chunks that are being read, and an index's working space."""
    small = 40 * max(problem.rows, *problem.queries) * problem.features
    passing = max(
        sizes.workspace_bytes(problem.features, space.lengths, bool(space.model)) for space in batch
    )
    return _model_bytes(problem, batch) + min(small, CHUNK_BYTES + passing)


def _coordinate_bytes(problem: Problem, space: Space) -> int:
    as_stored = not space.model and space.coding.is_plain and problem.dtype in ("uint8", "float32")
    return problem.row_bytes if as_stored else 8 * space.width


def _query_bytes(problem: Problem, space: Space) -> int:
    """Its coordinates, and its answers with their copies."""
    return _coordinate_bytes(problem, space) + 2 * sizes.query_bytes(space.lengths, problem.neighbors)


def _all_query_bytes(problem: Problem, batch: Batch) -> int:
    return sum(problem.queries_of(space) * _query_bytes(problem, space) for space in batch)


def _reference_bytes(problem: Problem, batch: Batch) -> int:
    """As stored, reduced and coded, and in the index."""

    def held(space: Space) -> int:
        coded = 0 if space.coding.is_plain else 3 * _coordinate_bytes(problem, space)
        projected = bool(space.model) and space.coding.is_plain
        return coded + sizes.reference_bytes(problem.features, problem.dtype, space.lengths, projected)

    return problem.row_bytes + max(map(held, batch))


def _least_row_bytes(problem: Problem, batch: Batch) -> int:
    each = max(_reference_bytes(problem, batch), *(_query_bytes(problem, space) for space in batch))
    return min(LEAST_ROWS, problem.rows) * each
