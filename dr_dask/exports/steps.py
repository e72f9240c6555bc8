"""What every format must do to a row, as plain arrays."""

from typing import NamedTuple

import numpy as np

from dr_dask.core.coding import QUANTIZED, ROUNDING_SAMPLE, in_float32, rounding_keeps
from dr_dask.core.space import Held, reducing
from dr_dask.pipeline.saved import SavedModel
from dr_dask.sources.arrays.conforming import fill_values

MARK = "dr_dask_model"
"""Near one end of every exported file, so that a later export may replace it."""


class Steps(NamedTuple):
    """In order: `fill`; `normalize`; (row - mean) @ components.T / scale; `cosine`; then the precision."""

    features: int
    fill: np.ndarray | None
    """What stands in for a missing value."""
    normalize: bool
    mean: np.ndarray | None
    components: np.ndarray | None
    """None where the leading features are kept as they are."""
    scale: np.ndarray
    cosine: bool
    precision: str
    centre: np.ndarray | None
    step: float | None

    @classmethod
    def of(cls, saved: SavedModel) -> "Steps":
        model, coding, dims, dataset = saved.model(), saved.coding(), saved.dims, saved.dataset
        divisor, is_quantized = coding.divisor(dims), coding.precision in QUANTIZED
        return cls(
            dataset.features,
            fill_values(dataset.recipe),
            dataset.recipe["normalize"],
            model.get("mean"),
            model.get("components"),
            np.full(dims, divisor) if coding.scale is None else coding.scale,
            coding.cosine,
            saved.setting["precision"],
            coding.centre(dims) / divisor if is_quantized else None,
            coding.step(dims) / divisor if coding.precision == "int8" else None,
        )

    @property
    def dims(self) -> int:
        return len(self.scale)


def takes_float32(saved: SavedModel) -> bool:
    """Whether unreduced rows keep their neighbours in float32. Timestamps do not, though centred ones may."""
    dataset, model, coding = saved.dataset, saved.model(), saved.coding()
    if dataset.dtype != "float64":
        return True
    reduce, sample = reducing(Held(model) if model else None, saved.dims), dataset.sample(ROUNDING_SAMPLE)
    if not np.isfinite(rounded := in_float32(sample)).all():
        return False
    exact, moved = (coding.coordinates(reduce(rows)) for rows in (sample, rounded))
    return rounding_keeps(exact, moved, dataset.rows)
