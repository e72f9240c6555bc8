"""Lay out the tiles of several searches, run those that are missing, and merge them."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dr_dask.planning import tiling
from dr_dask.planning.tiling import Batch, Problem, View
from dr_dask.stages.checkpoints import Step, names_in, run_steps
from dr_dask.stages.context import Context
from dr_dask.stages.search.answers import Answers, merge
from dr_dask.stages.search.tiles import Pass, Rows, Tile, search_tile
from dr_dask.store.receipts import load_json, name_for, save_json

Work = tuple[float, Callable[[], object]]
"""A task, and roughly its seconds."""


class Quest(NamedTuple):
    """One method's search."""

    problem: Problem
    views: list[View]
    answers: Answers


def search(
    ctx: Context,
    quests: Sequence[Quest],
    queries: Rows,
    references: Rows,
    query_fold: np.ndarray | None = None,
    besides: Sequence[Work] = (),
) -> None:
    """Store each quest's answers. `besides` is other small work that fills the workers' last moments."""
    resources = ctx.pool.resources
    total = sum(
        tiling.batch_seconds(quest.problem, batch)
        for quest in quests
        for batch in tiling.batches(quest.problem, quest.views, resources.task_bytes)
    )
    seconds = tiling.task_seconds(total, resources.slots)
    work, merges = list(besides), []
    for quest in quests:
        tiles = list(_tiles(ctx, quest, queries, references, query_fold, seconds))
        done = names_in(tiles[0][1].of.folder)
        work += [(cost, partial(search_tile, tile)) for cost, tile in tiles if not _is_done(tile, done)]
        merges += _merges(quest.answers, [tile for _, tile in tiles])
    if work:
        ctx.compute("search", _as_blocks([call for _, call in sorted(work, key=lambda item: -item[0])]))
    run_steps(ctx, "merge", merges)
    for quest in quests:
        quest.answers.mark.write_bytes(b"")


def _is_done(tile: Tile, done: set[str]) -> bool:
    return bool(done) and all(tile.receipt(block).name in done for block in tile.blocks)


def _as_blocks(calls: list[Callable[[], object]]) -> Any:
    import dask.array as da

    grid = da.from_array(np.array(calls, object), chunks=1, name=f"tiles-{uuid.uuid4().hex}")
    return grid.map_blocks(_run_block, name=f"search-{uuid.uuid4().hex}", meta=np.empty(0, bool))


def _run_block(calls: np.ndarray) -> np.ndarray:
    calls[0]()
    return np.ones(1, bool)


def _tiles(
    ctx: Context, quest: Quest, queries: Rows, references: Rows, query_fold: np.ndarray | None, seconds: float
) -> Iterator[tuple[float, Tile]]:
    problem, folder = quest.problem, ctx.scratch("search", quest.answers.folder.name)
    # A resumed run keeps the first attempt's tiles, though the cluster may have grown or shrunk since.
    sizes = load_json(folder / "sizes.json")
    if not sizes or sizes[0] > ctx.pool.resources.task_bytes:
        save_json(folder / "sizes.json", sizes := [ctx.pool.resources.task_bytes, seconds])
    for number, batch in enumerate(tiling.batches(problem, quest.views, sizes[0])):
        cut, name = tiling.cut(problem, batch, *sizes), f"{name_for(sizes[0])[:8]}-{number}"
        shared = Pass(
            queries, references, batch, problem.neighbors, cut.piece, quest.answers.block, folder, name
        )
        for asked in _query_ranges(batch, query_fold, sum(problem.queries), cut.query_parts):
            for offered in _even_ranges(problem.rows, cut.reference_parts):
                yield cut.seconds / cut.tasks, Tile(shared, asked, offered)


def _even_ranges(count: int, parts: int) -> list[range]:
    return [range(*pair) for pair in pairwise(sorted({count * part // parts for part in range(parts + 1)}))]


def _query_ranges(batch: Batch, fold: np.ndarray | None, count: int, parts: int) -> list[range]:
    """Ranges with equal numbers of the batch's queries, which groups may have bunched together."""
    folds = {view.sweep.fold for view in batch}
    if fold is None or None in folds or parts == 1:
        return _even_ranges(count, parts)
    members = np.flatnonzero(np.isin(fold, np.array(list(folds))))
    return [range(members[part[0]], members[part[-1]] + 1) for part in _even_ranges(len(members), parts)]


def _merges(answers: Answers, tiles: list[Tile]) -> list[Step]:
    by_block = defaultdict(list)
    for tile in tiles:
        for block in tile.blocks:
            by_block[tile.of.views[0].sweep.repeat, block].append(tile)
    return [Step(answers.receipt(*at), partial(merge, answers, *at, own)) for at, own in by_block.items()]
