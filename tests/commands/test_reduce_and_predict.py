import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import eye
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from tests import oracle
from tests.support import group, record, table

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


@pytest.fixture
def halves(tmp_path):
    features, labels = oracle.blobs(500, 24)
    old, new = (features[:400], labels[:400]), (features[400:], labels[400:])
    return old, new, oracle.saved(tmp_path, *old, "old.npz"), oracle.saved(tmp_path, *new, "new.npz")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_reduce_needs_no_labels(dr, tmp_path, kind):
    features, out = oracle.blobs(300, 20)[0], tmp_path / "out"
    np.save(tmp_path / "rows.npy", features)
    dr("reduce", tmp_path / "rows.npy", "--out", out, "--method", "pca", "--dims", 6, "--export", kind)
    embedding = group(out, "results")["embedding"][:]
    np.testing.assert_allclose(embedding, PCA(6, svd_solver="full").fit_transform(features), atol=1e-5)
    exported = getattr(pd, f"read_{kind}")(out / f"reduced.{kind}")
    assert list(exported) == ["id", "c1", "c2", "c3", "c4", "c5", "c6"]
    assert (exported.iloc[:, 1:].to_numpy(np.float32) == embedding).all()
    assert "label" in dr("reduce", tmp_path / "rows.npy", "--out", out, "--method", "lda", status=2).stderr


def test_a_random_projection_keeps_distances_on_average(dr, tmp_path):
    features = np.random.default_rng(0).normal(size=(50, 800))
    np.save(tmp_path / "rows.npy", features)
    dr("reduce", tmp_path / "rows.npy", "--out", tmp_path / "out", "--method", "rp", "--dims", 200)
    embedding = group(tmp_path / "out", "results")["embedding"][:]
    assert np.linalg.norm(embedding) == pytest.approx(np.linalg.norm(features), rel=0.03)


@pytest.mark.parametrize("options", [["pca"], ["rp"], ["fa-ml"], ["lda", "--scaling", "minmax"]])
def test_a_stored_model_leaves_unchanged_images_as_they_were(dr, tmp_path, options):
    photos, first, nightly = oracle.photos(tmp_path / "photos", 30), tmp_path / "first", tmp_path / "nightly"
    dr("reduce", photos, "--out", first, "--dims", 2, "--size", 8, "--method", *options)
    before = dict(
        zip(group(first, "data")["id"][:].tolist(), group(first, "results")["embedding"][:], strict=True)
    )
    oracle.photos(photos, 7, seed=1)
    dr("reduce", photos, "--out", nightly, "--model", first)
    shutil.rmtree(first)
    oracle.photos(photos, 5, seed=2)
    dr("reduce", photos, "--out", nightly, "--model", nightly)
    after = dict(
        zip(group(nightly, "data")["id"][:].tolist(), group(nightly, "results")["embedding"][:], strict=True)
    )
    assert len(after) == 42 and record(nightly)["counts"]["decoded"] == 5
    assert all((after[name] == vector).all() for name, vector in before.items())
    assert (
        "--size" in dr("reduce", photos, "--out", nightly, "--model", nightly, "--size", 16, status=2).stderr
    )


def test_predict_agrees_with_a_scikit_learn_pipeline(dr, tmp_path, halves):
    old, new, old_file, new_file = halves
    model, out = tmp_path / "model", tmp_path / "out"
    dr("run", old_file, "--out", model, "--methods", "pca,lda", "--dims", "3,12")
    printed = dr(
        "predict", model, new_file, "--out", out, "--method", "pca", "--dims", 7, "--neighbors", 3
    ).stdout
    pipeline = make_pipeline(PCA(7, svd_solver="full"), KNeighborsClassifier(1)).fit(*old)
    distances, rows = pipeline[1].kneighbors(pipeline[0].transform(new[0]), 3)
    found = pd.read_csv(out / "predictions.csv")
    assert (found["predicted"] == pipeline.predict(new[0])).all() and (found["label"] == new[1]).all()
    assert (found[["neighbor", "neighbor_2", "neighbor_3"]].to_numpy() == rows).all()
    assert (group(out, "results")["neighbor"][:] == rows).all()
    np.testing.assert_allclose(found[["distance", "distance_2", "distance_3"]], distances)
    assert f"Accuracy: {100 * pipeline.score(*new):.2f}%" in printed

    assert "another --out" in dr("reduce", new_file, "--model", model, "--out", model, status=2).stderr
    dr("predict", model, new_file, "--out", out)
    assert record(out)["delivered"] == record(model)["delivered"]
    dr("predict", model, new_file, "--out", out, "--method", "none")
    assert (group(out, "results")["neighbor"][:] == oracle.nearest(new[0], old[0])).all()


