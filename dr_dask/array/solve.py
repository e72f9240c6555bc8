"""From rows to each model's summary, by the solver that suits their shape."""

import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed

from dr_dask.array import blocks, iterate, summarize
from dr_dask.array.checks import ArrayError, is_lazy
from dr_dask.array.tasks import Tasks
from dr_dask.array.training import HeldOut, Supply, Training, numbered, training_mask
from dr_dask.core.reducers import fitting, shapes
from dr_dask.core.reducers.base import Columns
from dr_dask.core.reducers.fitting import Order, Outcome
from dr_dask.core.reducers.wide import WideRows


def supplies(
    training: Training,
    orders: Mapping[HeldOut, Sequence[Order]],
    tasks: Tasks,
    kept: Tasks,
    slots: int = 1,
    at_once: int = 1,
) -> dict[HeldOut, Supply]:
    """`kept` makes the folds' summaries, which serve any later method. Only the iterative solver computes."""
    rows, features = training.rows.shape
    solver = shapes.solver_for(rows, features)
    if solver == "wide":
        [whole] = training.blocks([rows])
        return {fold: Supply(partial(_wide, fold, training.class_numbers), list(whole)) for fold in orders}
    if solver == "tall":
        sizes = _sizes(training, shapes.summary_leaves(rows, features, training.folds), features)
        summaries = summarize.summarize(training, sizes, at_once, tasks, kept)
        return summarize.supplies(training, summaries, list(orders), tasks)
    basis = shapes.basis_size(min(next(iter(orders.values()))[0].subspace, features))
    sizes = _sizes(training, shapes.iteration_leaves(rows, basis), basis)
    return iterate.supplies(training, orders, sizes, tasks.within(f"subspace-{basis}"), slots)


def fit(training: Training, order: Order) -> tuple[Columns, Outcome]:
    """One method on all rows. Rows in memory are fitted in this thread, whatever cluster there is."""
    if order.reducer.needs_whole_spectrum and shapes.solver_for(*training.rows.shape) == "iterative":
        raise ArrayError(
            f"{order.reducer.title} takes up to {shapes.MOST_TALL_FEATURES:,} features from this many rows, "
            f"not {training.rows.shape[1]:,}. Reduce them with PCA first."
        )
    tasks = Tasks(None if is_lazy(training.rows) else "sync")
    supply = supplies(training, {None: [order]}, tasks, tasks)[None]
    task = delayed(partial(_fit, supply.open, order), name=f"fit-{uuid.uuid4().hex}")
    return task(*supply.inputs).compute(scheduler=tasks.scheduler)


def _fit(open_rows: Any, order: Order, *inputs: Any) -> tuple[Columns, Outcome]:
    summary, _ = open_rows(*inputs)
    columns = summary.finish()
    return columns, next(fitting.fit(summary, columns, [order]))


def _sizes(training: Training, leaves: int, least_rows: int) -> list[int]:
    """Windows are streamed, so they can be as long as the solver likes. A Dask array's blocks are held."""
    if is_lazy(training.rows):
        # Each block costs a triangle to factor and merge, and cutting one of whole rows frees no memory.
        uncut = shapes.LEAST_LEAF_ROWS if training.rows.numblocks[1] == 1 else 1
        return list(blocks.by_rows(training.rows, least_rows, uncut_rows=uncut).chunks[0])
    return blocks.even_sizes(training.rows.shape[0], leaves)


def _wide(held_out: HeldOut, classes: int, rows: Any, fold: Any, labels: Any) -> tuple[WideRows, float]:
    mask = training_mask(fold, len(rows), held_out)
    values = np.concatenate([piece[mask[places]] for places, piece in blocks.pieces(rows)])
    return WideRows(values, numbered(labels, len(rows))[mask], np.arange(classes)), 0.0
