"""A folder's model in this process, and exported for NumPy, onnxruntime and FAISS."""

import inspect
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose
from PIL import Image

import dr_dask
from dr_dask import lookup
from tests import oracle
from tests.support import group

SETTINGS = [
    {"method": "pca", "dims": 6},
    {"method": "rp", "dims": 9, "normalize": True},
    {"method": "none", "scaling": "minmax"},
    {"method": "truncate", "dims": 5, "metric": "cosine"},
    {"method": "fa", "dims": 7, "precision": "float16", "scaling": "whiten"},
    {"method": "rp", "dims": 8, "precision": "int8"},
    {"method": "pca", "dims": 11, "precision": "binary", "metric": "cosine"},
]


@pytest.fixture(scope="module")
def rows():
    features, labels = oracle.blobs(340, 12)
    return features[:300].astype(np.float32) + 1, labels[:300], features[300:].astype(np.float32) + 1


@pytest.fixture(scope="module", params=SETTINGS, ids=lambda setting: "-".join(map(str, setting.values())))
def results(request, rows):
    return dr_dask.reduce(rows[0], labels=rows[1], quiet=True, export="npy", **request.param)


def test_look_ups_equal_predict(results, rows, monkeypatch):
    found, new = dr_dask.predict(results, rows[2], neighbors=3, quiet=True), rows[2]
    model = dr_dask.open(results.path).model
    assert (model.transform(rows[0]) == np.load(f"{results.path}/reduced.npy")).all()
    assert (model.transform(da.from_array(new, (7, 5))).compute() == found.embedding.compute()).all()
    assert (model.predict(new) == found.predictions["predicted"]).all()
    monkeypatch.setattr(lookup, "MEMORY_SHARE", 0)
    for one in (model, pickle.loads(pickle.dumps(model))):
        distances, nearest = one.kneighbors(new, 3)
        assert (nearest == found.results["neighbor"][:]).all()
        assert (distances == found.results["distance"][:]).all()
    again = dr_dask.reduce(new, model=results.path, quiet=True)
    assert (again.model.transform(rows[0]) == results.embedding.compute()).all()


def both_ways(model, new, k, monkeypatch):
    """What `predict` finds, once a look-up that streams has found the same."""
    found = dr_dask.predict(model, new, neighbors=k, quiet=True).results
    monkeypatch.setattr(lookup, "MEMORY_SHARE", 0)
    distances, nearest = dr_dask.open(model.path).model.kneighbors(new, k)
    assert (nearest == found["neighbor"][:]).all() and (distances == found["distance"][:]).all()
    return distances, nearest


def test_a_few_rows_get_from_the_embedding_what_many_get_from_the_features(results, rows, monkeypatch):
    many = dr_dask.open(results.path).model.kneighbors(rows[2], 3)
    for few, expected in zip(both_ways(results, rows[2][:5], 3, monkeypatch), many, strict=True):
        assert (few == expected[:5]).all()


@pytest.mark.parametrize("close", [5, 40])
def test_rows_that_the_embedding_rounds_alike_are_told_apart(close, monkeypatch):
    old = oracle.blobs(3000, 6)[0]
    old[:close] = old[0] * (1 + 1e-10 * np.random.default_rng(0).normal(size=(close, 6)))
    model, new = dr_dask.reduce(old, method="truncate", dims=4, quiet=True), old[close - 3 : close + 2]
    assert len(np.unique(model.embedding[:close].compute(), axis=0)) == 1
    assert (both_ways(model, new, 2, monkeypatch)[1] == oracle.nearest(new[:, :4], old[:, :4], None, 2)).all()


@pytest.mark.parametrize(("precision", "needed"), [("float32", {"2"}), ("int8", set())])
def test_only_the_neighbours_features_are_read(precision, needed, tmp_path, monkeypatch):
    old = np.random.default_rng(0).normal(size=(2048, 1024))
    model = dr_dask.reduce(old, tmp_path, method="rp", dims=30, precision=precision, quiet=True)
    chunks = list((tmp_path / model.record["data"] / "features/c").iterdir())
    assert len(chunks) == 4
    for chunk in chunks:
        if chunk.name not in needed:
            (chunk / "0").unlink()
    assert both_ways(model, old[1100:1103], 1, monkeypatch)[1].tolist() == [[1100], [1101], [1102]]