@pytest.mark.parametrize("options", [["--method", "rp"], ["--method", "fa", "--scaling", "minmax"]])
def test_predict_after_an_unlabelled_reduce_searches_its_embedding(dr, tmp_path, halves, options):
    np.save(tmp_path / "old.npy", halves[0][0])
    np.save(tmp_path / "new.npy", halves[1][0])
    dr("reduce", tmp_path / "old.npy", "--out", tmp_path / "model", "--dims", 5, *options)
    printed = dr(
        "predict", tmp_path / "model", tmp_path / "new.npy", "--out", tmp_path / "out", "--neighbors", 500
    ).stdout
    old, new = (group(tmp_path / name, "results") for name in ("model", "out"))
    apart = np.sqrt(oracle.squared_distances(new["embedding"][:], old["embedding"][:]))
    np.testing.assert_allclose(new["distance"][:], np.sort(apart), atol=1e-5)
    assert "Accuracy" not in printed and table(tmp_path / "out/predictions.csv")[0]["predicted"] == ""


def test_predict_takes_rows_of_another_type(dr, tmp_path):
    old = np.random.default_rng(0).uniform(0, 255, (60, 9))
    new = old[::-1].astype(np.uint8)
    np.save(tmp_path / "old.npy", old)
    np.save(tmp_path / "new.npy", new)
    dr("reduce", tmp_path / "old.npy", "--out", tmp_path / "model")
    dr("predict", tmp_path / "model", tmp_path / "new.npy", "--out", tmp_path / "out", "--method", "none")
    assert (group(tmp_path / "out", "results")["neighbor"][:] == oracle.nearest(new, old)).all()


def test_predict_reads_images_with_the_stored_recipe(dr, tmp_path):
    dr(
        "run",
        oracle.photos(tmp_path / "photos", 30),
        "--out",
        tmp_path / "model",
        "--size",
        12,
        "--methods",
        "pca",
    )
    new = oracle.photos(tmp_path / "new", 9, seed=1)
    assert "(9 of 9 right)" in dr("predict", tmp_path / "model", new, "--out", tmp_path / "out").stdout
    years = oracle.photos(tmp_path / "years", 4, ["2024", "2025"])
    assert "Accuracy" not in dr("predict", tmp_path / "model", years, "--out", tmp_path / "out").stdout
    dr("predict", tmp_path / "model", new / "dog", "--out", tmp_path / "out")
    assert [(row["label"], row["predicted"]) for row in table(tmp_path / "out/predictions.csv")] == [
        ("", "dog")
    ] * 3


