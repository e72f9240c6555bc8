"""What the fit stage promises whichever solver runs: no leak, the same bytes, reuse, and bounded memory."""

import logging
import pickle
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from dr_dask.cluster import graphs
from dr_dask.cluster.guard import Guard
from dr_dask.errors import DamagedError, DrDaskError, InputError
from dr_dask.reducers import iterative, needs, shapes
from dr_dask.stages.fit import fit
from dr_dask.store.schema import Dataset, Shape
from tests.fitting import (
    Stopped,
    correlated,
    dealt,
    fitted,
    model,
    model_bytes,
    on_cluster,
    run,
    watched,
)

SHAPES = {"tall": (33_000, 16), "wide": (30, 200), "iterative": (900, 100)}
METHODS = "pca,rp,lda,fa"


@pytest.fixture
def iterating(monkeypatch):
    """The iterative solver takes over at sizes that are quick to test."""
    monkeypatch.setattr(shapes, "MOST_TALL_FEATURES", 64)
    monkeypatch.setattr(shapes, "LEAST_SUBSPACE", 10)


@pytest.fixture(params=list(SHAPES))
def solver(request, iterating):
    return request.param


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_changing_a_folds_rows_and_labels_leaves_its_models_unchanged(tmp_path, solver, dtype):
    rows = correlated(*SHAPES[solver], dtype=dtype)
    label, fold = dealt(len(rows), 4, seed=1), dealt(len(rows), 3)
    held_out = int(fold[0])  # the first row could leak as the origin of sums
    options = {"methods": METHODS + ",fa-ml" * (solver != "iterative"), "dims": "3,50%"}
    results = fitted(tmp_path, rows, label, fold, **options)
    rows[fold == held_out], label[fold == held_out] = 255 - rows[fold == held_out] // 2, 0
    before, after = model_bytes(results), model_bytes(fitted(tmp_path, rows, label, fold, **options))
    assert results["pca"].notes["solver"] == solver
    for key in (key for key in before if key[0] != "rp"):
        assert (before[key] == after.get(key)) == (key[1] == held_out), key


def test_fitting_on_all_rows_gives_every_fold_one_model(tmp_path):
    rows = correlated(100, 8)
    result = fitted(tmp_path, rows, fold=dealt(100, 5), methods="pca", fit="all-rows")["pca"]
    assert result.sweeps == result.final
    assert_allclose(model(result.sweeps[0])["mean"], rows.mean(axis=0))


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_models_are_the_same_bytes_however_the_work_is_cut(tmp_path, solver, dtype):
    rows = correlated(*SHAPES[solver], dtype=dtype)
    options, fold = {"methods": METHODS, "dims": 4, "folds": 3}, dealt(len(rows), 3)
    least = needs.fit_bytes(watched(tmp_path, **options).job, Shape(*rows.shape, rows.dtype.name, 3), None)
    small = watched(tmp_path / "a", int((280e6 + max(least.values())) / 0.75) + 2, workers=1, **options)
    large = watched(tmp_path / "b", workers=64, **options)
    assert model_bytes(run(small, rows, fold=fold)) == model_bytes(run(large, rows, fold=fold))
    if solver == "tall":
        assert small.ran.count("summarize") == 3 * large.ran.count("summarize")


def test_models_are_the_same_bytes_on_real_clusters_of_two_sizes(tmp_path, client):
    rows, options = correlated(33_000, 40), {"methods": METHODS, "fold": dealt(33_000, 3), "folds": 3}
    one = on_cluster(tmp_path / "a", rows, workers=1, memory_limit="450MB", **options)
    two = on_cluster(tmp_path / "b", rows, cluster=client.scheduler.address, **options)
    assert model_bytes(one) == model_bytes(two)


def test_an_unchanged_job_runs_no_task_and_an_added_method_reuses_the_rest(tmp_path, solver, caplog):
    caplog.set_level(logging.INFO, "dr_dask")
    rows, options = correlated(*SHAPES[solver], dtype=np.uint8), {"dims": 10, "folds": 3}
    fold = dealt(len(rows), 3)
    first = run(started := watched(tmp_path, methods="fa,rp", **options), rows, fold=fold)
    assert "fit fa: 4 of 4 models are not stored" in caplog.text
    assert run(again := watched(tmp_path, methods="fa,rp", **options), rows, fold=fold) == first
    assert (again.ran, again.used) == ([], started.used)
    assert "fit fa: reused" in caplog.text

    more = run(added := watched(tmp_path, methods="fa,rp,lda", **options), rows, fold=fold)
    assert more["fa"] == first["fa"]
    assert set(added.ran) <= {"fit"} | ({"moments", "merge"} if solver == "iterative" else set())
    alone = fitted(tmp_path / "alone", rows, fold=fold, methods="lda", **options)
    assert model_bytes(alone) == model_bytes({"lda": more["lda"]})


