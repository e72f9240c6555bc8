"""Min-max scaling: each coordinate's range over each fold's training rows, and over all rows."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from dr_dask.fitted import Fitted
from dr_dask.progress import log
from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.coordinates import reducing
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, name_for, save_arrays
from dr_dask.store.schema import Dataset

Ranges = dict[Location | None, Location]
"""For each model, a receipt whose `scale` is (folds + 1, component). Empty without scaling."""

SPAN_VALUES = 2**27
MOST_SPANS = 256


def ranges(
    ctx: Context, dataset: Dataset, fold: Location | None, fold_key: str, fitted: Iterable[Fitted]
) -> Ranges:
    if ctx.job.scaling == "none":
        return {}
    found: Ranges = {}
    for model in dict.fromkeys(sweep.model for one in fitted for sweep in (*one.sweeps, *one.final)):
        key = name_for(dataset.key, fold_key, model and [model.parent.name, model.name])
        found[model] = ctx.kept("ranges", key) / "scale.npz"
    missing = {model: receipt for model, receipt in found.items() if not receipt.exists()}
    log.info("ranges: %s", f"not stored for {len(missing)} of {len(found)} models" if missing else "reused")
    folds, parts, merges = ctx.job.folds if fold else 1, [], []
    for model, receipt in missing.items():
        scratch = ctx.scratch("ranges", receipt.parent.name)
        files = {scratch / f"{span[0]}.npz": span for span in spans(dataset.rows, span_rows(dataset))}
        parts += [
            Step(to, partial(_extremes, dataset, fold, folds, model, span, to)) for to, span in files.items()
        ]
        merges.append(Step(receipt, partial(_merge, list(files), receipt)))
    run_steps(ctx, "ranges", parts)
    run_steps(ctx, "ranges", merges)
    return found


def span_rows(dataset: Dataset) -> int:
    wanted = max(SPAN_VALUES // dataset.features, dataset.rows // MOST_SPANS)
    return -(-wanted // dataset.chunk_rows) * dataset.chunk_rows


def _extremes(
    dataset: Dataset,
    fold: Location | None,
    folds: int,
    model: Location | None,
    span: tuple[int, int],
    to: Location,
) -> None:
    reduce, low, high = reducing(model), np.empty(0), np.empty(0)
    member = arrays.read(fold, slice(*span)) if fold else np.zeros(span[1] - span[0], int)
    for first, rows in arrays.stream(dataset.location / "features", *span):
        coordinates, within = reduce(rows, None), member[first - span[0] :][: len(rows)]
        if not low.size:
            low, high = np.full((2, folds, coordinates.shape[1]), [[[np.inf]], [[-np.inf]]])
        for one in np.unique(within):
            own = coordinates[within == one]
            low[one], high[one] = (
                np.minimum(low[one], own.min(axis=0)),
                np.maximum(high[one], own.max(axis=0)),
            )
    save_arrays(to, low=low, high=high)


def _merge(parts: list[Location], to: Location) -> None:
    low, high = np.array(np.inf), np.array(-np.inf)
    for part in map(load_arrays, parts):
        low, high = np.minimum(low, part["low"]), np.maximum(high, part["high"])
    training = [np.arange(len(low)) != fold for fold in range(len(low) + 1)]
    scale = np.stack(
        [high[t].max(axis=0, initial=-np.inf) - low[t].min(axis=0, initial=np.inf) for t in training]
    )
    save_arrays(to, scale=np.where(scale > 0, scale, 1.0))
