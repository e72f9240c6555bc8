"""The estimators against scikit-learn: its checks, its tools and its own answers."""

import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from sklearn import decomposition, neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import dr_dask
from dr_dask.core.reducers import shapes
from tests import oracle
from tests.fit.samples import correlated

TRANSFORMERS = {"pca": "PCA", "rp": "RandomProjection", "lda": "LDA", "fa": "FactorAnalysis"}


@pytest.mark.parametrize("name", [*TRANSFORMERS.values(), "NearestNeighbors", "KNeighborsClassifier"])
def test_scikit_learn_finds_no_failure(name):
    results = check_estimator(getattr(dr_dask, name)(), on_fail=None, on_skip=None)
    assert len(results) > 20
    assert [(one["check_name"], one["exception"]) for one in results if one["status"] == "failed"] == []


def test_a_grid_search_over_a_pipeline_scores_as_scikit_learns_own():
    features, labels = oracle.blobs(200, 12)
    grid = {"pca__n_components": [2, 6], "kneighborsclassifier__n_neighbors": [1, 5]}
    ours = make_pipeline(dr_dask.PCA(), dr_dask.KNeighborsClassifier())
    theirs = make_pipeline(decomposition.PCA(), neighbors.KNeighborsClassifier())
    one, other = (
        GridSearchCV(steps, grid, cv=3).fit(features, labels).cv_results_ for steps in (ours, theirs)
    )
    assert_allclose(one["mean_test_score"], other["mean_test_score"])


@pytest.mark.parametrize("name", TRANSFORMERS.values())
def test_every_transformer_can_be_tuned(name):
    features, labels = oracle.blobs(120, 12)
    steps = make_pipeline(getattr(dr_dask, name)(), dr_dask.KNeighborsClassifier(1))
    search = GridSearchCV(steps, {f"{name.lower()}__n_components": [1, "99%"]}, cv=2).fit(features, labels)
    assert list(search.best_params_.values()) == ["99%"]


