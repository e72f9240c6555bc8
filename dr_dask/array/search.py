"""The exact search as a grid: each tile is a block of queries against a block of references.

Tiles that share queries are merged by least distance and row number, so the cut never shows in the result.
"""

import uuid
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dr_dask.array import blocks
from dr_dask.array.tasks import Tasks, prefixed
from dr_dask.array.tile import MIRROR, Grid, Points, search_tile
from dr_dask.core.space import Arrays, Held, Saved

if TYPE_CHECKING:
    import dask.array as da


class Strip(NamedTuple):
    """Stands for so many tiles, which have one block of queries."""

    grid: Grid
    tiles: int
    mirrored: int = 0
    """The first so many have that block as their references."""


def tiles(grid: Grid, queries: Points, references: Points, tasks: Tasks, name: str = "search") -> "da.Array":
    """(query block, reference block) of Saved answers, from Dask arrays whose blocks are whole rows."""
    import dask.array as da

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


def combine(*parts: Saved) -> Arrays:
    """The answers of tiles that have the same queries, as one tile's."""
    return reduce(_combined, (part.load() for part in parts))


def answers(
    strips: Sequence[Strip], block: int, positions: int, measured: int, *parts: Saved
) -> tuple[np.ndarray, np.ndarray]:
    """Distances (positions, queries, measured) and rows (..., k) of a block, from the strips' tiles."""
    from dr_dask.core.neighbors.index import Neighbors

    grid, first = strips[0][0], 0
    start, stop = grid.edges[block : block + 2]
    distances, rows = (
        np.full((positions, stop - start, measured), np.inf),
        np.full((positions, stop - start, grid.k), -1),
    )
    for grid, count, mirrored in strips:
        sides = [MIRROR] * mirrored + [""] * (count - mirrored)
        own = (part.load(f"{side}{block}/") for side, part in zip(sides, parts[first:], strict=False))
        combined, first = Held(reduce(_combined, own)), first + count
        for number, space in enumerate(grid.spaces):
            if arrays := combined.load(f"{number}/"):
                queries, found = arrays.pop("query") - start, Neighbors(**arrays)
                apart = Neighbors(found.squared[..., :measured], found.rows).distances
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


def _saved_tile(save: Callable[..., Saved], name: str, grid: Grid, *inputs: Any) -> Saved:
    [queries], asked, query_fold, [references], offered, fold = inputs
    name += "".join(f"-{edge}" for one in (asked, offered) for edge in (one.rows.start, one.rows.stop))
    return save(
        name,
        search_tile,
        grid,
        Points(queries, query_fold),
        asked.rows,
        Points(references, fold),
        offered.rows,
    )
