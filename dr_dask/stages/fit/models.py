"""The task that fits every method to one set of training rows, and the record that it leaves of each."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dr_dask.core.reducers import reducer, rules, shapes
from dr_dask.core.reducers.base import Columns, Model, Spectrum
from dr_dask.errors import DamagedError
from dr_dask.options.job import Dim
from dr_dask.stages.fit.rows import HeldOut, Summarized, model_name
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json, save_arrays, save_json

PLOTTED = 2
"""Components kept even when fewer are used, for the report's view of the classes."""


@dataclass(frozen=True)
class Record:
    """Written after the models that it describes, so that it marks them as finished."""

    used: list[int]
    """Components for each requested dimension."""
    converged: list[bool]
    seconds: float


@dataclass(frozen=True)
class Order:
    """One method's models: what is asked for, and where they go. For `rp`, only its rules are resolved."""

    method: str
    dims: tuple[Dim, ...]
    options: dict[str, Any]
    folder: Location

    @property
    def rules(self) -> list[str]:
        return [dim for dim in self.dims if isinstance(dim, str)]

    @property
    def standardized(self) -> bool:
        return self.method != "rp" and reducer(self.method).standardized

    @property
    def standardized_rules(self) -> bool:
        return self.method != "rp" and reducer(self.method).standardized_rules

    @property
    def uses_labels(self) -> bool:
        return self.method != "rp" and reducer(self.method).uses_labels

    @property
    def subspace(self) -> int:
        return shapes.subspace(self.dims, self.uses_labels)

    @property
    def spectra(self) -> set[bool]:
        """Which it needs: of the covariance (False), of the correlations (True)."""
        return {self.standardized, self.standardized_rules} if self.rules else {self.standardized}

    def model(self, held_out: HeldOut, components: int) -> Location:
        suffix = "" if reducer(self.method).nested else f"-dims-{components}"
        return self.folder / f"{model_name(held_out)}{suffix}.npz"

    def receipt(self, held_out: HeldOut) -> Location:
        return self.folder / f"{model_name(held_out)}.json"

    def record(self, held_out: HeldOut) -> Record:
        stored = load_json(self.receipt(held_out))
        try:
            return Record(**stored)
        except TypeError as error:
            raise DamagedError(self.receipt(held_out).url) from error


class Clock(Counter[str]):
    """Seconds by method. Work that methods share is divided among them."""

    @contextmanager
    def charging(self, orders: Sequence[Order]) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.charge(orders, time.perf_counter() - started)

    def charge(self, orders: Sequence[Order], seconds: float) -> None:
        self.update({order.method: seconds / len(orders) for order in orders})


def fit_models(
    load: Callable[[], tuple[Summarized, float]], orders: list[Order], held_out: HeldOut, folds: Sequence[int]
) -> None:
    """`folds` have been fitted already, and this model must have as many components as any of them used."""
    orders = [order for order in orders if not order.receipt(held_out).exists()]
    if not orders:
        return
    clock = Clock()
    with clock.charging(orders):
        summary, earlier = load()
        columns = summary.finish()
    clock.charge(orders, earlier)
    counts: dict[str, dict[Dim, int]] = {order.method: {} for order in orders}
    # Covariance first: rules resolved on it also serve methods that fit on the correlations.
    for standardized in sorted(set().union(*(order.spectra for order in orders))):
        users = [order for order in orders if standardized in order.spectra]
        with clock.charging(users):
            spectrum = summary.spectrum(columns, standardized)
        for order in users:
            if order.standardized_rules == standardized:
                counts[order.method] = {
                    r: rules.resolve(r, columns, spectrum, standardized) for r in order.rules
                }
            if order.standardized == standardized:
                wanted = [counts[order.method].get(dim) or int(dim) for dim in order.dims]
                with clock.charging([order]):
                    used, converged = _fit(order, held_out, columns, spectrum, wanted, folds)
                save_json(order.receipt(held_out), asdict(Record(used, converged, clock[order.method])))
        del spectrum


def _fit(
    order: Order,
    held_out: HeldOut,
    columns: Columns,
    spectrum: Spectrum,
    wanted: list[int],
    folds: Sequence[int],
) -> tuple[list[int], list[bool]]:
    """Stores the models. Returns the components used for each of `wanted`, and what converged."""
    if order.method == "rp":
        return wanted, []
    if reducer(order.method).nested:
        most = max(PLOTTED, *wanted, *(max(order.record(fold).used) for fold in folds))
        sizes = [most] * len(wanted)
    else:
        sizes = [min(count, len(spectrum.values)) for count in wanted]
    found, converged = {}, []
    for size in dict.fromkeys(sizes):
        model = _model(order, columns, spectrum, size)
        found[size] = len(model.components)
        converged += [] if model.converged is None else [model.converged]
        save_arrays(
            order.model(held_out, found[size]), mean=columns.mean, components=model.components, **model.extras
        )
    return [min(count, found[size]) for count, size in zip(wanted, sizes, strict=True)], converged


def _model(order: Order, columns: Columns, spectrum: Spectrum, dimensions: int) -> Model:
    """Where rows or classes do not differ, one component of zeros says so, and every neighbour ties."""
    nothing = np.zeros((1, len(columns.mean)))
    if not len(spectrum.values):
        return Model(nothing, {"explained_variance": np.zeros(1), "total_variance": 0.0})
    model = reducer(order.method).fit(columns, spectrum, dimensions, **order.options)
    return model if len(model.components) else Model(nothing)
