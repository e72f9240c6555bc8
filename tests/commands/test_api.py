import dask.array as da
import numpy as np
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