@pytest.mark.parametrize("precision", ["float16", "int8"])
@pytest.mark.parametrize("scaling", ["none", "whiten"])
def test_a_predictions_own_rows_can_be_searched_unreduced(precision, scaling):
    old = np.random.default_rng(0).normal(size=(500, 10)) * 100
    model = dr_dask.reduce(old, method="none", precision=precision, scaling=scaling, quiet=True)
    new = old[:200] / 3
    found = dr_dask.predict(dr_dask.predict(model, new, quiet=True), new[:3], method="none", quiet=True)
    assert found.results["neighbor"][:].tolist() == [[0], [1], [2]] and not found.results["distance"][:].any()


@pytest.mark.parametrize(("precision", "share"), [("float32", 0), ("int8", 0.25)])
def test_an_open_model_outlives_its_results(rows, precision, share, tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "MEMORY_SHARE", share)
    first = dr_dask.reduce(rows[0], tmp_path, dims=4, precision=precision, quiet=True)
    model = first.model
    dr_dask.reduce(rows[0], tmp_path, dims=5, keep=1, quiet=True)
    assert not (tmp_path / first.record["results"]).exists()
    assert model.kneighbors(rows[0][:2])[1].tolist() == [[0], [1]]


def test_onnxruntime_gives_the_same_vectors(results, rows, tmp_path):
    import onnxruntime

    session = onnxruntime.InferenceSession(results.export(tmp_path / "model.onnx"))
    [vectors], own = session.run(None, {"rows": rows[2]}), results.model.transform(rows[2])
    assert vectors.dtype == own.dtype
    assert_allclose(vectors, own, rtol=1e-5, atol=1e-6)


def test_faiss_gives_the_same_neighbours(results, rows, tmp_path):
    import faiss

    index = faiss.read_index(dr_dask.export(results.path, tmp_path / "model.faiss"))
    # FAISS leaves queries unrounded, so at 8 and 16 bits only the stored rows are sure to find the same.
    rounds = results.record["delivered"]["precision"] in ("int8", "float16")
    queries, k = (rows[0], 1) if rounds else (rows[2], 5)
    assert (index.search(queries, k)[1] == results.model.kneighbors(queries, k)[1]).all()


def test_numpy_alone_applies_an_npz_and_no_other_file_is_replaced(dr, rows, tmp_path):
    source = oracle.saved(tmp_path, *rows[:2])
    dr("reduce", source, "--out", tmp_path / "out", "--method", "rp", "--dims", 4)
    for _ in range(2):
        dr("export", tmp_path / "out", tmp_path / "model.npz")
    model = np.load(tmp_path / "model.npz")
    reduced = (rows[0] - model["mean"]) @ model["components"].T / model["scale"]
    assert_allclose(reduced, group(tmp_path / "out", "results")["embedding"], rtol=1e-6)
    assert "not a model that dr-dask wrote" in dr("export", tmp_path / "out", source, status=2).stderr
    assert ".onnx" in dr("export", tmp_path / "out", tmp_path / "model.pkl", status=2).stderr
    assert (np.load(source)["features"] == rows[0]).all()
    assert "--out" in dr("reduce", source, status=2).stderr


def test_images_come_in_every_form(tmp_path):
    photos = oracle.photos(tmp_path / "photos", 12)
    model = dr_dask.reduce(photos, dims=3, size=8, quiet=True).model
    path = photos / "dog/0-4.png"
    for one in (path, str(path), [path], Image.open(path), np.asarray(Image.open(path))):
        distances, rows = model.kneighbors(one)
        assert model.ids[rows].tolist() == [["dog/0-4.png"]] and distances.item() == 0
    assert model.predict([Image.open(path).resize((64, 48)), Image.open(path)]).tolist() == ["dog"] * 2


