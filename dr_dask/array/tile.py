"""One task of a search. It keeps its queries' best answers, and streams its references through an index."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dr_dask.array import blocks, delivered
from dr_dask.array.tasks import prefixed
from dr_dask.core.neighbors.sizes import pays_to_estimate
from dr_dask.core.space import Arrays, Space, reducing, widths

MOVED_BYTES = 2**20
MIRROR = "mirror/"
"""What the names of a tile's answers for its references begin with."""


class Points(NamedTuple):
    """Queries or references, and each one's fold. A query never meets a reference of its own fold."""

    rows: Any
    fold: Any = None


@dataclass(frozen=True)
class Grid:
    """What the tiles of one pass over the references share."""

    spaces: tuple[Space, ...]
    k: int
    piece: int
    """References to an index."""
    edges: Sequence[int]
    """Where the blocks of answers begin, and the last one ends. A tile saves its share of each apart."""
    is_closed: bool = False
    """Whether the queries are the references."""
    is_mutual: bool = False
    """Whether a tile also answers for its references, so that those below the diagonal are not needed.

    Such a grid is closed and square, and has one space of one length.
    """
    measured: int | None = None
    """Neighbours whose distances a tile saves. Tiles that are to be merged must save all."""

    def answer_blocks(self, first: int, last: int) -> range:
        """Those that the queries from `first` to `last` fall in."""
        return range(bisect_right(self.edges, first) - 1, bisect_right(self.edges, last))


@dataclass
class _Queries:
    """Those of one space, and their answers so far."""

    space: Space
    numbers: np.ndarray
    fold: np.ndarray | None
    points: Any = None
    best: Any = None


def search_tile(grid: Grid, queries: Points, asked: range, references: Points, offered: range) -> Arrays:
    models = {model: reducing(model, width) for model, width in widths(grid.spaces).items()}
    if grid.is_mutual:
        sides = {"": (queries, asked)} | ({} if asked == offered else {MIRROR: (references, offered)})
        return _mutually(
            grid, {name: _read_queries(grid.spaces, models, *side)[0] for name, side in sides.items()}
        )
    is_whole = grid.is_closed and asked == offered and len(offered) <= grid.piece
    needs_rows = not is_whole or any(space.fold is not None for space in grid.spaces)
    if is_whole and needs_rows:
        queries = references = references._replace(rows=np.asarray(references.rows))
    seekers = _read_queries(grid.spaces, models, queries, asked)
    if seekers and needs_rows:
        _stream(grid, list(seekers.values()), models, references, offered)
    for one in () if needs_rows else seekers.values():
        _search(one, one.points, one.fold, one.numbers, grid.k)
    return _by_block(grid, seekers)


def _mutually(grid: Grid, sides: dict[str, _Queries]) -> Arrays:
    from dr_dask.core.neighbors.mutual import Side, mutual

    found = mutual([Side(one.points, one.fold, one.numbers) for one in sides.values()], grid.k)
    made: Arrays = {}
    for (name, one), best in zip(sides.items(), found, strict=True):
        made |= prefixed(name, _by_block(grid, {0: replace(one, best=best)}))
    return made


def _by_block(grid: Grid, seekers: dict[int, _Queries]) -> Arrays:
    made: Arrays = {}
    for number, one in seekers.items():
        for block in grid.answer_blocks(one.numbers[0], one.numbers[-1]):
            here = slice(*one.numbers.searchsorted(grid.edges[block : block + 2]))
            squared, rows = one.best.squared[:, here, : grid.measured], one.best.rows[:, here]
            found = {
                "squared": squared,
                "rows": rows.astype(np.int32) if rows.max(initial=0) < 2**31 else rows,
            }
            made |= prefixed(f"{block}/{number}/", found | {"query": one.numbers[here]})
    return made


def _read_queries(
    spaces: Sequence[Space], models: dict[Any, Any], queries: Points, asked: range
) -> dict[int, _Queries]:
    fold, seekers = None if queries.fold is None else np.asarray(queries.fold), {}
    for number, space in enumerate(spaces):
        own = np.arange(len(asked)) if space.fold is None else np.flatnonzero(fold == space.fold)
        if len(own):
            seekers[number] = _Queries(space, asked.start + own, None if fold is None else fold[own])
    for places, rows in blocks.pieces(queries.rows) if seekers else ():
        shared, reduced = None, rows
        for one in seekers.values():
            here = slice(*one.numbers.searchsorted([asked.start + places.start, asked.start + places.stop]))
            if shared != (one.space.model, one.space.fold):
                shared = one.space.model, one.space.fold
                reduced = models[one.space.model](rows[one.numbers[here] - asked.start - places.start])
            points = one.space.coding.points(reduced[:, : one.space.width])
            if one.points is None:
                one.points = np.empty((len(one.numbers), points.shape[1]), points.dtype)
            one.points[here] = points
    return seekers


def _stream(
    grid: Grid, seekers: list[_Queries], models: dict[Any, Any], references: Points, offered: range
) -> None:
    """An index keeps a query from its own fold in any case, so leaving that fold out only saves work.

    That moves rows in place. Only stored rows come with a held-out fold, and each reading copies them.
    """
    folds = None if references.fold is None else np.asarray(references.fold)
    step = blocks.even_sizes(len(offered), 1 + (len(offered) - 1) // grid.piece)[-1]
    [held_out, *others], first = {one.space.fold for one in seekers}, seekers[0]
    project = models[first.space.model]
    if pieces := delivered.shortlisted(first.space, project, references.rows, first.points, grid.k, step):
        for numbers, points in pieces:
            _search(first, points, None, numbers, grid.k)
        return
    for places, rows in blocks.pieces(references.rows, step):
        fold, numbers = (
            None if folds is None else folds[places],
            offered.start + np.arange(places.start, places.stop),
        )
        if fold is not None and held_out is not None and not others and (training := fold != held_out).any():
            rows, fold, numbers = (_compacted(column, training) for column in (rows, fold.copy(), numbers))
        for model, project in models.items():
            own = [one for one in seekers if one.space.model == model]
            _offer(own, project, Points(rows, fold), numbers, grid.k, places.stop)
        del rows


def _compacted(rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The kept rows, in another order and in the same memory."""
    count, rows = np.count_nonzero(kept), np.require(rows, requirements="W")
    holes, last = np.flatnonzero(~kept[:count]), count + np.flatnonzero(kept[count:])
    step = max(1, MOVED_BYTES // rows[:1].nbytes)
    for start in range(0, len(holes), step):
        rows[holes[start : start + step]] = rows[last[start : start + step]]
    return rows[:count]


def _offer(
    seekers: list[_Queries], project: Any, piece: Points, numbers: np.ndarray, k: int, met: int
) -> None:
    """`met` counts the tile's references up to this piece's end."""
    from dr_dask.core.neighbors.index import Index

    rows, fold = piece
    if len(seekers) == 1 and (only := seekers[0]).space.model and only.space.coding.is_plain:
        estimating = pays_to_estimate(len(only.points), k, met)
        index = Index(rows, only.space.lengths, fold, numbers, project, len(only.points), estimating)
        only.best = index.search(only.points, k, only.fold, only.best)
    elif seekers:
        reduced = project(rows)
        for one in seekers:
            _search(one, one.space.coding.points(reduced[:, : one.space.width]), fold, numbers, k)


def _search(one: _Queries, points: np.ndarray, fold: np.ndarray | None, numbers: np.ndarray, k: int) -> None:
    from dr_dask.core.neighbors.index import Index

    index = Index(points, one.space.lengths, fold, numbers, queries=len(one.points))
    one.best = index.search(one.points, k, one.fold, one.best)
