"""Fitting several methods to one set of training rows, so that they share its spectra."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from dr_dask.core.reducers import Dim, reducer, rules, shapes
from dr_dask.core.reducers.base import Columns, Model, Reducer, Spectrum


class Summarized(Protocol):
    """One model's training rows, as a solver holds them."""

    def finish(self) -> Columns: ...

    def spectrum(self, columns: Columns, standardized: bool, count: int | None) -> Spectrum:
        """`count` leading pairs would be enough."""
        ...


@dataclass(frozen=True)
class Order:
    """What is asked of one method."""

    method: str
    dims: tuple[Dim, ...]
    options: dict[str, Any] = field(default_factory=dict)
    least: int = 1
    """Components that a nested model keeps even where `dims` use fewer."""

    @property
    def reducer(self) -> Reducer:
        return reducer(self.method)

    @property
    def rules(self) -> list[str]:
        return [dim for dim in self.dims if isinstance(dim, str)]

    @property
    def subspace(self) -> int:
        return shapes.subspace(self.dims, self.reducer.uses_labels)

    @property
    def spectra(self) -> set[bool]:
        """Which it needs: of the covariance (False), of the correlations (True)."""
        return {self.reducer.standardized} | ({self.reducer.standardized_rules} if self.rules else set())


class Outcome(NamedTuple):
    order: Order
    models: list[Model]
    """One if the method is nested, else one for each distinct size; none if it learns nothing."""
    used: list[int]
    """Components for each requested dimension."""


def fit(training: Summarized, columns: Columns, orders: Sequence[Order]) -> Iterator[Outcome]:
    """The covariance comes first, since rules resolved on it also serve methods of the correlations."""
    counts: dict[tuple[str, Dim], int] = {}
    for standardized in sorted(set().union(*(order.spectra for order in orders))):
        spectrum = training.spectrum(columns, standardized, None if standardized else _enough(orders))
        for order in orders:
            for rule in order.rules if order.reducer.standardized_rules == standardized else ():
                counts[order.method, rule] = rules.resolve(rule, columns, spectrum, standardized)
            if order.reducer.standardized == standardized:
                wanted = [counts.get((order.method, dim)) or int(dim) for dim in order.dims]
                yield _outcome(order, columns, spectrum, wanted)
        del spectrum


def _enough(orders: Sequence[Order]) -> int | None:
    """Of the covariance's pairs. The correlations stay whole, or LDA would change the bits of fa."""
    own = [order for order in orders if False in order.spectra]
    if any(order.rules or order.reducer.uses_labels or order.reducer.needs_whole_spectrum for order in own):
        return None
    return max(max(order.least, order.subspace) for order in own)


def _outcome(order: Order, columns: Columns, spectrum: Spectrum, wanted: list[int]) -> Outcome:
    if not order.reducer.fit:
        return Outcome(order, [], wanted)
    if order.reducer.nested:
        sizes = [max(order.least, *wanted)] * len(wanted)
    else:
        sizes = [min(count, len(spectrum.values)) for count in wanted]
    models = {size: _model(order, columns, spectrum, size) for size in dict.fromkeys(sizes)}
    used = [min(count, len(models[size].components)) for count, size in zip(wanted, sizes, strict=True)]
    return Outcome(order, list(models.values()), used)


def _model(order: Order, columns: Columns, spectrum: Spectrum, dimensions: int) -> Model:
    """Where rows or classes do not differ, one component of zeros says so, and every neighbour ties."""
    assert order.reducer.fit
    nothing = np.zeros((1, len(columns.mean)))
    if not len(spectrum.values):
        return Model(nothing, {"explained_variance": np.zeros(1), "total_variance": 0.0})
    model = order.reducer.fit(columns, spectrum, dimensions, **order.options)
    return model if len(model.components) else Model(nothing)
