"""Tall data: one pass summarizes every fold, and a tree merges each fold's summaries.

A model's summary is the merge of the other folds', so it never sees its own fold. Every node of the tree is a
receipt, and the graph holds only the nodes that are missing.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dr_dask.core.reducers import shapes
from dr_dask.planning import needs
from dr_dask.planning.resources import Resources
from dr_dask.progress import log
from dr_dask.stages.checkpoints import names_in
from dr_dask.stages.context import Context
from dr_dask.stages.fit.rows import Folded, HeldOut, Supply, task
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, name_for, save_arrays

if TYPE_CHECKING:
    from dr_dask.core.reducers.summary import Summary


@dataclass(frozen=True, eq=False)
class Node:
    """A stored summary: the merge of `inputs`, or where there are none, a fold's rows in a range."""

    location: Location
    inputs: tuple["Node", ...] = ()
    rows: tuple[int, int] = (0, 0)
    fold: int = 0


def supplies(
    ctx: Context, split: Folded, held_out: list[HeldOut], labelled: bool
) -> tuple[dict[HeldOut, Supply], list[Any]]:
    """Each model's supply, and the tasks that make the summaries."""
    labelled = shapes.sums_classes(split.dataset.classes, labelled)
    key = name_for(split.key, labelled)
    kept, scratch = ctx.kept("summary", key), ctx.scratch("summary", key)
    roots = [_tree(split, fold, kept, scratch) for fold in range(split.folds)]
    bundles = _bundles(roots, scratch)
    parts = {fold: _parts(bundles, roots, fold) for fold in held_out}
    stored = {folder / name for folder in (kept, scratch) for name in names_in(folder)}
    missing = _missing([node for nodes in parts.values() for node in nodes], stored)
    tasks = _tasks(missing, split, labelled, ctx.pool.resources) if missing else {}
    _log_reuse(missing, split)

    def supply(fold: HeldOut) -> Supply:
        load = partial(_load, split, [node.location for node in parts[fold]], labelled, fold is None)
        return Supply(load, [tasks[node] for node in parts[fold] if node in tasks])

    return {fold: supply(fold) for fold in held_out}, list({id(one): one for one in tasks.values()}.values())


def retain(ctx: Context, split: Folded) -> None:
    """Spares the summaries from pruning while their models are reused, for a method that is added later."""
    for labelled in (False, True):
        ctx.kept("summary", name_for(split.key, labelled))


def _leaves(split: Folded) -> list[tuple[int, int]]:
    return shapes.summary_leaves(split.dataset.rows, split.dataset.features, split.folds)


def _tree(split: Folded, fold: int, kept: Location, scratch: Location) -> Node:
    root = kept / f"fold-{fold}.npz"
    nodes = [Node(scratch / f"fold-{fold}-{rows[0]}.npz", rows=rows, fold=fold) for rows in _leaves(split)]
    if len(nodes) == 1:
        return Node(root, rows=nodes[0].rows, fold=fold)
    if len(nodes) > shapes.FAN_IN:
        nodes = _merges(nodes, scratch, f"fold-{fold}-merge")
    return Node(root, tuple(nodes))


def _merges(nodes: list[Node], folder: Location, name: str) -> list[Node]:
    starts = range(0, len(nodes), shapes.FAN_IN)
    return [Node(folder / f"{name}-{i}.npz", tuple(nodes[i : i + shapes.FAN_IN])) for i in starts]


def _bundles(roots: list[Node], scratch: Location) -> list[Node]:
    """With many folds, merging each model's from single folds would take quadratic time."""
    return _merges(roots, scratch, "folds") if len(roots) > shapes.FAN_IN else roots


def _parts(bundles: list[Node], roots: list[Node], held_out: HeldOut) -> list[Node]:
    if held_out is None:
        return bundles
    unseen = roots[held_out]
    opened = (bundle.inputs if unseen in bundle.inputs else [bundle] for bundle in bundles)
    return [node for nodes in opened for node in nodes if node is not unseen]