def test_what_predict_refuses(dr, tmp_path, halves):
    model, out, new = tmp_path / "model", tmp_path / "out", halves[3]
    dr("reduce", halves[2], "--out", model, "--dims", 4)
    dr("ingest", new, "--out", tmp_path / "rows")
    narrow = oracle.saved(tmp_path, *oracle.blobs(10, 5))
    for arguments, words in [
        ([model, new, "--out", model], "another --out"),
        ([model, new, "--out", out, "--method", "lda"], "no lda model"),
        ([model, new, "--out", out, "--dims", 5], "up to 4"),
        ([model, new, "--out", out, "--dims", "2,3"], "one number"),
        ([model, narrow, "--out", out], "24"),
        ([tmp_path / "rows", new, "--out", out], "holds no model"),
        ([model, tmp_path / "rows", "--out", out], "is an output folder"),
        (["", new, "--out", out], "first takes"),
        ([tmp_path / "nowhere", new, "--out", out], "does not exist"),
    ]:
        assert words in dr("predict", *arguments, status=2).stderr
    assert not out.exists()
    (model / record(model)["data"] / "features/c/0/0").unlink()
    assert "features/c/0/0 is missing" in dr("predict", model, new, "--out", out, status=1).stderr


def test_an_empty_model_path_does_not_mean_fit_again(dr, tmp_path, halves):
    assert (
        "--model is empty"
        in dr("reduce", halves[2], "--out", tmp_path / "out", "--model", "", status=2).stderr
    )


def test_predict_searches_the_rows_of_an_ingest(dr, tmp_path, halves):
    old, new, old_file, new_file = halves
    dr("ingest", old_file, "--out", tmp_path / "rows")
    dr("predict", tmp_path / "rows", new_file, "--out", tmp_path / "out", "--method", "none")
    assert (group(tmp_path / "out", "results")["neighbor"][:] == oracle.nearest(new[0], old[0])).all()


def test_no_reduction_keeps_the_stored_scaling(dr, tmp_path, halves):
    old, new, old_file, new_file = halves
    dr("reduce", old_file, "--out", tmp_path / "model", "--dims", 2, "--scaling", "minmax")
    dr("predict", tmp_path / "model", new_file, "--out", tmp_path / "out", "--method", "none")
    span = np.ptp(old[0], axis=0)
    expected = oracle.nearest(new[0] / span, old[0] / span)
    assert (group(tmp_path / "out", "results")["neighbor"][:] == expected).all()
    dr("reduce", new_file, "--out", tmp_path / "copy", "--model", tmp_path / "model", "--method", "none")
    dr("reduce", old_file, "--out", tmp_path / "again", "--model", tmp_path / "copy")
    np.testing.assert_allclose(group(tmp_path / "again", "results")["embedding"], old[0] / span, rtol=1e-6)


def test_what_cannot_be_had_as_asked_is_said(dr, tmp_path):
    features, labels = oracle.blobs(20, 6)
    old, new = (
        oracle.saved(tmp_path, features, labels),
        oracle.saved(tmp_path, features, labels + 1, "new.npz"),
    )
    model, out = tmp_path / "model", tmp_path / "out"
    assert "gives 6 dimensions for these rows, not 9" in dr("reduce", old, "--out", model, "--dims", 9).stderr
    said = dr("predict", model, new, "--out", out, "--method", "none", "--dims", 2, "--neighbors", 30).stderr
    assert all(words in said for words in ("all 6 features", "Only 20 rows", "the label '4'"))
    dr("reduce", old, "--out", model, "--method", "none")
    assert "unreduced" in dr("predict", model, new, "--out", out, "--dims", 2, status=2).stderr


def test_a_copied_model_keeps_the_options_that_made_it(dr, tmp_path):
    photos, first, nightly = oracle.photos(tmp_path / "photos", 9), tmp_path / "first", tmp_path / "nightly"
    recipe = ["--size", 4, "--color", "--normalize", "--resize", "pad"]
    dr("reduce", photos, "--out", first, "--dims", 2, *recipe)
    dr("reduce", photos, "--out", nightly, "--model", first)
    job = record(nightly)["job"]
    assert (job["size"], job["color"], job["normalize"], job["resize"]) == ([4, 4], True, True, "pad")
    dr("reduce", photos, "--out", nightly, "--model", nightly, *recipe)
    assert (
        "--color" in dr("reduce", photos, "--out", nightly, "--model", nightly, "--no-color", status=2).stderr
    )


