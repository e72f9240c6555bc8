"""The fit stage on a stored data group, with folds that the test chooses."""

import hashlib

import numpy as np

from dr_dask.cluster import Pool
from dr_dask.job import Job
from dr_dask.stages.context import Context
from dr_dask.stages.fit import fit
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays
from dr_dask.store.schema import Dataset


def stored(folder, features, label):
    key = hashlib.sha256(features.tobytes() + label.tobytes()).hexdigest()[:12]
    place = Location.of(folder / f"data-{key}")
    if not place.exists():
        chunks = (arrays.chunk_rows(features.shape[1], features.dtype), features.shape[1])
        array = arrays.create_array(
            place / "features", features.shape, chunks, features.dtype, ("row", "feature")
        )
        array[...] = features
        arrays.write_array(place / "label", label.astype(np.int32), ("row",))
    return Dataset(place, key, *features.shape, features.dtype.name, int(label.max()) + 1, {})


def fitted(client, folder, features, label=None, fold=None, **options):
    """What the stage returns. `client` may be None, for a local cluster that `options` describe."""
    label = np.arange(len(features)) % 3 if label is None else label
    if fold is not None:
        options.setdefault("folds", int(fold.max()) + 1)
        arrays.write_array(Location.of(folder / "fold"), fold.astype(np.int16), ("row",))
    job = Job(cluster=client and client.scheduler.address, **options)
    with Pool(job) as pool:
        ctx = Context(job, Location.of(folder / "out"), pool)
        place = None if fold is None else Location.of(folder / "fold")
        return fit(ctx, stored(folder, features, label), place, "folds", job.methods)


def model(sweep):
    return load_arrays(sweep.model)


def correlated(rows, features, seed=0, dtype=float):
    """Rows with a falling spectrum and unequal features."""
    random = np.random.default_rng(seed)
    side = min(rows, features)
    values = (
        random.normal(size=(rows, side))
        / np.arange(1, side + 1) ** 0.7
        @ random.normal(size=(side, features))
    )
    return (values * 20 + 128).clip(0, 255).astype(dtype) if dtype == np.uint8 else values.astype(dtype)
