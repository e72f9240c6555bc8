"""Projected memory against measured, refusals, and graphs at scale."""

import pickle
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest

from dr_dask.cluster import graphs
from dr_dask.core.reducers import shapes
from dr_dask.errors import InputError
from dr_dask.planning import needs
from dr_dask.planning.resources import Resources
from dr_dask.stages.fit import fit
from dr_dask.stages.folded import Folded
from dr_dask.store.arrays import StoredArray
from dr_dask.store.schema import Dataset, Shape
from tests.fit.samples import (
    Stopped,
    correlated,
    dealt,
    run,
    watched,
)

METHODS = "pca,rp,lda,fa"


@pytest.mark.parametrize(
    ("shape", "method", "message"),
    [
        (
            (10**6, 4096, "uint8", 10),
            "pca",
            r"4,096 features needs 1\.\d GB per worker; workers have 600 MB. Raise",
        ),
        ((10**6, 1024, "uint8", 50_000), "lda", r"50,000 classes needs 1\.\d GB per worker"),
        ((20_000, 49_152, "uint8", 10), "pca", "fewer --dims"),
        ((20_000, 49_152, "uint8", 10), "fa-ml", "limit is 4,096 features.*Use fa"),
    ],
)
def test_what_cannot_fit_is_refused_before_any_work(tmp_path, shape, method, message):
    ctx = watched(tmp_path, 600_000_000, methods=method)
    with pytest.raises(InputError, match=message):
        fit(ctx, ctx.options, Folded(Dataset(ctx.out / "absent", "key", *shape, {})))
    assert not ctx.ran and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("shape", "methods"),
    [
        ((4_000_000, 1024, "uint8", 10), METHODS),
        ((100_000_000, 1024, "uint8", 20_000), METHODS),
        ((20_000, 49_152, "uint8", 10), METHODS),
        ((1_000_000, 3072, "uint8", 500), METHODS),
    ],
)
def test_large_shapes_fit_workers_of_one_gigabyte(tmp_path, shape, methods):
    ctx = watched(tmp_path, 10**9, methods=methods)
    need = needs.fit_bytes(ctx.options, Shape(*shape))
    assert 0 < max(need.values()) <= ctx.pool.resources.task_bytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "features", "dtype", "classes", "methods", "dims"),
    [
        (2000, 1200, "uint8", 1100, "fa,lda", 250),
        (2000, 1000, "float64", 1000, "pca,lda", 250),
        (33_000, 400, "uint8", 20_000, "lda", 250),
        (33_000, 300, "float32", 20_000, "lda", 250),
        (900, 800, "uint8", 10, "fa-ml", 2),
        (38, 30_000, "float64", 2, "pca,lda,fa-ml", 2),
        (400, 20_000, "uint8", 200, "pca,lda", 250),
        (400, 20_000, "float32", 10, "pca", 250),
        (600, 30_000, "uint8", 10, "pca", 100),
        (900, 19_000, "float32", 300, "lda", 100),
    ],
)
def test_no_task_holds_more_than_was_projected(
    tmp_path, monkeypatch, rows, features, dtype, classes, methods, dims
):
    monkeypatch.setattr(shapes, "LEAST_SUBSPACE", 100)
    random = np.random.default_rng(0)
    signal = random.normal(size=(rows, 100)) @ random.normal(size=(100, features))
    values, label = (2 * signal + 128 + random.random(signal.shape)).clip(0, 255), dealt(rows, classes)
    for method in methods.split(","):
        ctx = watched(tmp_path / method, methods=method, dims=dims, folds=2)
        [need] = needs.fit_bytes(ctx.options, Shape(rows, features, dtype, classes)).values()
        ctx.pool.resources = Exactly(need)
        run(watched(tmp_path, methods=method, dims=1), correlated(9, 3))  # imports are not the task's
        with traced():
            run(ctx, values.astype(dtype), label, dealt(rows, 2, seed=1) if rows > 1000 else None)
        assert need / 3 < ctx.peak <= need


def test_a_task_that_summarizes_many_folds_holds_no_more_than_the_projected_peak(tmp_path):
    ctx, rows = watched(tmp_path, methods="pca", folds=60, dims=2), correlated(1200, 400, dtype=np.uint8)
    shape, resources = Shape(*rows.shape, "uint8", 3), ctx.pool.resources
    ctx.stop_after = 1
    with traced(), pytest.raises(Stopped):
        run(ctx, rows, fold=dealt(1200, 60))
    assert (
        needs.fit_bytes(ctx.options, shape)["pca"] < ctx.peak <= needs.fit_peak(ctx.options, shape, resources)
    )


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


@dataclass
class Exactly:
    task_bytes: int
    slots: int = 1


@pytest.mark.parametrize("features", [1024, pytest.param(49_152, marks=pytest.mark.slow)])
def test_a_hundred_million_rows_make_a_small_graph_that_fills_a_large_cluster(tmp_path, features):
    ctx, built = watched(tmp_path, workers=256), []

    def build(stage, work):
        built.append(graphs.of_collections(work).tasks)
        raise Stopped

    ctx.compute = build
    dataset = Dataset(ctx.out / "data", "key", 10**8, features, "uint8", 100, {})
    with pytest.raises(Stopped):
        fit(ctx, ctx.options, Folded(dataset, StoredArray(ctx.out / "fold", (10**8,), "int16"), 10, "folds"))
    kinds = Counter(len(task.dependencies) > 0 for task in built[0].values())
    assert kinds[False] >= 2 * 256
    assert len(built[0]) <= needs.fit_tasks(ctx.options, dataset)
    assert len(pickle.dumps(built[0])) < 5e6  # half of what Dask warns at


def test_idle_workers_share_out_the_folds_of_a_few_blocks():
    shape = Shape(60_000, 3072, "uint8", 10)
    at_once = [needs.folds_per_task(shape, 10, True, Resources(count, 1, 4 * 10**9)) for count in (1, 2, 16)]
    assert at_once == [10, 5, 1]
