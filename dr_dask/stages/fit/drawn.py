"""Random projections. They depend on no rows, so the driver draws them."""

import time

import numpy as np

from dr_dask.core.reducers import rp
from dr_dask.options.job import Job
from dr_dask.stages.checkpoints import names_in
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json, save_arrays, save_json


def draw(
    job: Job, folder: Location, dimensions: int, features: int, repeats: int
) -> tuple[list[Location], float]:
    """A stored matrix for each repeat, and the seconds that drawing them took."""
    stored = names_in(folder)
    for repeat in range(repeats):
        if f"repeat-{repeat}.json" not in stored:
            started = time.perf_counter()
            components = rp.matrix(dimensions, features, job.seed, repeat)
            save_arrays(folder / f"repeat-{repeat}.npz", mean=np.zeros(features), components=components)
            save_json(folder / f"repeat-{repeat}.json", time.perf_counter() - started)
    seconds = sum(load_json(folder / f"repeat-{repeat}.json") for repeat in range(repeats))
    return [folder / f"repeat-{repeat}.npz" for repeat in range(repeats)], seconds
