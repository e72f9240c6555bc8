"""Many rows and many features: passes over the data until each model's leading variances have converged.

The basis is stored after every pass, so a killed run loses at most the blocks in progress.
"""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dr_dask.core.reducers import iterative, rules, shapes, spectra
from dr_dask.core.reducers.base import Columns, Spectrum
from dr_dask.errors import DrDaskError
from dr_dask.progress import log
from dr_dask.stages.checkpoints import names_in
from dr_dask.stages.context import Context
from dr_dask.stages.fit.models import Order
from dr_dask.stages.fit.rows import Folded, HeldOut, Supply, model_name, task
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, name_for, save_arrays

Rows = tuple[int, int]


@dataclass(frozen=True)
class Training:
    """One model's rows, and what has been stored of them."""

    split: Folded
    held_out: HeldOut
    labelled: bool
    wanted: int
    folder: Location
    rules: frozenset[tuple[str, bool]]
    """Each rule for the dimension, and whether it is resolved on the correlations."""

    @property
    def leaves(self) -> list[Rows]:
        return shapes.iteration_leaves(self.split.dataset.rows, shapes.basis_size(self.wanted))

    @property
    def dtype(self) -> type:
        return np.float32 if shapes.is_8_bit(self.split.dataset.dtype) else np.float64

    @property
    def moments(self) -> Location:
        return self.folder / ("class-moments" if self.labelled else "moments")

    def iterations(self, standardized: bool) -> Location:
        return self.folder / ("correlation" if standardized else "covariance")

    def blocks(self, rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(values, labels) of the training rows in a range."""
        features = arrays.open_array(self.split.features)
        size = shapes.iteration_block(self.split.dataset.features)
        mask, labels = self.split.training(self.held_out, *rows), self.split.labels_of(*rows, self.labelled)
        for edge in range(rows[0] - rows[0] % size, rows[1], size):
            start, stop = max(edge, rows[0]), min(edge + size, rows[1])
            places = slice(start - rows[0], stop - rows[0])
            if mask[places].any():
                yield np.asarray(features[start:stop])[mask[places]], labels[places][mask[places]]

    def finish(self) -> Columns:
        return replace(self.columns(), class_sums=load_arrays(self.moments / "classes.npz")["class_sums"])

    def columns(self) -> Columns:
        """Without the class sums, which the passes do not need."""
        stored = load_arrays(self.moments / "done.npz")
        del stored["seconds"]
        return Columns(int(stored.pop("rows")), **stored)

    def spectrum(self, columns: Columns, standardized: bool) -> Spectrum:
        stored = load_arrays(self.iterations(standardized) / "done.npz")
        return Spectrum(stored["values"], (stored["axes"].astype(np.float64),), bool(stored["complete"]))


def supplies(
    ctx: Context, split: Folded, missing: dict[HeldOut, list[Order]], labelled: bool
) -> dict[HeldOut, Supply]:
    """Iterates until every spectrum that the orders need is stored. They all want the same subspace."""
    wanted = min(next(iter(missing.values()))[0].subspace, split.dataset.features)
    folder = ctx.scratch("subspace", name_for(split.key, wanted))
    orders = (order for orders in missing.values() for order in orders)
    asked = frozenset((rule, order.standardized_rules) for order in orders for rule in order.rules)
    trainings = {
        fold: Training(split, fold, labelled, wanted, folder / model_name(fold), asked) for fold in missing
    }
    needed = {fold: sorted(set().union(*(order.spectra for order in missing[fold]))) for fold in missing}
    ctx.compute("moments", [one for training in trainings.values() for one in _moment_tasks(training)])
    _iterate(ctx, [(trainings[fold], standardized) for fold in missing for standardized in needed[fold]])
    return {fold: Supply(partial(_load, trainings[fold], needed[fold]), []) for fold in missing}


def _load(training: Training, spectra: list[bool]) -> tuple[Training, float]:
    folders = [training.moments, *map(training.iterations, spectra)]
    return training, sum(float(load_arrays(folder / "done.npz")["seconds"]) for folder in folders)


def _receipt(target: Location, work: Callable[..., dict[str, Any]], *arguments: Any) -> None:
    """Stores what `work` returns, adding the time that it took to any `seconds` there."""
    if not target.exists():
        started = time.perf_counter()
        made = work(*arguments)
        save_arrays(target, **made | {"seconds": made.get("seconds", 0) + time.perf_counter() - started})


def _moment_tasks(training: Training) -> list[Any]:
    stored = names_in(training.moments)
    if "done.npz" in stored:
        return []
    parts = {rows: training.moments / f"rows-{rows[0]}.npz" for rows in training.leaves}
    unread = [rows for rows, part in parts.items() if part.name not in stored]
    leaves = [task("moments", _receipt, parts[rows], _moments, training, rows) for rows in unread]
    merge = (training.moments / "done.npz", _columns, training, list(parts.values()))
    return [*leaves, task("merge", _receipt, *merge, after=leaves)]


def _no_moments(training: Training) -> iterative.Moments:
    return iterative.Moments.empty(training.split.dataset.features, training.split.classes(training.labelled))


def _moments(training: Training, rows: Rows) -> dict[str, Any]:
    moments = _no_moments(training)
    for values, labels in training.blocks(rows):
        moments.merge(iterative.Moments.of(values, labels, training.labelled))
    return moments.arrays()


def _columns(training: Training, parts: list[Location]) -> dict[str, Any]:
    moments, seconds = _no_moments(training), 0.0
    for part in parts:
        stored = load_arrays(part)
        seconds += float(stored.pop("seconds"))
        moments.merge(iterative.Moments.from_arrays(**stored))
        del stored
    columns = vars(moments.sums.into_columns(moments.squares))
    save_arrays(training.moments / "classes.npz", class_sums=columns["class_sums"])
    return {**columns, "class_sums": np.zeros(0), "seconds": seconds}


@dataclass(frozen=True)
class Pass:
    """One multiplication of a model's scatter into a basis."""

    training: Training
    standardized: bool
    number: int

    @property
    def folder(self) -> Location:
        return self.training.iterations(self.standardized)

    @property
    def basis(self) -> Location:
        return self.folder / f"basis-{self.number}.npz"

    def part(self, rows: Rows) -> Location:
        return self.folder / f"product-{self.number}-{rows[0]}.npz"

    def centring(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The mean, the weights, and the noise that rounding leaves."""
        columns = self.training.columns()
        weights = columns.weights(self.standardized)
        return columns.mean, weights, spectra.rounding_noise(columns, weights)


def _iterate(ctx: Context, solves: list[tuple[Training, bool]]) -> None:
    """Runs only as many models at once as fill the workers, since each stores a basis for every leaf."""
    at_once = -(-4 * ctx.pool.resources.slots // len(solves[0][0].leaves))
    waiting = [one for solve in solves if (one := _next_pass(*solve))]
    while waiting:
        log.info("iterating: %d of %d spectra have not converged", len(waiting), len(solves))
        wave, rest = waiting[:at_once], waiting[at_once:]
        ctx.compute("iterate", [one for current in wave for one in _pass_tasks(current)])
        waiting = [one for done in wave if (one := _next_pass(done.training, done.standardized))] + rest


def _next_pass(training: Training, standardized: bool) -> Pass | None:
    """Also removes what earlier passes stored."""
    folder = training.iterations(standardized)
    names = names_in(folder)
    numbers = {name: int(match[1]) for name in names if (match := re.match(r"(?:basis|product)-(\d+)", name))}
    latest = max((number for name, number in numbers.items() if name.startswith("basis")), default=0)
    for name, number in numbers.items():
        if number < latest or "done.npz" in names:
            (folder / name).remove()
    if "done.npz" in names:
        return None
    if latest >= iterative.MOST_PASSES:
        raise DrDaskError(
            f"The leading {training.wanted} variances did not converge in {latest} passes. "
            "Ask for fewer --dims, or use a smaller --size."
        )
    return Pass(training, standardized, latest)


def _pass_tasks(current: Pass) -> list[Any]:
    stored = names_in(current.folder)
    begin = [] if current.basis.name in stored else [task("start", _receipt, current.basis, _start, current)]
    leaves = [
        task("iterate", _receipt, current.part(rows), _multiply, current, rows, after=begin)
        for rows in current.training.leaves
        if current.part(rows).name not in stored
    ]
    return [*leaves, task("step", _step, current, after=leaves)]


def _start(current: Pass) -> dict[str, Any]:
    _, weights, _ = current.centring()
    size = min(shapes.basis_size(current.training.wanted), len(weights))
    return {"basis": iterative.start(size, weights, current.training.dtype)}


def _multiply(current: Pass, rows: Rows) -> dict[str, Any]:
    mean, weights, _ = current.centring()
    basis = load_arrays(current.basis)["basis"]
    basis *= weights
    product, mean = iterative.Product.zero(basis), mean.astype(basis.dtype)
    for values, _ in current.training.blocks(rows):
        product.add_rows(np.subtract(values, mean, dtype=basis.dtype), basis)
    np.multiply(product.image, weights, out=product.image)
    return product._asdict()


def _try_rules(current: Pass, found: Spectrum) -> None:
    """A rule that needs more components fails at the first model, not after the last."""
    for rule, standardized in sorted(current.training.rules):
        if standardized == current.standardized:
            rules.resolve(rule, current.training.columns(), found, standardized)


def _step(current: Pass) -> None:
    started = time.perf_counter()
    stored = load_arrays(current.basis)
    product, seconds = iterative.Product.zero(stored["basis"]), float(stored["seconds"])
    for rows in current.training.leaves:
        part = load_arrays(current.part(rows))
        seconds += float(part.pop("seconds"))
        product.add(iterative.Product(**part))
        del part
    found = iterative.step(stored["basis"], product, current.training.wanted, current.centring()[2])
    seconds += time.perf_counter() - started
    if isinstance(found, Spectrum):
        _try_rules(current, found)
        pairs = {"values": found.values, "axes": found.axes(), "complete": found.complete}
        save_arrays(current.folder / "done.npz", seconds=seconds, **pairs)
    else:
        save_arrays(replace(current, number=current.number + 1).basis, seconds=seconds, basis=found)
