import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr

import dr_dask
from tests import oracle


@pytest.fixture(autouse=True)
def callers_client(client):
    with client.as_current():
        yield


def test_arrays_of_every_kind_give_the_results_of_a_file(tmp_path):
    features, labels = oracle.blobs(200, 10)
    options = {"methods": ["pca", "rp"], "dims": [2, "kaiser"], "folds": 3, "repeats": 2}
    from_file = dr_dask.run(oracle.saved(tmp_path, features, labels), out=tmp_path / "file", **options)
    stored = zarr.create_array(tmp_path / "rows.zarr", data=features, chunks=(64, 10))
    kinds = [
        (features, labels.tolist()),
        (da.from_array(features, (70, 4)), da.from_array(labels)),
        (stored, labels),
    ]
    for number, (rows, names) in enumerate(kinds):
        assert dr_dask.run(rows, tmp_path / str(number), labels=names, **options).accuracy.equals(
            from_file.accuracy
        )


def test_results_come_as_frames_and_arrays(tmp_path):
    features, labels = oracle.blobs(120, 10)
    names = np.array(["007", "NA", "=<b>", "1.0"])[labels]
    dr_dask.run(features, labels=names, out=tmp_path / "out", methods="pca", dims=range(2, 5))
    results = dr_dask.open(tmp_path / "out")
    assert results.accuracy["dims"].tolist() == [2, 3, 4]
    assert results.predictions["label"].tolist() == names.tolist()
    assert results.embedding.compute().shape == (120, results.recommended["used_dims"])
    assert (results.data["features"][:] == features).all() and results.rejected.empty
    assert results.record["headline"] in str(results) and "<table" in results._repr_html_()
    assert dr_dask.status(results)["state"] == "done"

    found = dr_dask.predict(results, features[:5], out=tmp_path / "new")
    assert found.predictions["predicted"].tolist() == names[:5].tolist()
    with pytest.raises(dr_dask.InputError, match="no accuracy.csv"):
        _ = found.accuracy


def test_the_other_verbs(tmp_path):
    features, labels = oracle.blobs(50, 10)
    plan = dr_dask.plan(features, labels=labels)
    assert (plan.rows, plan.features, plan.workers) == (50, 10, 2)
    assert dr_dask.ingest(features, tmp_path / "rows").data["features"].shape == (50, 10)
    assert dr_dask.reduce(source=features, out=tmp_path / "few", method="fa", dims=3).embedding.shape == (
        50,
        3,
    )


def test_mistakes_and_low_accuracy_raise(tmp_path):
    features, labels = oracle.blobs(50, 10)
    with pytest.raises(dr_dask.InputError, match="Did you mean 'methods'"):
        dr_dask.run(features, labels=labels, out=tmp_path / "out", method="pca")
    with pytest.raises(dr_dask.BelowError) as raised:
        dr_dask.run(features, labels=labels, out=tmp_path / "out", methods="pca", dims=1, fail_below=99)
    assert raised.value.results.record == dr_dask.open(tmp_path / "out").record


def test_natural_spellings(tmp_path, client, capsys):
    features, labels = oracle.blobs(30, 4)
    np.save(tmp_path / "rows.npy", features)
    np.save(tmp_path / "labels.npy", labels)
    stored = zarr.open_group(tmp_path / "both.zarr", mode="w")
    stored["features"], stored["labels"] = features, labels
    for spelling in [
        {"data": features, "labels": pd.Series(labels), "cluster": client},
        {"data": features, "labels": [tmp_path / "labels.npy"], "cluster": client.cluster},
        {"data": tmp_path / "rows.npy", "labels": labels.tolist()},
        {"data": stored},
    ]:
        plan = dr_dask.plan(**spelling)
        assert (plan.rows, plan.classes, plan.memory_limit) == (30, 4, 2 * 10**9)
    capsys.readouterr()
    dr_dask.ingest(features, tmp_path / "rows", quiet=True)
    assert capsys.readouterr().err == ""


def test_misplaced_arguments_are_explained(tmp_path):
    features, labels = oracle.blobs(30, 4)
    out, frame = tmp_path / "out", pd.DataFrame(features).assign(kind=labels)
    for call, words in [
        (lambda: dr_dask.run(features, labels), "labels="),
        (lambda: dr_dask.run(["a.zip", "b.zip"], out), "glob"),
        (lambda: dr_dask.reduce(frame, out, label_column="kind"), "every column"),
        (lambda: dr_dask.predict(features, "model", out), "first takes"),
        (lambda: dr_dask.predict("model", features, out, color=True), "It is for run"),
    ]:
        with pytest.raises(dr_dask.InputError, match=words):
            call()


def test_a_frames_columns_are_matched_by_name(tmp_path, monkeypatch):
    features, labels = oracle.blobs(30, 4)
    frame = pd.DataFrame(features, columns=list("abcd")).assign(kind=np.array(list("wxyz"))[labels])
    frame.to_csv(tmp_path / "table.csv", index=False)
    monkeypatch.chdir(tmp_path)
    model = dr_dask.reduce("table.csv", "model", dims=3)
    monkeypatch.chdir(tmp_path / "model")
    found = dr_dask.predict(model=model, data=frame.iloc[:, ::-1], out=tmp_path / "found").predictions
    assert found["distance"].max() < 1e-12 and found["predicted"].tolist() == frame["kind"].tolist()
    with pytest.raises(dr_dask.InputError, match="lacks: 'b'"):
        dr_dask.predict(model, frame.drop(columns="b"), tmp_path / "found")


def test_every_table_has_text_for_names_and_numbers_for_the_rest(tmp_path):
    features, labels = oracle.blobs(40, 4)
    names, out = np.array(["007", "NA", "=1", "1.0"])[labels], tmp_path / "out"
    first = dr_dask.run(features, out, labels=names, methods="none", folds=2, export="csv")
    assert first.table("confusions.csv")["percent_of_label"].dtype == float
    assert first.table("reduced.csv")["label"].tolist() == names.tolist()
    later = dr_dask.reduce(features, out, labels=names, dims=2, export="parquet", keep=1)
    assert later.table("reduced.parquet")["label"].tolist() == names.tolist()
    for name in ("accuracy", "embedding"):
        with pytest.raises(dr_dask.InputError, match="no longer has"):
            getattr(first, name)