def test_new_rows_are_filled_as_the_stored_ones_were_unless_told_otherwise(dr, tmp_path):
    (tmp_path / "old.csv").write_text("a,b,class\n1.5,2,x\n99,7,y\n2.5,4,x\n5,9,y\n")
    (tmp_path / "new.csv").write_text("b,a\n7,99\n2,1.5\n")
    dr("reduce", tmp_path / "old.csv", "--out", tmp_path / "model", "--na-values", 99, "--missing", "mean")
    predict = ["predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out"]
    dr(*predict)
    assert group(tmp_path / "out", "data")["features"][:].tolist() == [[3, 7], [1.5, 2]]
    assert "--missing" in dr(*predict, "--missing", "error", status=2).stderr


@pytest.mark.slow
@pytest.mark.skipif(not FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist, or FASHION_MNIST")
def test_fashion_mnist(dr, tmp_path):
    train, test = (
        [FASHION / f"{part}-images-idx3-ubyte.gz", "--labels", FASHION / f"{part}-labels-idx1-ubyte.gz"]
        for part in ("train", "t10k")
    )
    model, out = tmp_path / "model", tmp_path / "out"
    dr("reduce", *train, "--out", model, "--dims", 40)
    assert "(8,497 of 10,000 right)" in dr("predict", model, *test, "--out", out, "--method", "none").stdout
    dr("predict", model, *test, "--out", out)
    old, new = group(model, "data"), group(out, "data")
    pipeline = make_pipeline(PCA(40, svd_solver="full"), KNeighborsClassifier(1))
    predicted = pipeline.fit(old["features"][:], old["label"][:]).predict(new["features"][:])
    assert (pd.read_csv(out / "predictions.csv")["predicted"] == predicted).all()


@pytest.mark.slow
@pytest.mark.skipif(not FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist, or FASHION_MNIST")
def test_votes_on_fashion_mnists_own_split(dr, tmp_path):
    files = {
        f"--{flag}": FASHION / f"{part}-{kind}-ubyte.gz"
        for part, flags in (("train", ("source", "labels")), ("t10k", ("test", "test-labels")))
        for kind, flag in zip(("images-idx3", "labels-idx1"), flags, strict=True)
    }
    out, accuracy = tmp_path / "out", {}
    options = [
        "--methods",
        "none,pca",
        "--dims",
        30,
        "--vote",
        "1,5,20",
        "--no-audit",
        "--no-group-duplicates",
    ]
    for weights in ("uniform", "distance", "softmax"):
        dr(
            "run",
            *(part for pair in files.items() for part in pair),
            "--out",
            out,
            "--weights",
            weights,
            *options,
        )
        rows = record(out)["accuracy"]
        accuracy |= {(weights, row["method"], row["vote"]): row["accuracy"] for row in rows}
    assert accuracy["uniform", "none", 1] == 84.97

    train, test = (group(out, name) for name in ("data", "test"))
    pixels, labels = [one["features"][:].astype(float) for one in (train, test)], train["label"][:]
    spaces = {"none": pixels, "pca": list(map(PCA(30).fit(pixels[0]).transform, pixels))}
    expected = {}
    for method, (old, new) in spaces.items():
        graph = NearestNeighbors().fit(old).kneighbors_graph(new, 20, "distance")
        apart, rows = NearestNeighbors().fit(normalize(old)).kneighbors(normalize(new), 20)
        for k in (1, 5, 20):
            for weights in ("uniform", "distance"):
                voting = KNeighborsClassifier(k, weights=weights, metric="precomputed")
                expected[weights, method, k] = voting.fit(eye(len(old), format="csr"), labels).predict(graph)
            weighed = np.exp((1 - apart[:, :k, None] ** 2 / 2) / 0.07) * np.eye(10)[labels[rows[:, :k]]]
            expected["softmax", method, k] = weighed.sum(axis=1).argmax(axis=1)
    assert accuracy == {
        key: pytest.approx(100 * np.mean(one == test["label"][:])) for key, one in expected.items()
    }