def test_a_stopped_fit_resumes_without_repeating_and_ends_with_the_same_bytes(tmp_path, solver):
    rows, options = correlated(*SHAPES[solver]), {"methods": "pca,lda", "dims": "4,50%", "folds": 2}
    fold = dealt(len(rows), 2)
    expected = model_bytes(run(whole := watched(tmp_path / "whole", **options), rows, fold=fold))
    with pytest.raises(Stopped):
        run(watched(tmp_path, stop_after=len(whole.ran) // 2, **options), rows, fold=fold)
    finished = {path: path.stat().st_ino for path in (tmp_path / "out").rglob("*.npz")}
    assert model_bytes(run(resumed := watched(tmp_path, **options), rows, fold=fold)) == expected
    assert len(resumed.ran) == len(whole.ran) - len(whole.ran) // 2
    assert all(path.stat().st_ino == inode for path, inode in finished.items() if path.exists())


def test_a_damaged_summary_is_named(tmp_path):
    rows = correlated(100, 8)
    fitted(tmp_path, rows, methods="pca")
    [summary] = (tmp_path / "out/cache/summary").rglob("*.npz")
    summary.write_bytes(summary.read_bytes()[:-100])
    with pytest.raises(DamagedError, match=summary.name):
        fitted(tmp_path, rows, methods="fa")


def white_noise(rows, features, dtype):
    return np.random.default_rng(0).integers(256, size=(rows, features)).astype(dtype)


def far_and_unequal(rows, features, dtype):
    if dtype == np.uint8:
        return (255 - (correlated(rows, features) > 2)).astype(dtype)
    return correlated(rows, features) * np.geomspace(1e3, 1e-2, features) + 1e6


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize("make", [correlated, white_noise, far_and_unequal])
def test_iterated_variances_are_within_a_thousandth_of_exact(tmp_path, iterating, make, dtype):
    rows = make(700, 400, dtype=dtype)
    results = fitted(tmp_path, rows, methods="pca,fa", dims=20)
    for method, exact in (("pca", rows.astype(float)), ("fa", StandardScaler().fit_transform(rows))):
        found, oracle = model(results[method].final[0]), PCA(20, svd_solver="full").fit(exact)
        assert results[method].notes == {"solver": "iterative", "converged": True}
        assert_allclose(found["explained_variance"], oracle.explained_variance_, rtol=1e-3)
        measured = np.var((rows - found["mean"]) @ found["components"].T, axis=0, ddof=1)
        assert_allclose(measured, oracle.explained_variance_, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize("rank", [0, 5])
def test_iteration_stops_at_the_rank(tmp_path, iterating, rank, dtype):
    rows = np.tile(correlated(600, 5, dtype=dtype), 30) * (rank > 0)
    for result in fitted(tmp_path, rows, methods="pca,fa", dims="20,100%").values():
        assert result.final[0].used == ((0, max(1, rank)), (1, max(1, rank)))


def test_iterated_lda_says_that_it_kept_to_a_subspace(tmp_path, iterating):
    label = np.arange(600) % 3
    rows = correlated(600, 100) + 4 * correlated(3, 100, seed=1)[label]
    result = fitted(tmp_path, rows, label, methods="lda", dims=2)["lda"]
    points = rows @ model(result.final[0])["components"].T
    centres = np.stack([points[label == one].mean(axis=0) for one in range(3)])
    assert result.notes["subspace"] == 10
    assert np.mean(np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1) == label) > 0.99


def test_a_rule_beyond_the_iterated_components_is_an_error(tmp_path, iterating):
    with pytest.raises(InputError, match="95% needs more than the 10 leading components"):
        fitted(tmp_path, correlated(600, 100), methods="pca", dims="95%")


def test_iteration_that_does_not_converge_fails(tmp_path, iterating, monkeypatch):
    monkeypatch.setattr(iterative, "MOST_PASSES", 2)
    with pytest.raises(DrDaskError, match="did not converge in 2 passes"):
        fitted(tmp_path, white_noise(600, 200, float), methods="pca", dims=5)


@pytest.mark.parametrize(
    ("shape", "method", "message"),
    [
        (
            (10**6, 4096, "uint8", 10),
            "pca",
            r"4,096 features needs 1\.\d GB per worker; workers have 0.6 GB. Raise",
        ),
        ((10**6, 1024, "uint8", 50_000), "lda", r"50,000 classes needs 1\.\d GB per worker"),
        ((20_000, 49_152, "uint8", 10), "pca", "fewer --dims"),
        ((20_000, 49_152, "uint8", 10), "fa-ml", "limit is 4,096 features.*Use fa"),
    ],
)
def test_what_cannot_fit_is_refused_before_any_work(tmp_path, shape, method, message):
    ctx = watched(tmp_path, 600_000_000, methods=method)
    with pytest.raises(InputError, match=message):
        fit(ctx, Dataset(ctx.out / "absent", "key", *shape, {}), None, "", [method])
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
    need = needs.fit_bytes(ctx.job, Shape(*shape), ctx.pool.resources)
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
        [need] = needs.fit_bytes(ctx.job, Shape(rows, features, dtype, classes), None).values()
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
        needs.fit_bytes(ctx.job, shape, resources)["pca"]
        < ctx.peak
        <= needs.fit_peak(ctx.job, shape, resources)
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


@pytest.mark.parametrize("features", [1024, 49_152])
def test_a_hundred_million_rows_make_a_small_graph_that_fills_a_large_cluster(tmp_path, features):
    ctx, built = watched(tmp_path, workers=256), []

    def build(stage, work):
        built.append(graphs.of_collections(Guard("token", None), work)[0].tasks)
        raise Stopped

    ctx.compute = build
    dataset = Dataset(ctx.out / "data", "key", 10**8, features, "uint8", 100, {})
    with pytest.raises(Stopped):
        fit(ctx, dataset, ctx.out / "fold", "folds", ctx.job.methods)
    kinds = Counter(len(task.dependencies) > 0 for task in built[0].values())
    assert kinds[False] >= 2 * 256
    assert len(built[0]) <= needs.fit_tasks(ctx.job, dataset)
    assert len(pickle.dumps(built[0])) < 5e6  # half of what Dask warns at
