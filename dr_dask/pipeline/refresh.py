"""Whether `reduce --model` may take the unchanged rows' vectors from the published run."""

from typing import Any

from dr_dask.core.coding import QUANTIZED, Coding
from dr_dask.pipeline import tracking
from dr_dask.pipeline.saved import SavedModel
from dr_dask.stages.changes.reuse import Earlier
from dr_dask.stages.context import Context
from dr_dask.stages.results.models import Delivered
from dr_dask.store.record import Record
from dr_dask.store.schema import Dataset


def earlier(
    ctx: Context, previous: Record, saved: SavedModel, delivered: Delivered, dataset: Dataset
) -> Earlier | None:
    """The published embedding, if this very model made it."""
    if not (ctx.out / f"{previous['results']}/zarr.json").exists():
        return None
    before, now = SavedModel.of(ctx.out, previous), delivered.describe()
    is_same = (
        before.model_key == saved.model_key
        and before.setting["scaling"] == saved.setting["scaling"]
        and all(before.setting[name] == now[name] for name in ("method", "dims", "precision", "metric"))
        and previous["recipe"].get("means") == dataset.recipe.get("means")
        and _quantizer(before.coding(), before.dims) == _quantizer(delivered.space.coding, delivered.dims)
    )
    matched = tracking.matching(ctx, previous, dataset) if is_same else None
    return Earlier(matched, before.results / "embedding") if matched and not matched.versions.remade else None


def _quantizer(own: Coding, dims: int) -> list[Any]:
    """It is fitted to the rows of the model's folder, so it can change while the model stays."""
    return [own.centre(dims).tolist(), own.step(dims)] if own.precision in QUANTIZED else []
