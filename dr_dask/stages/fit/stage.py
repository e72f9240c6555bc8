"""Fit every method for every fold and for all rows, reusing whatever is stored."""

from collections.abc import Sequence
from typing import Any

from dr_dask.core.reducers import reducer, shapes
from dr_dask.fitted import Fitted, Sweep
from dr_dask.planning import needs
from dr_dask.progress import log
from dr_dask.stages.checkpoints import names_in
from dr_dask.stages.context import Context
from dr_dask.stages.fit import drawn, iterative, tall, wide
from dr_dask.stages.fit.models import PLOTTED, Order, Record, fit_models
from dr_dask.stages.fit.rows import Folded, HeldOut, Supply, task
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


def fit(
    ctx: Context, dataset: Dataset, fold: Location | None, fold_key: str, methods: Sequence[str]
) -> dict[str, Fitted]:
    """`fold` stores each row's fold. Without it, only the models of all rows are fitted."""
    if fold and ctx.job.fit == "per-fold":
        split = Folded(dataset, fold, ctx.job.folds, name_for(dataset.key, fold_key, ctx.job.folds))
    else:
        split = Folded(dataset, None, 1, name_for(dataset.key))
    orders = {method: order for method in methods if (order := _order(ctx, split, method))}
    missing = {method: _unfitted(split, order) for method, order in orders.items()}
    if _solver(split) == "tall":
        tall.retain(ctx, split)
    if unfinished := [method for method in orders if missing[method]]:
        needs.refuse_unfit(ctx.job, dataset, ctx.pool.resources, unfinished)
        for batch in _batches(split, [orders[method] for method in unfinished]):
            _fit_batch(ctx, split, batch, missing)

    def fitted(method: str) -> Fitted:
        if method == "none":
            return _unreduced(dataset, bool(fold))
        if method == "rp":
            return _random(ctx, split, orders.get(method), bool(fold))
        return _learned(split, orders[method], bool(fold))

    return {method: fitted(method) for method in methods}


def _solver(split: Folded) -> shapes.Solver:
    return shapes.solver_for(split.dataset.rows, split.dataset.features)


def _order(ctx: Context, split: Folded, method: str) -> Order | None:
    """What the method needs from the rows, if anything."""
    dims = ctx.job.dims_for(split.dataset.features)
    if method == "none" or (method == "rp" and all(isinstance(dim, int) for dim in dims)):
        return None
    options = {} if method == "rp" else {name: getattr(ctx.job, name) for name in reducer(method).options}
    return Order(method, dims, options, ctx.kept("model", name_for(split.key, method, dims, options)))


def _batches(split: Folded, orders: list[Order]) -> list[list[Order]]:
    """Methods share spectra, but not where that would make one method's models depend on the others."""
    if _solver(split) != "iterative":
        return [orders]
    sizes = dict.fromkeys(order.subspace for order in orders)
    return [[order for order in orders if order.subspace == size] for size in sizes]


def _unfitted(split: Folded, order: Order) -> list[HeldOut]:
    stored = names_in(order.folder)
    folds = [fold for fold in split.held_out if order.receipt(fold).name not in stored]
    reason = f"{len(folds)} of {len(split.held_out)} models are not stored for these rows, folds and options"
    log.info("fit %s: %s", order.method, reason if folds else "reused")
    return folds


def _fit_batch(ctx: Context, split: Folded, orders: list[Order], unfitted: dict[str, list[HeldOut]]) -> None:
    missing: dict[HeldOut, list[Order]] = {}
    for order in orders:
        for fold in unfitted[order.method]:
            missing.setdefault(fold, []).append(order)
    supplies, tasks = _supplies(ctx, split, missing)
    ctx.compute("fit", tasks + _model_tasks(split, missing, supplies))


def _supplies(
    ctx: Context, split: Folded, missing: dict[HeldOut, list[Order]]
) -> tuple[dict[HeldOut, Supply], list[Any]]:
    labelled = any(order.uses_labels for orders in missing.values() for order in orders)
    if _solver(split) == "tall":
        return tall.supplies(ctx, split, list(missing), labelled)
    if _solver(split) == "wide":
        return wide.supplies(split, list(missing), labelled), []
    return iterative.supplies(ctx, split, missing, labelled), []