def _missing(wanted: list[Node], stored: set[Location]) -> list[Node]:
    """The nodes to compute, each after its inputs."""
    missing: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in missing and node.location not in stored:
            for child in node.inputs:
                visit(child)
            missing[node] = None

    for node in wanted:
        visit(node)
    return list(missing)


def _tasks(missing: list[Node], split: Folded, labelled: bool, resources: Resources) -> dict[Node, Any]:
    at_once = needs.folds_per_task(split.dataset, split.folds, labelled, resources)
    by_rows = defaultdict(list)
    tasks: dict[Node, Any] = {}
    for node in missing:
        if not node.inputs:
            by_rows[node.rows].append(node)
    for rows, nodes in by_rows.items():
        for batch in (nodes[i : i + at_once] for i in range(0, len(nodes), at_once)):
            targets = {node.fold: node.location for node in batch}
            tasks |= dict.fromkeys(batch, task("summarize", _summarize, split, rows, targets, labelled))
    for node in missing:
        if node.inputs:
            inputs = [child.location for child in node.inputs]
            after = [tasks[child] for child in node.inputs if child in tasks]
            tasks[node] = task("merge", _merge, split, inputs, node.location, labelled, after=after)
    return tasks


def _log_reuse(missing: list[Node], split: Folded) -> None:
    unread, blocks = len({node.rows for node in missing if not node.inputs}), len(_leaves(split))
    if unread:
        log.info("summary: %d of %d blocks have none stored for these rows and folds", unread, blocks)
    else:
        log.info("summary: reused")


def _summarize(split: Folded, rows: tuple[int, int], targets: dict[int, Location], labelled: bool) -> None:
    from dr_dask.core.reducers.summary import kind_for

    targets = {fold: target for fold, target in targets.items() if not target.exists()}
    if not targets:
        return
    started = time.perf_counter()
    fold_of, labels = split.folds_of(*rows), split.labels_of(*rows, labelled)
    empty = partial(kind_for(split.dataset.dtype).empty, split.dataset.features)
    summaries = {fold: empty(np.unique(labels[(fold_of == fold) & labelled])) for fold in targets}
    for fold, places, block in _blocks(split, rows, fold_of, list(targets)):
        summaries[fold].add_rows(block, labels[places])
    seconds = (time.perf_counter() - started) / len(targets)
    for fold, target in targets.items():
        save_arrays(target, seconds=seconds, **summaries.pop(fold).arrays())


def _blocks(
    split: Folded, rows: tuple[int, int], fold_of: np.ndarray, folds: list[int]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """(fold, places in the range, values) in full blocks, cut the same whichever other folds are read."""
    left = {fold: np.flatnonzero(fold_of == fold) for fold in folds}
    waiting = {fold: np.empty((0, split.dataset.features), split.dataset.dtype) for fold in folds}
    for first, chunk in arrays.stream(split.features, *rows):
        chunk_folds = fold_of[first - rows[0] :][: len(chunk)]
        for fold in folds:
            values = np.concatenate([waiting[fold], chunk[chunk_folds == fold]])
            while len(values) >= (size := min(shapes.BLOCK_ROWS, len(left[fold]))) > 0:
                yield fold, left[fold][:size], values[:size]
                left[fold], values = left[fold][size:], values[size:]
            waiting[fold] = values.copy()  # a view would hold the whole chunk


def _merge(split: Folded, inputs: list[Location], target: Location, labelled: bool) -> None:
    if not target.exists():
        started = time.perf_counter()
        summary, earlier = _load(split, inputs, labelled, timed=True)
        save_arrays(target, seconds=earlier + time.perf_counter() - started, **summary.arrays())


def _load(split: Folded, inputs: list[Location], labelled: bool, timed: bool) -> tuple["Summary", float]:
    """The merge of stored summaries, and if `timed`, the seconds that they took."""
    from dr_dask.core.reducers.summary import kind_for

    kind = kind_for(split.dataset.dtype)
    summary, seconds = kind.empty(split.dataset.features, split.classes(labelled)), 0.0
    for location in inputs:
        stored = load_arrays(location)
        seconds += float(stored.pop("seconds")) * timed
        summary.merge(kind.from_arrays(**stored))
        del stored
    return summary, seconds
