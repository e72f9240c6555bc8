"""The fit stage on a stored data group, with folds that the test chooses."""

import hashlib
import tracemalloc
from dataclasses import dataclass, field
from types import SimpleNamespace

import dask
import numpy as np
from dask.callbacks import Callback
from dask.utils import key_split
from threadpoolctl import threadpool_limits

from dr_dask.cluster import Pool
from dr_dask.options.job import Job
from dr_dask.planning.resources import Resources
from dr_dask.stages.context import Context
from dr_dask.stages.fit import fit
from dr_dask.stages.folded import Folded
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset


class Stopped(Exception):
    """Stands for a kill between two tasks."""


@dataclass
class Watched(Context):
    """Runs graphs in this thread, and notes each task's kind and the most memory that one held."""

    options: Job = None
    ran: list[str] = field(default_factory=list)
    peak: int = 0
    stop_after: int | None = None

    def guarded(self, function):
        return function

    def compute(self, stage, work):
        with Callback(pretask=self._begin, posttask=self._end):
            return dask.compute(*work, scheduler="sync")

    def _begin(self, key, *_):
        if len(self.ran) == self.stop_after:
            raise Stopped
        tracemalloc.reset_peak()
        self.held = tracemalloc.get_traced_memory()[0]

    def _end(self, key, *_):
        self.ran.append(key_split(key))
        self.peak = max(self.peak, tracemalloc.get_traced_memory()[1] - self.held)


def watched(folder, memory_limit=2_000_000_000, workers=2, stop_after=None, **options):
    pool = SimpleNamespace(resources=Resources(workers, 1, memory_limit))
    return Watched(Location.of(folder / "out"), pool, options=Job(**options), stop_after=stop_after)


def stored(ctx, features, label=None, fold=None):
    """The data group and the folds, beside the output folder."""
    label = np.arange(len(features)) % 3 if label is None else label
    key = hashlib.sha256(features.tobytes() + label.tobytes()).hexdigest()[:12]
    place = ctx.out.parent / f"data-{key}"
    chunks = (arrays.chunk_rows(features.shape[1], features.dtype), features.shape[1])
    array = arrays.create_array(
        place / "features", features.shape, chunks, features.dtype, ("row", "feature")
    )
    array[...] = features
    arrays.write_array(place / "label", label.astype(np.int32), ("row",))
    if fold is not None:
        arrays.write_array(place / "fold", fold.astype(np.int16), ("row",))
    dataset = Dataset(place, key, *features.shape, features.dtype.name, int(label.max()) + 1, {})
    if fold is None:
        return Folded(dataset)
    return Folded(
        dataset, arrays.StoredArray(place / "fold", fold.shape, "int16"), int(fold.max()) + 1, "folds"
    )


def run(ctx, features, label=None, fold=None, options=None):
    with threadpool_limits(1):
        return fit(ctx, options or ctx.options, stored(ctx, features, label, fold))


def fitted(folder, features, label=None, fold=None, **options):
    """What the stage returns, with its tasks run in this thread."""
    folds = {} if fold is None else {"folds": int(fold.max()) + 1}
    return run(watched(folder, **folds | options), features, label, fold)


def on_cluster(folder, features, label=None, fold=None, **options):
    """What the stage returns, on the real cluster that `options` describe."""
    job = Job(**options)
    with Pool(job) as pool:
        return run(Context(Location.of(folder / "out"), pool), features, label, fold, job)


def model(space):
    return space.model.load()


def final(folder, features, label=None, *, method, **options):
    """The arrays of one method's model of all rows."""
    return model(fitted(folder, features, label, methods=method, **options)[method].final[0])


def model_bytes(results):
    return {
        (method, space.fold, repeat, space.used): [
            model(space)[name].tobytes() for name in ("mean", "components")
        ]
        for method, result in results.items()
        for repeat, spaces in enumerate([result.scored[0] + result.final, *result.scored[1:]])
        for space in spaces
        if space.model
    }


def correlated(rows, features, seed=0, dtype=float):
    """Rows with a falling spectrum and unequal features."""
    random, side = np.random.default_rng(seed), min(rows, features)
    scores = random.normal(size=(rows, side)) / np.arange(1, side + 1) ** 0.7
    values = scores @ random.normal(size=(side, features))
    return ((values * 20 + 128).clip(0, 255) if dtype == np.uint8 else values).astype(dtype)


def dealt(rows, folds, seed=0):
    return np.random.default_rng(seed).permutation(rows) % folds
