"""Many rows and many features: passes over the data until each model's leading variances have converged."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dr_dask.array import blocks
from dr_dask.array.tasks import Tasks, prefixed, timed
from dr_dask.array.training import HeldOut, Supply, Training, model_name, numbered, training_mask
from dr_dask.core.reducers import iterative, rules, shapes, spectra
from dr_dask.core.reducers.base import Columns, Spectrum
from dr_dask.core.reducers.fitting import Order
from dr_dask.core.space import Arrays, Saved
from dr_dask.errors import DrDaskError
from dr_dask.progress import log


def supplies(
    training: Training, orders: Mapping[HeldOut, Sequence[Order]], sizes: list[int], tasks: Tasks, slots: int
) -> dict[HeldOut, Supply]:
    """Iterates now, until every spectrum that the orders need is found. They all want the same subspace."""
    leaves, features = training.blocks(sizes), training.rows.shape[1]
    dtype = np.float32 if shapes.is_8_bit(training.rows.dtype) else np.float64
    graphs = [_moments(training, leaves, fold, tasks.within(model_name(fold))) for fold in orders]
    moments = dict(zip(orders, tasks.settle("moments", graphs), strict=True))
    solves: dict[HeldOut, dict[bool, _Solve]] = {fold: {} for fold in orders}
    for fold, own in orders.items():
        for standardized in sorted(set().union(*(order.spectra for order in own))):
            asked = {r for one in own for r in one.rules if one.reducer.standardized_rules == standardized}
            scatter = _Scatter(fold, standardized, min(own[0].subspace, features), dtype, sorted(asked))
            place = tasks.within(f"{model_name(fold)}-{'correlation' if standardized else 'covariance'}")
            solves[fold][standardized] = _Solve.resumed(scatter, moments[fold], place)
    _iterate([solve for own in solves.values() for solve in own.values()], leaves, tasks, slots)
    return {
        fold: Supply(partial(_open, list(own)), [moments[fold], *(solve.basis for solve in own.values())])
        for fold, own in solves.items()
    }


class _Iterated(NamedTuple):
    moments: Saved
    found: dict[bool, Saved]

    def finish(self) -> Columns:
        return _columns(self.moments, self.moments.load("classes/")["sums"])

    def spectrum(self, columns: Columns, standardized: bool, count: int | None) -> Spectrum:
        arrays = self.found[standardized].load()
        return Spectrum(arrays["values"], (arrays["axes"].astype(np.float64),), bool(arrays["complete"]))


def _open(kinds: list[bool], moments: Saved, *found: Saved) -> tuple[_Iterated, float]:
    return _Iterated(moments, dict(zip(kinds, found, strict=True))), sum(map(_seconds, (moments, *found)))


def _seconds(saved: Saved) -> float:
    return float(saved.load("seconds")[""])


def _training_pieces(rows: Any, mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(places in the block, values) of the rows in the mask."""
    for places, piece in blocks.pieces(rows, shapes.iteration_block(rows.shape[1])):
        if mask[places].any():
            piece = piece[mask[places]]  # so that the whole piece is not held meanwhile
            yield places.start + np.flatnonzero(mask[places]), piece


def _moments(training: Training, leaves: list[tuple[Any, ...]], held_out: HeldOut, tasks: Tasks) -> Any:
    empty = partial(iterative.Moments.empty, training.rows.shape[1], np.arange(training.class_numbers))
    name, work = f"{training.class_numbers}", partial(timed, partial(_leaf_moments, empty, held_out))
    parts = [tasks(f"moments-{name}-{number}", work, *leaf) for number, leaf in enumerate(leaves)]
    parts = tasks.tree(f"merge-{name}", partial(timed, partial(_merged_moments, empty)), parts)
    return tasks(f"merge-{name}", partial(timed, partial(_finished_moments, empty)), *parts)


def _leaf_moments(empty: Any, held_out: HeldOut, rows: Any, fold: Any, labels: Any) -> Arrays:
    moments, numbers = empty(), numbered(labels, len(rows))
    for places, values in _training_pieces(rows, training_mask(fold, len(rows), held_out)):
        moments.merge(iterative.Moments.of(values, numbers[places], labels is not None))
    return moments.arrays()


def _merged_moments(empty: Any, *parts: Saved) -> Arrays:
    moments = empty()
    for part in parts:
        arrays = part.load()
        del arrays["seconds"]
        moments.merge(iterative.Moments.from_arrays(**arrays))
        del arrays
    return moments.arrays() | {"seconds": sum(map(_seconds, parts))}


def _finished_moments(empty: Any, *parts: Saved) -> Arrays:
    """The class sums lie apart, since the passes do not need them."""
    merged = _merged_moments(empty, *parts)
    seconds, moments = merged.pop("seconds"), iterative.Moments.from_arrays(**merged)
    columns = dict(vars(moments.sums.into_columns(moments.squares)))
    return {"classes/sums": columns.pop("class_sums"), "seconds": seconds} | prefixed("columns/", columns)


