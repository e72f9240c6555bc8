"""Models in a results group, written as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dr_dask.core.coding import QUANTIZED, ROUNDING_SAMPLE, in_float32, rounding_keeps
from dr_dask.core.reducers import reducer
from dr_dask.core.space import Space, reducing
from dr_dask.core.votes import Ballot
from dr_dask.progress import log
from dr_dask.stages import coding
from dr_dask.stages.context import Context
from dr_dask.stages.fit import Models
from dr_dask.stages.folded import Folded
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import METHOD_ARRAYS, MODEL_ARRAYS, Dataset, place_of


@dataclass(frozen=True)
class Delivered:
    """The setting whose reduced rows are handed over, with its model of all rows."""

    method: str
    space: Space
    key: str
    wide: bool = False
    """Whether the rows stay float64, since float32 would not keep their neighbours."""
    vote: int = 1
    ballot: Ballot = Ballot()

    @classmethod
    def of(
        cls,
        ctx: Context,
        dataset: Dataset,
        models: Models,
        position: int,
        precision: str,
        dims: int | None = None,
    ) -> "Delivered":
        """`dims` is what the folds used. The model of all rows may have fewer, or a fixed number."""
        space, own = next((s, used) for s in models.final for at, used in s.used if at == position)
        if dims and dims != own and reducer(models.method).nested:
            own = min(dims, _components(space, dims))
        spaces = [[replace(space, used=((0, own),))]]
        [[space]] = coding.at_precision(ctx, Folded(dataset), spaces, precision, models.key)
        return cls(models.method, space, name_for(models.key, own, precision))

    def keeping(self, dataset: Dataset) -> "Delivered":
        """Wide if these rows need it."""
        space, is_exact = self.space, self.space.model is None and dataset.dtype != "float64"
        if self.wide or space.coding.precision != "float32" or (is_exact and space.coding.is_plain):
            return self
        reduced = space.coding.stored(
            reducing(space.model, space.width)(dataset.sample(ROUNDING_SAMPLE)), True
        )
        if rounding_keeps(reduced, in_float32(reduced), dataset.rows):
            return self
        log.info("The reduced rows are delivered as float64, since float32 would change their neighbours")
        return replace(self, wide=True)

    @property
    def dims(self) -> int:
        return self.space.width

    def describe(self) -> dict[str, Any]:
        """For run.json, and the results group's attributes."""
        own = self.space.coding
        return {
            "method": self.method,
            "dims": self.dims,
            "precision": "float64" if self.wide else own.precision,
            "metric": "cosine" if own.cosine else "euclidean",
            "vote": self.vote,
            "weights": self.ballot.weights,
            "temperature": self.ballot.temperature,
        }


def write_method(group: Location, models: Models, delivered: Delivered, features: int) -> None:
    used = models.used_dims
    numbers = [
        dims if isinstance(dims, int) else count for dims, count in zip(models.dims, used, strict=True)
    ]
    for name, counts in (("dims", numbers), ("used_dims", used)):
        arrays.write_array(group / name, np.array(counts), METHOD_ARRAYS[name])
    for space in models.final:
        place = place_of(group, models.method, space.used[0][1])
        model = {
            name: one
            for name, one in (space.model.load() if space.model else {}).items()
            if name in MODEL_ARRAYS
        }
        width = len(model["components"]) if model else features
        unit = space.coding.unit(delivered.dims if delivered.method == models.method else width)
        model["scale"] = np.full(width, unit) if space.coding.scale is None else space.coding.scale
        for name, values in model.items():
            arrays.write_array(place / name, values, METHOD_ARRAYS[name])
        arrays.create_group(place)
    arrays.create_group(group, {"requested": [str(dims) for dims in models.dims]})


def write_quantizer(results: Location, delivered: Delivered) -> None:
    own, dims, group = delivered.space.coding, delivered.dims, results / "quantizer"
    if own.precision in QUANTIZED and own.ranges:
        fitted = {name: getattr(own.ranges, name)[:dims] for name in ("low", "high", "mean")}
        for name, values in (fitted | {"centre": own.centre(dims)}).items():
            arrays.write_array(group / name, values, ("coordinate",))
        arrays.create_group(group, {"step": own.step(dims)} if own.precision == "int8" else {})


def describe(models: Models, features: int) -> dict[str, Any]:
    """For run.json: how the model was fitted, and the dimensions that it can serve."""
    own = {position: used for space in models.final for position, used in space.used}
    used, most = [own[position] for position in range(len(models.dims))], max(own.values())
    if reducer(models.method).nested:
        used, most = models.used_dims, _components(models.final[0], features)
    return {
        **models.notes,
        "key": models.key,
        "components": most,
        "dims": {str(dims): min(count, most) for dims, count in zip(models.dims, used, strict=True)},
    }


def _components(space: Space, features: int) -> int:
    return len(space.model.load("components")[""]) if space.model else features