def _model_tasks(
    split: Folded, missing: dict[HeldOut, list[Order]], supplies: dict[HeldOut, Supply]
) -> list[Any]:
    def models(fold: HeldOut, folds: list[int], after: list[Any]) -> Any:
        load, summaries = supplies[fold]
        return task("fit", fit_models, load, missing[fold], fold, folds, after=summaries + after)

    tasks = [models(fold, [], []) for fold in missing if fold is not None]
    if None not in missing:
        return tasks
    # A rule may keep more components in some fold than on all rows, and the final model must serve those too.
    waits = bool(split.fold and missing[None][0].rules)
    return [*tasks, models(None, list(range(split.folds)), tasks) if waits else models(None, [], [])]


def _unreduced(dataset: Dataset, validated: bool) -> Fitted:
    sweeps = (Sweep(None, None, 0, ((0, dataset.features),)),)
    key = name_for(dataset.key, "none")
    return Fitted("none", key, (dataset.features,), sweeps if validated else (), sweeps, 0.0, {})


def _learned(split: Folded, order: Order, validated: bool) -> Fitted:
    records = {fold: order.record(fold) for fold in split.held_out}
    sweeps = [sweep for fold in _scored(split, validated) for sweep in _sweeps(order, fold, records[fold])]
    final = _sweeps(order, None, records[None])
    seconds = sum(record.seconds for record in records.values())
    notes = _notes(split, order, [flag for record in records.values() for flag in record.converged])
    return Fitted(order.method, order.folder.name, order.dims, tuple(sweeps), final, seconds, notes)


def _scored(split: Folded, validated: bool) -> list[HeldOut]:
    """The models that cross-validation scores."""
    return (split.held_out[:-1] or [None]) if validated else []


def _sweeps(order: Order, fold: HeldOut, record: Record) -> tuple[Sweep, ...]:
    by_model: dict[Location, list[tuple[int, int]]] = {}
    for position, components in enumerate(record.used):
        by_model.setdefault(order.model(fold, components), []).append((position, components))
    return tuple(Sweep(model, fold, 0, tuple(used)) for model, used in by_model.items())


def _notes(split: Folded, order: Order, converged: list[bool]) -> dict[str, Any]:
    notes: dict[str, Any] = {"solver": _solver(split)}
    if converged or _solver(split) == "iterative":
        notes["converged"] = all(converged)
    if not all(converged):
        log.warning(
            "%s: %d of %d fits did not converge", order.method, converged.count(False), len(converged)
        )
    if _solver(split) == "iterative" and order.uses_labels:
        notes["subspace"] = order.subspace
        log.warning("%s: fitted within the %d leading components of fa", order.method, notes["subspace"])
    return notes


def _random(ctx: Context, split: Folded, order: Order | None, validated: bool) -> Fitted:
    """`order` holds the counts that rules chose. More dimensions than features would reduce nothing."""
    features = split.dataset.features
    dims = ctx.job.dims_for(features)
    numbers = {None: Record([int(dim) for dim in dims if isinstance(dim, int)], [], 0.0)}
    records = {fold: order.record(fold) for fold in split.held_out} if order else numbers
    used = {fold: [min(count, features) for count in record.used] for fold, record in records.items()}
    most = min(features, max(PLOTTED, *map(max, used.values())))
    folder = ctx.kept("model", name_for("rp", ctx.job.seed, most, features))
    models, seconds = drawn.draw(ctx.job, folder, most, features, ctx.job.repeats if validated else 1)
    scored = _scored(split, validated) if order else [None] * validated
    sweeps = tuple(
        Sweep(model, fold, repeat, tuple(enumerate(used[fold])))
        for repeat, model in enumerate(models)
        for fold in scored
    )
    final = (Sweep(models[0], None, 0, tuple(enumerate(used[None]))),)
    key = name_for(folder.name, dims, len(models), list(used.items()))
    seconds += sum(record.seconds for record in records.values())
    return Fitted("rp", key, dims, sweeps, final, seconds, {"solver": "achlioptas"})
