"""Models in a results group: written as plain arrays, and taken up again by a later command."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_dask.core.reducers import UNLEARNED, reducer
from dr_dask.fitted import Fitted, Sweep
from dr_dask.stages.coordinates import scale_of, unit
from dr_dask.stages.evaluate import used_dims
from dr_dask.stages.ranges import Ranges
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, name_for
from dr_dask.store.schema import METHOD_ARRAYS


@dataclass(frozen=True)
class Delivery:
    """The setting whose reduced rows are handed over, and its model of all rows."""

    method: str
    dims: int
    model: Location | None
    ranges: Location | None

    @classmethod
    def of(cls, fitted: Fitted, ranges: Ranges, position: int, dims: int | None = None) -> "Delivery":
        """`dims` is what the folds used. The model of all rows may have fewer, or a fixed number."""
        sweep, own = next((s, used) for s in fitted.final for at, used in s.used if at == position)
        if dims and dims != own and sweep.model and is_nested(fitted.method):
            own = min(dims, len(load_arrays(sweep.model)["components"]))
        return cls(fitted.method, own, sweep.model, ranges.get(sweep.model))

    @property
    def key(self) -> str:
        return name_for(
            self.method, self.dims, *(p and [p.parent.name, p.name] for p in (self.model, self.ranges))
        )

    @property
    def unit(self) -> float:
        return unit(self.method, self.dims, bool(self.ranges))


def write_method(group: Location, fitted: Fitted, ranges: Ranges, delivery: Delivery, features: int) -> None:
    used = used_dims(fitted)
    numbers = [
        dims if isinstance(dims, int) else count for dims, count in zip(fitted.dims, used, strict=True)
    ]
    for name, counts in (("dims", numbers), ("used_dims", used)):
        arrays.write_array(group / name, np.array(counts), METHOD_ARRAYS[name])
    for sweep in fitted.final:
        place = place_of(group, fitted.method, sweep.used[0][1])
        for name, values in _model_arrays(fitted.method, sweep, ranges, delivery, features).items():
            arrays.write_array(place / name, values, METHOD_ARRAYS[name])
        arrays.create_group(place)
    arrays.create_group(group, {"requested": [str(dims) for dims in fitted.dims]})


def place_of(group: Location, method: str, dims: int) -> Location:
    return group if is_nested(method) else group / str(dims)


def is_nested(method: str) -> bool:
    return method in UNLEARNED or reducer(method).nested


def _model_arrays(
    method: str, sweep: Sweep, ranges: Ranges, delivery: Delivery, features: int
) -> dict[str, np.ndarray]:
    stored = load_arrays(sweep.model) if sweep.model else {}
    model = {name: stored[name] for name in ("mean", "components", "explained_variance") if name in stored}
    width = len(model["components"]) if model else features
    scale = scale_of(ranges.get(sweep.model), None)
    exported = unit(method, delivery.dims if delivery.method == method else width, is_scaled=False)
    return model | {"scale": np.full(width, exported) if scale is None else scale}


def describe(fitted: Fitted, scaling: str) -> dict[str, Any]:
    """For run.json: how the model was fitted, and the dimensions that it can serve."""
    own = {position: used for sweep in fitted.final for position, used in sweep.used}
    used = used_dims(fitted) if is_nested(fitted.method) else [own[at] for at in range(len(fitted.dims))]
    model = fitted.final[0].model
    most = len(load_arrays(model)["components"]) if model and is_nested(fitted.method) else max(own.values())
    return {
        **fitted.notes,
        "key": name_for(fitted.key, scaling),
        "components": most,
        "dims": {str(dims): min(count, most) for dims, count in zip(fitted.dims, used, strict=True)},
    }
