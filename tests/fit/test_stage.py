"""What the fit stage promises whichever solver runs: no leak, the same bytes, and reuse."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dr_dask.errors import DamagedError
from dr_dask.planning import needs
from dr_dask.store.schema import Shape
from tests.fit.samples import (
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
    assert [space.model for space in result.scored[0]] == [space.model for space in result.final]
    assert_allclose(model(result.scored[0][0])["mean"], rows.mean(axis=0))


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_models_are_the_same_bytes_however_the_work_is_cut(tmp_path, solver, dtype):
    rows = correlated(*SHAPES[solver], dtype=dtype)
    options, fold = {"methods": METHODS, "dims": 4, "folds": 3}, dealt(len(rows), 3)
    least = needs.fit_bytes(watched(tmp_path, **options).options, Shape(*rows.shape, rows.dtype.name, 3))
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
    assert model_bytes(
        run(again := watched(tmp_path, methods="fa,rp", **options), rows, fold=fold)
    ) == model_bytes(first)
    assert (again.ran, again.used) == ([], started.used)
    assert "fit fa: reused" in caplog.text

    more = run(added := watched(tmp_path, methods="fa,rp,lda", **options), rows, fold=fold)
    assert more["fa"].seconds == first["fa"].seconds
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