def test_python_gets_its_own_types_and_names(rows, tmp_path):
    features, labels, _ = rows
    options = {"methods": "none,pca,fa-ml", "dims": "2,3", "folds": 2, "quiet": True}
    results = dr_dask.run(features, tmp_path / "out", labels=labels, **options)
    assert (results.predictions["label"] == labels).all()
    assert results.model.predict(features).dtype == labels.dtype
    assert results.table("recall")["label"].dtype == labels.dtype
    tree = xarray.open_datatree(
        tmp_path / "out" / results.record["results"], engine="zarr", consolidated=False
    )
    assert tree["pca/components"].shape == (3, 12) and tree["embedding"].shape[0] == 300
    assert inspect.signature(dr_dask.run).parameters["folds"].default == 10
    dr_dask.run(features, tmp_path / "out", labels=labels, **options | {"methods": "none"})
    assert dr_dask.open(tmp_path / "out", run=results.record["run"]).accuracy.equals(results.accuracy)


def leave_one_out(points, labels):
    points = points.astype(np.float64) - points[0]
    points = points / np.abs(points).max()
    return 100 * np.mean(
        labels[oracle.nearest(points, points, np.eye(len(points), dtype=bool))[:, 0]] == labels
    )


@pytest.mark.parametrize(
    ("method", "offset", "scale"),
    [("none", 1.7e9, 1), ("rp", 1.7e9, 1), ("pca", 0, 1e45), ("pca", 0, 1e-50), ("none", 0, 1e-170)],
)
def test_delivered_rows_keep_the_reported_accuracy(method, offset, scale, tmp_path):
    features, labels = oracle.blobs(60, 6)
    options = {"methods": method, "dims": 6, "repeats": 1, "folds": 60, "quiet": True}
    results = dr_dask.run(features * scale + offset, labels=labels, **options)
    delivered = results.embedding.compute()
    assert leave_one_out(delivered, labels) == pytest.approx(results.recommended["accuracy"], abs=1e-3)
    assert results.recommended["accuracy"] > 50  # of four classes
    with pytest.raises(dr_dask.InputError, match="holds float32"):
        results.export(tmp_path / "model.faiss")


def test_what_no_type_or_model_can_hold_is_refused():
    features = oracle.blobs(3000, 4)[0]
    with pytest.raises(dr_dask.InputError, match="too little to fit"):
        dr_dask.reduce(features * 1e-170, quiet=True)
    with pytest.raises(dr_dask.InputError, match="65,504"):
        dr_dask.reduce(features * 1e6, precision="float16", quiet=True)


def test_lazy_rows_get_lazy_answers(rows):
    frame = pd.DataFrame(rows[0], columns=list("abcdefghijkl"))
    model, new = dr_dask.reduce(frame, labels=rows[1], dims=3, quiet=True).model, rows[0][:40]
    reordered = dd.from_pandas(frame.iloc[:40, ::-1], npartitions=3)
    for lazy, same in (
        (da.from_array(new, ((0, 1, 39), 5)), new),
        (reordered, new),
        (da.array(new[0]), new[0]),
    ):
        answers = da.compute(model.transform(lazy), model.predict(lazy), *model.kneighbors(lazy, 2))
        assert isinstance(model.predict(lazy), da.Array)
        eager = model.transform(same), model.predict(same), *model.kneighbors(same, 2)
        for one, other in zip(answers, eager, strict=True):
            np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize("method", ["pca", "none"])
def test_an_export_does_not_round_timestamps(method, tmp_path):
    import onnxruntime

    features = oracle.blobs(60, 6)[0] + 1.7e9
    results = dr_dask.reduce(features, method=method, dims=6, quiet=True)
    session = onnxruntime.InferenceSession(results.export(tmp_path / "model.onnx"))
    assert_allclose(session.run(None, {"rows": features})[0], results.embedding, rtol=0, atol=1e-5)
    with pytest.raises(dr_dask.InputError, match="holds float32"):
        results.export(tmp_path / "model.faiss")


def test_a_plan_counts_the_test_rows_and_impossible_options_are_refused(rows):
    features, labels, new = rows
    assert dr_dask.plan(features, labels=labels, test=new, test_labels=labels[:40]).queries == 40
    with pytest.raises(dr_dask.InputError, match="Give that too"):
        dr_dask.run(features, labels=labels, test_labels=labels)
    with pytest.raises(dr_dask.InputError, match="to_dask_array"):
        dr_dask.reduce(dd.from_pandas(pd.DataFrame(features), npartitions=2))
    with pytest.raises(dr_dask.InputError, match="needs as many rows"):
        dr_dask.reduce(features, labels=labels, vote=301, quiet=True)
