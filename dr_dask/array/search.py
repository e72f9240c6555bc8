"""The exact search as a grid: each tile is a block of queries against a block of references.

A tile keeps its queries' best answers while it streams its references through an index, a piece at a time.
Tiles that share queries are merged by least distance and row number, so the cut never shows in the result.
"""

import uuid
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from dr_dask.array import blocks
from dr_dask.array.tasks import Tasks, prefixed
from dr_dask.core.neighbors.sizes import pays_to_estimate
from dr_dask.core.space import Arrays, Held, Saved, Space, reducing, widths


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

    def answer_blocks(self, first: int, last: int) -> range:
        """Those that the queries from `first` to `last` fall in."""
        return range(bisect_right(self.edges, first) - 1, bisect_right(self.edges, last))


def tiles(grid: Grid, queries: Points, references: Points, tasks: Tasks, name: str = "search") -> da.Array:
    """(query block, reference block) of Saved answers, from Dask arrays whose blocks are whole rows."""
    arguments: list[Any] = []
    for (rows, fold), index in ((queries, "qf"), (references, "rg")):
        numbers = blocks.like(rows, blocks.Numbers(rows.shape[:1]))
        arguments += [
            rows,
            index,
            numbers,
            index[0],
            blocks.like(rows, fold),
            None if fold is None else index[0],
        ]
    return da.blockwise(
        partial(_saved_tile, tasks.saving(), name, grid),
        "qr",
        *arguments,
        adjust_chunks={"q": 1, "r": 1},
        align_arrays=False,
        name=f"search-{uuid.uuid4().hex}",
        meta=np.empty((0, 0), object),
    )


def combine(*parts: Saved, prefix: str = "") -> Arrays:
    """The answers of tiles that have the same queries, as one tile's."""
    return reduce(_combined, (part.load(prefix) for part in parts))


def answers(
    strips: Sequence[tuple[Grid, int]], block: int, positions: int, *parts: Saved
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and row numbers, (positions, queries, k), for one block of answers.

    Each strip is a grid and how many of the `parts` are its tiles of one block of queries.
    """
    from dr_dask.core.neighbors.index import Neighbors

    grid, first = strips[0][0], 0
    start, stop = grid.edges[block : block + 2]
    distances, rows = (
        np.full((positions, stop - start, grid.k), np.inf),
        np.full((positions, stop - start, grid.k), -1),
    )
    for grid, count in strips:
        combined, first = Held(combine(*parts[first : first + count], prefix=f"{block}/")), first + count
        for number, space in enumerate(grid.spaces):
            if arrays := combined.load(f"{number}/"):
                queries, found = arrays.pop("query") - start, Neighbors(**arrays)
                apart = found.distances
                for position, length in space.used:
                    at = space.lengths.index(length)
                    distances[position, queries] = space.coding.distances(apart[at], length)
                    rows[position, queries] = found.rows[at]
    return distances, rows


def _combined(one: Arrays, other: Arrays) -> Arrays:
    from dr_dask.core.neighbors.index import Neighbors, merge

    merged = dict(one)
    for prefix in (name.removesuffix("query") for name in one if name.endswith("query")):
        pair = (Neighbors(*(arrays[prefix + name] for name in Neighbors._fields)) for arrays in (one, other))
        merged |= prefixed(prefix, merge(*pair)._asdict())
    return merged


@dataclass
class _Queries:
    """Those of one space, and their answers so far."""

    space: Space
    numbers: np.ndarray
    fold: np.ndarray | None
    points: Any = None
    best: Any = None


def _saved_tile(save: Callable[..., Saved], name: str, grid: Grid, *inputs: Any) -> Saved:
    [queries], asked, query_fold, [references], offered, fold = inputs
    name += "".join(f"-{edge}" for one in (asked, offered) for edge in (one.rows.start, one.rows.stop))
    return save(
        name, _tile, grid, Points(queries, query_fold), asked.rows, Points(references, fold), offered.rows
    )


def _tile(grid: Grid, queries: Points, asked: range, references: Points, offered: range) -> Arrays:
    models = {model: reducing(model, width) for model, width in widths(grid.spaces).items()}
    is_whole = grid.is_closed and asked == offered and len(offered) <= grid.piece
    needs_rows = not is_whole or any(space.fold is not None for space in grid.spaces)
    if is_whole and needs_rows:
        queries = references = references._replace(rows=np.asarray(references.rows))
    seekers = _read_queries(grid.spaces, models, queries, asked)
    if seekers and needs_rows:
        _stream(grid, list(seekers.values()), models, references, offered)
    for one in () if needs_rows else seekers.values():
        _search(one, one.points, one.fold, one.numbers, grid.k)
    made: Arrays = {}
    for number, one in seekers.items():
        for block in grid.answer_blocks(one.numbers[0], one.numbers[-1]):
            here = slice(*one.numbers.searchsorted(grid.edges[block : block + 2]))
            found = {name: values[:, here] for name, values in one.best._asdict().items()}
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
    [held_out, *others] = {one.space.fold for one in seekers}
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
    rows[:count][~kept[:count]] = rows[count:][kept[count:]]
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