def _columns(moments: Saved, class_sums: Any = None) -> Columns:
    arrays = moments.load("columns/")
    return Columns(int(arrays.pop("rows")), class_sums=class_sums, **arrays)


class _Scatter(NamedTuple):
    """One model's covariance or correlations, and the tasks that multiply it into a basis."""

    held_out: HeldOut
    standardized: bool
    wanted: int
    dtype: type[np.floating]
    rules: list[str]

    def start(self, moments: Saved) -> Arrays:
        weights = _columns(moments).weights(self.standardized)
        size = min(shapes.basis_size(self.wanted), len(weights))
        return {"basis": iterative.start(size, weights, self.dtype)}

    def multiply(self, moments: Saved, current: Saved, rows: Any, fold: Any) -> Arrays:
        columns = _columns(moments)
        weights, mean = columns.weights(self.standardized), columns.mean.astype(self.dtype)
        basis = np.multiply(current.load()["basis"], weights, dtype=self.dtype)
        product = iterative.Product.zero(basis)
        for _, values in _training_pieces(rows, training_mask(fold, len(rows), self.held_out)):
            product.add_rows(np.subtract(values, mean, dtype=self.dtype), basis)
        np.multiply(product.image, weights, out=product.image)
        return product._asdict()

    def step(self, moments: Saved, current: Saved, *products: Saved) -> Arrays:
        """The next `basis`, or once they have converged, the leading pairs."""
        total, columns = _added(*products), _columns(moments)
        seconds = {"seconds": total.pop("seconds") + _seconds(current)}
        noise = spectra.rounding_noise(columns, columns.weights(self.standardized))
        found = iterative.step(current.load()["basis"].copy(), iterative.Product(**total), self.wanted, noise)
        if not isinstance(found, Spectrum):
            return {"basis": found} | seconds
        # A rule that needs more components fails at the first model, not after the last.
        for rule in self.rules:
            rules.resolve(rule, columns, found, self.standardized)
        return {"values": found.values, "axes": found.axes(), "complete": np.array(found.complete)} | seconds


def _added(first: Saved, *others: Saved) -> Arrays:
    total = {name: np.array(values) for name, values in first.load().items()}
    for other in others:
        for name, values in other.load().items():
            total[name] += values
    return total


@dataclass
class _Solve:
    scatter: _Scatter
    moments: Any
    tasks: Tasks
    passes: int
    basis: Any

    @classmethod
    def resumed(cls, scatter: _Scatter, moments: Any, tasks: Tasks) -> "_Solve":
        stored = (re.fullmatch(r"step-(\d+)", name) for name in tasks.names())
        passes = max((int(match[1]) for match in stored if match), default=0)
        basis = tasks(f"step-{passes}" if passes else "start", partial(timed, scatter.start), moments)
        return cls(scatter, moments, tasks, passes, basis)

    @property
    def has_converged(self) -> bool:
        return bool(self.passes and self.tasks.fetch(self.basis, "complete"))

    def next_basis(self, leaves: list[tuple[Any, ...]]) -> Any:
        if self.passes >= iterative.MOST_PASSES:
            raise DrDaskError(
                f"The leading {self.scatter.wanted} variances did not converge in {self.passes} passes. "
                "Ask for fewer --dims, or use a smaller --size."
            )
        multiply, known = partial(timed, self.scatter.multiply), (self.moments, self.basis)
        products = [
            self.tasks(f"iterate-{self.passes}-{number}", multiply, *known, rows, fold)
            for number, (rows, fold, _) in enumerate(leaves)
        ]
        products = self.tasks.tree(f"add-{self.passes}", _added, products)
        return self.tasks(f"step-{self.passes + 1}", partial(timed, self.scatter.step), *known, *products)

    def advance(self, basis: Any) -> None:
        self.passes, self.basis = self.passes + 1, basis
        for name in self.tasks.names() - {f"step-{self.passes}"}:
            self.tasks.discard(name)


def _iterate(solves: list[_Solve], leaves: list[tuple[Any, ...]], tasks: Tasks, slots: int) -> None:
    """Runs only as many models at once as fill the workers, since each keeps a basis for every block."""
    at_once = 1 + (4 * slots - 1) // len(leaves)
    waiting = [solve for solve in solves if not solve.has_converged]
    while waiting:
        log.info("iterating: %d of %d spectra have not converged", len(waiting), len(solves))
        wave, rest = waiting[:at_once], waiting[at_once:]
        bases = tasks.settle("iterate", [solve.next_basis(leaves) for solve in wave])
        for solve, basis in zip(wave, bases, strict=True):
            solve.advance(basis)
        waiting = [solve for solve in wave if not solve.has_converged] + rest