@pytest.mark.parametrize("chunks", [None, (700, 30), (41, 7), (2500, 1)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_pca_equals_a_full_svd_for_any_chunking(chunks, dtype):
    rows = correlated(2500, 30, dtype=dtype)
    given = da.from_array(rows, chunks) if chunks else rows
    ours, theirs = dr_dask.PCA(0.8, whiten=True).fit(given), decomposition.PCA(0.8, whiten=True).fit(rows)
    for name in ("components", "explained_variance", "explained_variance_ratio", "singular_values", "mean"):
        assert_allclose(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), atol=1e-9)
    reduced = ours.transform(given)
    assert isinstance(reduced, type(given))
    assert_allclose(reduced, theirs.transform(rows), atol=1e-9)
    assert_allclose(ours.inverse_transform(reduced), theirs.inverse_transform(np.asarray(reduced)), atol=1e-8)


@pytest.mark.parametrize("shape", [(20, 300), (900, 100)], ids=["wide", "iterative"])
@pytest.mark.parametrize("lazy", [False, True])
def test_the_other_solvers(monkeypatch, shape, lazy):
    monkeypatch.setattr(shapes, "MOST_TALL_FEATURES", 64)
    rows = correlated(*shape)
    found = dr_dask.PCA(5).fit(da.from_array(rows, (7, 50) if len(rows) < 99 else 90) if lazy else rows)
    exact = decomposition.PCA(5, svd_solver="full").fit(rows)
    assert_allclose(found.explained_variance_, exact.explained_variance_, rtol=1e-3)


@pytest.mark.parametrize("method", TRANSFORMERS)
def test_the_command_gives_the_same_rows(method):
    pixels, labels = correlated(300, 20, dtype=np.uint8), np.arange(300) % 5
    command = dr_dask.reduce(pixels, labels=labels, method=method, dims=3, quiet=True).embedding.compute()
    library = getattr(dr_dask, TRANSFORMERS[method])(3).fit_transform(da.from_array(pixels, (70, 6)), labels)
    assert (library.compute().astype(np.float32) == command).all()


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_votes_equal_scikit_learns(weights, metric):
    features, numbers = oracle.blobs(600, 8, classes=12)
    options = {"weights": weights, "metric": metric}
    theirs = neighbors.KNeighborsClassifier(6, **options).fit(features[:300], numbers[:300])
    queries = features[300:]
    for rows, asked in (
        (features[:300], queries),
        (da.from_array(features[:300], (99, 3)), da.from_array(queries)),
    ):
        ours = dr_dask.KNeighborsClassifier(6, **options).fit(rows, numbers[:300])
        assert isinstance(ours.predict(asked), type(asked)) and ours.predict(asked).dtype == numbers.dtype
        assert (np.asarray(ours.predict(asked)) == theirs.predict(queries)).all()
        assert_allclose(ours.predict_proba(asked), theirs.predict_proba(queries))
        assert_allclose(ours.kneighbors(queries, 3)[0], theirs.kneighbors(queries, 3)[0])
        assert (np.asarray(ours.kneighbors()[1]) == theirs.kneighbors()[1]).all()


def test_frames_keep_their_names():
    frame = pd.DataFrame(oracle.blobs(30, 3)[0], columns=list("abc"), index=range(5, 35))
    reduced = dr_dask.PCA(2).set_output(transform="pandas").fit_transform(frame)
    assert list(reduced) == ["pca0", "pca1"] and reduced.index[0] == 5


def test_a_dask_arrays_bad_values_are_named():
    rows = np.ones((40, 3)).cumsum(axis=0)
    rows[33, 1] = np.nan
    with pytest.raises(ValueError, match="NaN or infinity"):
        dr_dask.PCA().fit(da.from_array(rows, 10))


def test_the_command_does_not_wait_for_the_estimators():
    code = "import sys, dr_dask.cli; print(sorted({'sklearn', 'dask', 'numba', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_workers_do_not_wait_for_dask_arrays():
    code = "import sys, dr_dask.pipeline.run; print(sorted({'dask.array', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_a_search_is_of_the_rows_as_they_were_fitted():
    rows = oracle.blobs(200, 8)[0]
    queries, theirs = rows[:20] + 0.1, neighbors.NearestNeighbors().fit(rows.copy())
    ours = dr_dask.NearestNeighbors().fit(rows)
    rows[:] = rows[::-1].copy()
    for one in (ours, pickle.loads(pickle.dumps(ours))):
        assert (one.kneighbors(queries)[1] == theirs.kneighbors(queries)[1]).all()


def test_a_dask_frame_stays_lazy_and_its_names_are_checked():
    frame = pd.DataFrame(oracle.blobs(30, 3)[0], columns=list("abc")).astype({"a": "Float64"})
    frame["b"] = frame["b"] > 0
    lazy, rows = dd.from_pandas(frame, npartitions=3), frame.to_numpy(float)
    fitted = dr_dask.PCA(2).fit(lazy)
    assert_allclose(fitted.transform(lazy).compute(), decomposition.PCA(2).fit_transform(rows), atol=1e-9)
    assert (dr_dask.nearest(lazy, frame)[1].compute().ravel() == np.arange(30)).all()
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(lazy[list("cba")])


def tensors(rows):
    torch = pytest.importorskip("torch")
    return [torch.tensor(rows, dtype=torch.bfloat16, requires_grad=True)]


def narrow_and_stored(rows):
    stored = zarr.array(rows, chunks=(25, 2))
    assert isinstance(dr_dask.PCA(2).fit_transform(stored), da.Array)
    return [stored, *map(rows.astype, (np.int8, np.int16, np.float16, np.longdouble))]


@pytest.mark.parametrize("forms", [tensors, narrow_and_stored])
def test_zarr_arrays_stay_lazy_and_tensors_and_narrow_types_are_taken(forms):
    rows = np.random.default_rng(0).integers(-128, 128, (60, 5))
    exact = decomposition.PCA(0.8).fit_transform(rows)
    distances = neighbors.NearestNeighbors(metric="cosine").fit(rows).kneighbors(rows)[0]
    for given in forms(rows):
        assert_allclose(dr_dask.PCA(np.float32(0.8)).fit_transform(given), exact, atol=1e-9)
        found = dr_dask.NearestNeighbors(metric="cosine").fit(given).kneighbors(given)[0]
        assert_allclose(found, distances, atol=1e-12)
