"""Fit every method for every fold and for all rows, reusing whatever is stored."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median_low
from typing import Any

import numpy as np

from dr_dask.array import solve
from dr_dask.array.tasks import timed
from dr_dask.array.training import HeldOut, Training, model_name
from dr_dask.core.coding import Coding
from dr_dask.core.reducers import Dim, fitting, reducer, shapes
from dr_dask.core.reducers.fitting import Order, Outcome
from dr_dask.core.space import Arrays, Saved, Space
from dr_dask.options.study import FitOptions
from dr_dask.planning import needs
from dr_dask.progress import log
from dr_dask.stages.checkpoints import Checkpoints, unsaved
from dr_dask.stages.context import Context
from dr_dask.stages.folded import Folded
from dr_dask.store.location import Location
from dr_dask.store.receipts import Receipt, name_for, save_arrays

LAYOUT = 2
"""Of the stored models and summaries. Part of their keys, so that none of another layout is taken up."""
PLOTTED = 2
"""Components kept even when fewer are used, for the report's view of the classes."""


@dataclass(frozen=True)
class Models:
    """One method's stored models."""

    method: str
    key: str
    """Changes when any model could."""
    dims: tuple[Dim, ...]
    scored: tuple[tuple[Space, ...], ...]
    """For each repeat, the spaces that between them answer every fold at every position in `dims`."""
    final: tuple[Space, ...]
    """Of all rows and the first repeat: one, or one for each dimension where the method is not nested."""
    seconds: float
    """Task time spent fitting, a share of the summary included."""
    notes: dict[str, Any]
    """JSON for run.json: `solver`, and `converged` where the fit is iterative."""

    @property
    def used_dims(self) -> list[int]:
        """For each requested dimension, the median over folds."""
        pairs = [pair for space in self.scored[0] for pair in space.used]
        return [median_low(n for at, n in pairs if at == position) for position in range(len(self.dims))]


def fit(ctx: Context, options: FitOptions, rows: Folded) -> dict[str, Models]:
    rows = rows if options.fit == "per-fold" else Folded(rows.dataset)
    dims = options.dims_for(rows.dataset.features)
    orders = [
        Order(method, dims, {name: getattr(options, name) for name in reducer(method).options}, PLOTTED)
        for method in options.methods
    ]
    places = {
        order.method: Checkpoints(
            ctx, ctx.kept("model", name_for(rows.key, order.method, dims, order.options, LAYOUT))
        )
        for order in orders
        if order.reducer.reads_rows(dims)
    }
    for labelled in (False, True):  # They serve a method that is added later, even while no model needs them.
        ctx.kept("summary", name_for(rows.key, labelled, LAYOUT, None))
    missing = {method: _unfitted(rows, method, place) for method, place in places.items()}
    if unfinished := [order for order in orders if missing.get(order.method)]:
        needs.refuse_unfit(options, rows.dataset, ctx.pool.resources, [order.method for order in unfinished])
        for batch in _batches(rows, unfinished):
            wanted = {fold: [one for one in batch if fold in missing[one.method]] for fold in _held_out(rows)}
            wanted = {fold: own for fold, own in wanted.items() if own}
            for together in [wanted] if rows.means is None else [{fold: own} for fold, own in wanted.items()]:
                _fit_batch(ctx, rows, together, places)
    return {
        order.method: _learned(rows, order, places[order.method])
        if order.reducer.fit
        else _unlearned(ctx, options, rows, order, places.get(order.method))
        for order in orders
    }


def _held_out(rows: Folded) -> list[HeldOut]:
    return [*range(rows.folds), None] if rows.fold else [None]


def _solver(rows: Folded) -> shapes.Solver:
    return shapes.solver_for(rows.dataset.rows, rows.dataset.features)


def _unfitted(rows: Folded, method: str, place: Checkpoints) -> list[HeldOut]:
    stored = place.names()
    folds = [fold for fold in _held_out(rows) if model_name(fold) not in stored]
    reason = f"{len(folds)} of {len(_held_out(rows))} models are not stored for these rows, folds and options"
    log.info("fit %s: %s", method, reason if folds else "reused")
    return folds


def _batches(rows: Folded, orders: list[Order]) -> list[list[Order]]:
    """Methods share spectra, but not where that would make one method's models depend on the others."""
    if _solver(rows) != "iterative":
        return [orders]
    sizes = dict.fromkeys(order.subspace for order in orders)
    return [[order for order in orders if order.subspace == size] for size in sizes]


def _fit_batch(
    ctx: Context, rows: Folded, orders: dict[HeldOut, list[Order]], places: dict[str, Checkpoints]
) -> None:
    dataset, resources = rows.dataset, ctx.pool.resources
    labelled = any(order.reducer.uses_labels for own in orders.values() for order in own)
    labelled = shapes.sums_classes(dataset.classes, labelled) if _solver(rows) == "tall" else labelled
    labels = dataset.array("label") if labelled else None
    filled_for = None if rows.means is None else next(iter(orders))
    key = name_for(rows.key, labelled and _solver(rows) == "tall", LAYOUT, filled_for)
    training = Training(rows.features(filled_for), labels, dataset.classes, rows.fold, rows.folds)
    scratch, kept = Checkpoints(ctx, ctx.scratch("summary", key)), Checkpoints(ctx, ctx.kept("summary", key))
    at_once = needs.folds_per_task(dataset, rows.folds, labelled, resources)
    supplies = solve.supplies(training, orders, scratch, kept, resources.slots, at_once)
    folders = {method: place.folder for method, place in places.items()}

    def task(fold: HeldOut, earlier: Sequence[int] = (), after: Sequence[Any] = ()) -> Any:
        supply = supplies[fold]
        work = partial(_fit_models, supply.open, len(supply.inputs), orders[fold], folders, fold, earlier)
        return unsaved(ctx, "fit", work, *supply.inputs, *after)

    tasks = [task(fold) for fold in orders if fold is not None]
    if None in orders:
        # A rule may keep more components in some fold than on all rows, and the final model must serve those.
        waits = rows.fold and orders[None][0].rules
        tasks.append(task(None, range(rows.folds), tasks) if waits else task(None))
    ctx.compute("fit", tasks)


