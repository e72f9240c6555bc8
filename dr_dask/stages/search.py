"""Run the engine's searches on stored rows, cut to suit the workers, and store what is missing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise, product, starmap
from typing import Any, NamedTuple

import numpy as np

from dr_dask.array import blocks, search
from dr_dask.array.search import Strip
from dr_dask.array.tile import Grid, Points
from dr_dask.core.space import Arrays, Saved, Space
from dr_dask.planning import tiling
from dr_dask.stages.answers import Answers, Marking
from dr_dask.stages.checkpoints import Checkpoints
from dr_dask.stages.context import Context
from dr_dask.stages.folded import Folded
from dr_dask.store.receipts import load_json, name_for, save_json
from dr_dask.store.schema import Dataset


class Search(NamedTuple):
    """Of one method, at one precision."""

    problem: tiling.Problem
    spaces: Sequence[Sequence[Space]]
    """For each repeat."""
    answers: Answers
    marking: Marking

    @property
    def measured(self) -> int:
        """Neighbours whose distances are stored or vote."""
        return max([self.answers.ranks, *self.marking.vote])

    def is_stored(self, ctx: Context) -> bool:
        answers = self.answers
        names = starmap(answers.name, product(range(answers.repeats), range(len(answers.spans))))
        return Checkpoints(ctx, answers.folder).names().issuperset(names)


def run_searches(
    ctx: Context,
    searches: Sequence[Search],
    queries: Points,
    references: Folded,
    query_fold: np.ndarray | None = None,
    besides: Sequence[Any] = (),
    stage: str = "search",
) -> None:
    """A search comes after its baseline. `besides` are small tasks, which fill the workers' last moments."""
    resources = ctx.pool.resources
    total = sum(
        tiling.batch_seconds(one.problem, batch)
        for one in searches
        for spaces in one.spaces
        for batch in _batches(one.problem, spaces, references, resources.task_bytes)
    )
    limits, tiles = [resources.task_bytes, tiling.task_seconds(total, resources.slots)], []
    merges: dict[tuple[Answers, int, int], Any] = {}
    for one in searches:
        kept, strips = Checkpoints(ctx, one.answers.folder), defaultdict(list)
        stored = kept.names()
        for repeat, strip, asked, seconds, own in _strips(ctx, one, queries, references, query_fold, limits):
            wanted = strip.grid.answer_blocks(asked[0], asked[-1])
            for block in wanted:
                strips[repeat, block].append((strip, own))
            if any(one.answers.name(repeat, block) not in stored for block in wanted):
                tiles += [(seconds, tile) for tile in own]
        for (repeat, block), pairs in strips.items():
            work = partial(_merge, one._replace(spaces=()), repeat, block, [strip for strip, _ in pairs])
            inputs = [tile for _, own in pairs for tile in own]
            inputs += [merges[key] for key in _true_neighbors(one, block) if key in merges]
            merges[one.answers, repeat, block] = kept(one.answers.name(repeat, block), work, *inputs)
    longest_first = [tile for _, tile in sorted(tiles, key=lambda pair: -pair[0])]
    Checkpoints(ctx, ctx.out).settle(stage, [*longest_first, *merges.values(), *besides])


def _true_neighbors(one: Search, block: int) -> list[tuple[Answers, int, int]]:
    """The baseline's blocks that this one's recall is counted against."""
    if not (baseline := one.marking.baseline):
        return []
    first, last = block * one.answers.block, (block + 1) * one.answers.block - 1
    return [(baseline, 0, at) for at in range(first // baseline.block, last // baseline.block + 1)]


def _strips(
    ctx: Context,
    one: Search,
    queries: Points,
    references: Folded,
    query_fold: np.ndarray | None,
    limits: list[Any],
) -> Iterator[tuple[int, Strip, range, float, Any]]:
    """(repeat, strip, queries, a tile's seconds, tiles) for each block of queries of each pass."""
    problem, scratch = one.problem, Checkpoints(ctx, ctx.scratch("search", one.answers.folder.name))
    # A resumed run keeps the first attempt's tiles, though the cluster may have grown or shrunk since.
    earlier = load_json(scratch.folder / "limits.json")
    if earlier and earlier[0] <= limits[0]:
        limits = earlier
    else:
        save_json(scratch.folder / "limits.json", limits)
    edges = [*(start for start, _ in one.answers.spans), one.answers.queries]
    is_closed = queries == Points(references.features(None), references.fold)
    for repeat, spaces in enumerate(one.spaces):
        for number, batch in enumerate(_batches(problem, spaces, references, limits[0])):
            mutual = tiling.mutual_cut(problem, batch, *limits) if is_closed else None
            is_mutual = bool(mutual) and ctx.map("probe", _prunes_badly, [references.dataset])[0]
            probed = problem._replace(prunes_well=bool(mutual) and not is_mutual)
            cut = mutual if mutual and is_mutual else tiling.cut(probed, batch, *limits)
            measured = one.measured if cut.reference_parts == 1 else None
            grid = Grid(batch, one.answers.k, cut.piece, edges, is_closed, is_mutual, measured)
            sizes = _query_sizes(batch, query_fold, one.answers.queries, cut.query_parts)
            asked = queries._replace(
                rows=blocks.in_blocks(references.features(batch[0].fold, queries.rows), sizes)
            )
            offered = blocks.in_blocks(
                references.features(batch[0].fold), blocks.even_sizes(problem.rows, cut.reference_parts)
            )
            name = f"{name_for(limits[0], is_mutual)[:8]}-{repeat}-{number}"
            tiles = search.tiles(grid, asked, Points(offered, references.fold), scratch, name).to_delayed()
            for at, span in enumerate(pairwise(accumulate(sizes, initial=0))):
                mirrored = at if is_mutual else 0
                own = [*(row[at] for row in tiles[:mirrored]), *tiles[at, mirrored:]]
                yield repeat, Strip(grid, len(own), mirrored), range(*span), cut.seconds / cut.tasks, own


def _prunes_badly(dataset: Dataset) -> bool:
    from dr_dask.core.neighbors.framing import SAMPLE, prunes_badly
    from dr_dask.core.neighbors.projection import as_kernel_rows

    return prunes_badly(as_kernel_rows(dataset.sample(2 * SAMPLE)))


def _batches(
    problem: tiling.Problem, spaces: Sequence[Space], references: Folded, task_bytes: int
) -> list[tiling.Batch]:
    """Folds whose rows differ cannot share a pass over them."""
    runs = groupby(spaces, lambda space: None if references.means is None else space.fold)
    return [batch for _, run in runs for batch in tiling.batches(problem, list(run), task_bytes)]


def _query_sizes(batch: tiling.Batch, fold: np.ndarray | None, count: int, parts: int) -> list[int]:
    """Blocks with equal numbers of the batch's queries, which groups may have bunched together."""
    folds = {space.fold for space in batch}
    if fold is None or None in folds or parts == 1:
        return blocks.even_sizes(count, parts)
    members = np.flatnonzero(np.isin(fold, np.array(list(folds))))
    starts = members[np.cumsum(blocks.even_sizes(len(members), parts))[:-1]]
    return np.diff([0, *starts, count]).tolist()


def _merge(one: Search, repeat: int, block: int, strips: list[Strip], *tiles: Saved) -> Arrays:
    """Any inputs beyond the strips' tiles are only waited for."""
    found = search.answers(strips, block, one.answers.dims, one.measured, *tiles)
    return one.marking.marked(one.answers.ranks, repeat, block * one.answers.block, *found)
