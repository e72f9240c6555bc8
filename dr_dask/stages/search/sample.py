"""Gather the sampled queries into an array of their own, so that no tile reads all rows to find them."""

from functools import partial

import numpy as np

from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.search.tiles import Rows
from dr_dask.stages.split import Split
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset

ROWS_PER_TASK = 2**18
LEAST_CHUNK = 64


def queries(ctx: Context, dataset: Dataset, split: Split) -> Rows:
    features, count = dataset.location / "features", len(split.queried)
    if split.sample is None:
        return Rows(features, split.stored)
    folder = ctx.scratch("queries", split.sample.parent.name)
    step = min(dataset.chunk_rows, max(LEAST_CHUNK, count * ROWS_PER_TASK // dataset.rows))
    shape, chunks = (count, dataset.features), (step, dataset.features)
    arrays.create_array(folder / "features", shape, chunks, dataset.dtype, ("row", "feature"), compress=False)
    arrays.write_array(folder / "fold", split.fold[split.queried], ("row",))
    gather = partial(_gather, features, split.sample, folder / "features")
    steps = [Step(folder / f"done/{span[0]}", partial(gather, slice(*span))) for span in spans(count, step)]
    run_steps(ctx, "sample", steps)
    return Rows(folder / "features", folder / "fold")


def _gather(features: Location, sample: Location, to: Location, span: slice) -> None:
    rows: np.ndarray = arrays.read(sample, span)
    arrays.open_array(to, write=True)[span] = arrays.take(features, rows)