def _fit_models(
    open_rows: Callable[..., Any],
    count: int,
    orders: list[Order],
    folders: dict[str, Location],
    held_out: HeldOut,
    earlier: Sequence[int],
    *inputs: Any,
) -> None:
    """Work that the methods share is divided among them."""
    started = time.perf_counter()
    summary, seconds = open_rows(*inputs[:count])
    columns = summary.finish()
    shared, started = (seconds + time.perf_counter() - started) / len(orders), time.perf_counter()
    most = [[max(_record(folders[one.method], fold)["used"]) for fold in earlier] for one in orders]
    orders = [replace(one, least=max([one.least, *own])) for one, own in zip(orders, most, strict=True)]
    for outcome in fitting.fit(summary, columns, orders):
        _save(
            folders[outcome.order.method],
            held_out,
            columns.mean,
            outcome,
            shared + time.perf_counter() - started,
        )
        started = time.perf_counter()


def _save(folder: Location, held_out: HeldOut, mean: np.ndarray, outcome: Outcome, seconds: float) -> None:
    """The record comes after the models that it describes, and marks them as finished."""
    for model in outcome.models:
        file = _model(folder, outcome.order, held_out, len(model.components)).location
        save_arrays(file, mean=mean, components=model.components, **model.extras)
    converged = np.array([model.converged for model in outcome.models if model.converged is not None], bool)
    save_arrays(
        folder / f"{model_name(held_out)}.npz", used=outcome.used, converged=converged, seconds=seconds
    )


def _model(folder: Location, order: Order, held_out: HeldOut, components: int) -> Receipt:
    return Receipt(folder / f"{model_name(held_out)}-{'model' if order.reducer.nested else components}.npz")


def _record(folder: Location, held_out: HeldOut) -> dict[str, Any]:
    record = Receipt(folder / f"{model_name(held_out)}.npz").load()
    return {name: values.tolist() for name, values in record.items()}


def _learned(rows: Folded, order: Order, place: Checkpoints) -> Models:
    records, coding = (
        {fold: _record(place.folder, fold) for fold in _held_out(rows)},
        Coding(order.reducer.unit),
    )

    def spaces(fold: HeldOut) -> tuple[Space, ...]:
        by_model: dict[Saved, list[tuple[int, int]]] = {}
        for position, components in enumerate(records[fold]["used"]):
            by_model.setdefault(_model(place.folder, order, fold, components), []).append(
                (position, components)
            )
        return tuple(Space(tuple(used), model, fold, coding) for model, used in by_model.items())

    scored = tuple(space for fold in _held_out(rows)[:-1] or [None] for space in spaces(fold))
    seconds = sum(record["seconds"] for record in records.values())
    notes = _notes(rows, order, [flag for record in records.values() for flag in record["converged"]])
    return Models(order.method, place.folder.name, order.dims, (scored,), spaces(None), seconds, notes)


def _notes(rows: Folded, order: Order, converged: list[bool]) -> dict[str, Any]:
    notes: dict[str, Any] = {"solver": _solver(rows)}
    if converged or _solver(rows) == "iterative":
        notes["converged"] = all(converged)
    if not all(converged):
        log.warning(
            "%s: %d of %d fits did not converge", order.method, converged.count(False), len(converged)
        )
    if _solver(rows) == "iterative" and order.reducer.uses_labels:
        notes["subspace"] = order.subspace
        log.warning("%s: fitted within the %d leading components of fa", order.method, notes["subspace"])
    return notes


def _unlearned(
    ctx: Context, options: FitOptions, rows: Folded, order: Order, place: Checkpoints | None
) -> Models:
    """`place` holds the counts that rules chose. More dimensions than features would reduce nothing."""
    features, own = rows.dataset.features, order.reducer
    dims = order.dims if own.reduces else (features,)
    records = {fold: _record(place.folder, fold) for fold in _held_out(rows)} if place else {}
    counts = {fold: record["used"] for fold, record in records.items()} or {None: dims}
    used = {fold: tuple(enumerate(min(count, features) for count in some)) for fold, some in counts.items()}
    most = min(features, max(PLOTTED, *(count for pairs in used.values() for _, count in pairs)))
    key = name_for(order.method, options.seed, most, features) if own.draw else order.method
    models: list[Any] = [None]
    if own.draw:
        drawn = Checkpoints(ctx, ctx.kept("model", key))
        work = partial(timed, partial(_draw, own.draw, most, features, options.seed))
        models = drawn.settle("draw", [drawn(f"draw-{n}", partial(work, n)) for n in range(options.repeats)])
    seconds = sum(record["seconds"] for record in records.values())
    seconds += sum(float(model.load("seconds")[""]) for model in models if model)
    coding, folds = Coding(own.unit), list(used)[:-1] or [None]
    scored = tuple(tuple(Space(used[fold], model, fold, coding) for fold in folds) for model in models)
    key = name_for(key, rows.dataset.key if not own.draw else None, dims, len(models), list(used.items()))
    final = (Space(used[None], models[0], None, coding),)
    return Models(
        order.method, key, dims, scored, final, seconds, {"solver": own.solver} if own.solver else {}
    )


def _draw(draw: Callable[..., np.ndarray], dimensions: int, features: int, seed: int, repeat: int) -> Arrays:
    return {"mean": np.zeros(features), "components": draw(dimensions, features, seed, repeat)}
