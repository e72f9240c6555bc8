"""The tall-skinny SVD's summaries: one pass summarizes every fold, and a tree merges each fold's parts.

A model's summary is the merge of the other folds', so it never sees its own fold.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dr_dask.array import blocks
from dr_dask.array.tasks import Tasks, prefixed, timed
from dr_dask.array.training import HeldOut, Supply, Training, numbered
from dr_dask.core.reducers import shapes
from dr_dask.core.reducers.summary import Draft, Factor, Summary, kind_for
from dr_dask.core.space import Arrays, Saved


class _Merger(NamedTuple):
    dtype: str
    features: int
    classes: int

    def load(self, prefix: str, *parts: Saved) -> tuple[Summary, float]:
        kind = kind_for(self.dtype)
        summary, seconds = kind.empty(self.features, np.arange(self.classes)), 0.0
        for part in parts:
            arrays = part.load(prefix)
            seconds += float(arrays.pop("seconds"))
            summary.merge(kind.from_arrays(**arrays))
            del arrays
        return summary, seconds

    def merge(self, prefix: str, *parts: Saved) -> Arrays:
        summary, seconds = self.load(prefix, *parts)
        return summary.arrays() | {"seconds": np.array(seconds)}

    def open(self, held_out: HeldOut, *parts: Saved) -> tuple[Summary, float]:
        """The pass over the rows counts once, for the model of all rows."""
        summary, seconds = self.load("", *parts)
        return summary, seconds if held_out is None else 0.0


def summarize(training: Training, sizes: list[int], at_once: int, tasks: Tasks, kept: Tasks) -> list[Any]:
    """Each fold's delayed summary, from blocks of these sizes. A task takes `at_once` folds of a block."""
    merger, leaves = _merger(training), training.blocks(sizes)
    summaries = []
    for first in range(0, training.folds, at_once):
        folds = range(first, min(first + at_once, training.folds))
        work, name = partial(_summarize, folds), f"summarize-{folds.start}-{folds.stop}"
        parts = [tasks(f"{name}-{number}", work, *leaf) for number, leaf in enumerate(leaves)]
        for fold in folds:
            merged, merge = parts, partial(timed, partial(merger.merge, f"{fold}/"))
            if len(parts) > tasks.fan_in:
                starts = range(0, len(parts), tasks.fan_in)
                merged = [tasks(f"merge-{fold}-0-{at}", merge, *parts[at:][: tasks.fan_in]) for at in starts]
                merge = partial(timed, partial(merger.merge, ""))
            summaries.append(kept(f"merge-{fold}", merge, *tasks.tree(f"merge-{fold}", merge, merged)))
    return summaries


def supplies(
    training: Training, summaries: list[Any], held_out: Sequence[HeldOut], tasks: Tasks
) -> dict[HeldOut, Supply]:
    """With many folds, each model merges bundles of them, since single folds would take quadratic time."""
    merger, size = _merger(training), shapes.FAN_IN
    merge = partial(timed, partial(merger.merge, ""))
    bundles = {at: summaries[at : at + size] for at in range(0, len(summaries), size)}
    merged = {at: tasks(f"merge-folds-{at}", merge, *own) for at, own in bundles.items() if len(bundles) > 1}

    def inputs(fold: HeldOut) -> Iterator[Any]:
        for at, own in bundles.items():
            if merged and fold not in range(at, at + size):
                yield merged[at]
            else:
                yield from (summary for number, summary in enumerate(own, at) if number != fold)

    return {fold: Supply(partial(merger.open, fold), list(inputs(fold))) for fold in held_out}


def _merger(training: Training) -> _Merger:
    return _Merger(np.dtype(training.rows.dtype).name, training.rows.shape[1], training.class_numbers)


def _summarize(folds: range, rows: Any, fold: Any, labels: Any) -> Arrays:
    """Floats are tried as cross-products, and read again for any fold where those cannot be trusted."""
    started, labelled = time.perf_counter(), labels is not None
    fold, labels = blocks.column(fold, len(rows)), numbered(labels, len(rows))

    def filled(kind: Any, wanted: list[int]) -> dict[int, Any]:
        own = {one: kind.empty(rows.shape[1], np.unique(labels[(fold == one) & labelled])) for one in wanted}
        for one, places, values in _by_fold(rows, fold, wanted) if wanted else ():
            own[one].add_rows(values, labels[places])
        return own

    kind = kind_for(rows.dtype)
    tall = [one for one in folds if kind is Factor and np.count_nonzero(fold == one) > rows.shape[1]]
    drafts = filled(Draft, tall)
    summaries = {one: proven for one in tall if (proven := drafts.pop(one).proven())}
    summaries |= filled(kind, [one for one in folds if one not in summaries])
    seconds = {"seconds": np.array((time.perf_counter() - started) / len(folds))}
    made: Arrays = {}
    for one in folds:
        made |= prefixed(f"{one}/", summaries.pop(one).arrays() | seconds)
    return made


def _by_fold(rows: Any, fold: np.ndarray, folds: list[int]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """(fold, places in the block, values) in full batches, cut the same whichever other folds are read."""
    left = {one: np.flatnonzero(fold == one) for one in folds}
    waiting = {one: np.empty((0, rows.shape[1]), rows.dtype) for one in folds}
    for places, piece in blocks.pieces(rows):
        for one in folds:
            values = piece if (own := fold[places] == one).all() else piece[own]
            values = np.concatenate([waiting[one], values]) if len(waiting[one]) else values
            while len(values) >= (size := min(shapes.BLOCK_ROWS, len(left[one]))) > 0:
                yield one, left[one][:size], values[:size]
                left[one], values = left[one][size:], values[size:]
            waiting[one] = values.copy()  # a view would hold the whole piece
