"""Test sets, votes, recall and precisions, against scikit-learn, brute force and FAISS."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, normalize

import dr_dask
from tests import oracle
from tests.support import group, record, table

PRECISIONS = ["float32", "float16", "int8", "binary"]


@pytest.fixture(scope="module")
def sets():
    """Twelve classes, so that their order as numbers is not their order as text."""
    features, labels = oracle.blobs(700, 20, classes=12)
    features += np.random.default_rng(0).normal(size=features.shape) / 2
    return (features[:500], labels[:500]), (features[500:], labels[500:])


def held_out(sets, **options):
    (rows, labels), (test, truth) = sets
    return dr_dask.run(rows, labels=labels, test=test, test_labels=truth, quiet=True, **options)


def softmax_vote(rows, labels, queries, k, temperature=0.07):
    cosines = normalize(queries) @ normalize(rows).T
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
    weights = np.exp(np.take_along_axis(cosines, nearest, 1) / temperature)
    return np.array(
        [np.bincount(labels[some], own).argmax() for some, own in zip(nearest, weights, strict=True)]
    )


def predicted(weights, rows, labels, queries, k):
    if weights == "softmax":
        return softmax_vote(rows, labels, queries, k)
    return KNeighborsClassifier(k, weights=weights).fit(rows, labels).predict(queries)


def assert_scores_as_the_oracle(results, sets, weights):
    (rows, labels), (test, truth) = sets
    pca = PCA(results.accuracy.query("method == 'pca'").dims.max(), svd_solver="covariance_eigh").fit(rows)
    for row in results.accuracy.itertuples():
        old, new = (
            one if row.method == "none" else pca.transform(one)[:, : row.dims] for one in (rows, test)
        )
        right = predicted(weights, old, labels, new, row.vote) == truth
        assert row.accuracy == pytest.approx(100 * right.mean(), abs=1e-4), row


@pytest.mark.parametrize("weights", ["uniform", "distance", "softmax"])
def test_votes_on_a_test_set_equal_the_oracles(sets, weights):
    results = held_out(sets, methods="none,pca", dims="3,9", vote="1,4,20", weights=weights)
    assert len(results.accuracy) == 9 and results.data["features"].shape == (500, 20)
    assert_scores_as_the_oracle(results, sets, weights)

    (test, truth), chosen = sets[1], results.recommended
    again = dr_dask.predict(results, test, labels=truth, quiet=True)
    assert results.record["delivered"]["vote"] == chosen["vote"]
    for found in (
        results.predictions["predicted"],
        again.predictions["predicted"],
        results.model.predict(test),
    ):
        assert 100 * np.mean(found == truth) == pytest.approx(chosen["accuracy"], abs=1e-4)


@pytest.mark.parametrize("dtype", [int, str])
def test_predict_gives_the_winning_share_and_keeps_its_neighbours(sets, dtype):
    rows, labels, test = sets[0][0], sets[0][1].astype(dtype), sets[1][0]
    model = dr_dask.reduce(rows, labels=labels, method="none", vote=7, quiet=True)
    found = dr_dask.predict(model, test, neighbors=2, quiet=True).predictions
    classifier = KNeighborsClassifier(7).fit(rows, labels)
    assert (found["predicted"] == classifier.predict(test)).all()
    np.testing.assert_allclose(found["share"], classifier.predict_proba(test).max(axis=1))
    assert (found["predicted_2"] == labels[classifier.kneighbors(test)[1][:, 1]]).all()
    assert "neighbor_3" not in found
    alone = dr_dask.predict(model, test, vote=1, quiet=True).predictions
    assert (alone["predicted"] == labels[oracle.nearest(test, rows)[:, 0]]).all()


def test_votes_over_folds_and_a_sample_equal_scikit_learn(sets):
    rows, labels = sets[0]
    results = dr_dask.run(
        rows, labels=labels, methods="pca", dims=6, vote=5, folds=3, queries=200, quiet=True
    )
    pipeline = make_pipeline(PCA(6, svd_solver="full"), KNeighborsClassifier(5))
    expected = cross_val_predict(pipeline, rows, labels, cv=PredefinedSplit(results.results["fold"][:]))
    found = results.predictions
    assert len(found) == 200 and (found["predicted"] == expected[found["id"].astype(int)]).all()


def test_a_split_of_the_source_scores_as_a_test_set_does(dr, tmp_path):
    for split, count, seed in (("train", 45, 0), ("val", 15, 1), ("test", 6, 2)):
        oracle.photos(tmp_path / "photos" / split, count, seed=seed)
    options = ["--methods", "none,pca", "--dims", "1,2", "--size", 2]
    dr("run", tmp_path / "photos", "--out", tmp_path / "split", "--test-split", "val", *options)
    dr(
        "run",
        tmp_path / "photos/train",
        "--out",
        tmp_path / "two",
        "--test",
        tmp_path / "photos/val",
        *options,
    )
    assert table(tmp_path / "split/accuracy.csv") == table(tmp_path / "two/accuracy.csv")
    assert {row["id"].split("/")[0] for row in table(tmp_path / "split/predictions.csv")} == {"val"}
    assert record(tmp_path / "split")["queries"] == 15
    one, other = (group(tmp_path / name, "results")["embedding"][:] for name in ("split", "two"))
    assert len(one) == 45 and (one == other).all()
    again = dr("run", tmp_path / "photos", "--out", tmp_path / "split", "--test-split", "val", *options)
    assert "Nothing has changed" in again.stderr
    refused = dr("run", tmp_path / "photos", "--out", tmp_path / "no", "--test-split", "dev", status=2)
    assert "'train', 'val'" in refused.stderr


def test_the_run_tells_of_rows_in_no_split_and_of_splits_that_all_train(dr, sets, tmp_path):
    with_gaps(sets, tmp_path / "rows.csv", split=["train"] * 50 + ["val"] * 30 + [""] * 10)
    study = ["run", tmp_path / "rows.csv", "--missing", "mean", "--methods", "none", "--no-audit", "-q"]
    assert "10 rows are in no split" in dr(*study, "--out", tmp_path / "a", "--test-split", "val").stderr
    said = dr(*study, "--out", tmp_path / "b", "--test", tmp_path / "rows.csv").stderr
    assert "has 2 splits, and the rows of all are training rows" in said


def test_bad_studies_are_refused_before_any_fitting(sets, tmp_path):
    (rows, labels), (test, truth) = sets
    for options, words in [
        ({"test": test[:, :5], "test_labels": truth}, "--test: .* 5 features"),
        ({"test": test / 255, "test_labels": truth}, "test rows are on another scale"),
        ({"test": test, "test_labels": truth, "labels": None}, "needs labelled training rows"),
        ({"test": test, "score": "recall", "vote": 5}, "test rows have no labels"),
        ({"target_recall": 0.95}, "Write 95% or 0.95%"),
        ({"fail_below": "1"}, "Write 100% or 1%"),
        ({"labels": None, "fail_below": 90}, "--fail-below needs labels"),
        ({"test": test, "test_labels": truth + 1}, "no training row has: '12'"),
        ({"test": test}, "--test-labels"),
        ({"test": tmp_path / "absent.npy"}, "does not exist"),
        ({"test_split": "val"}, "no splits"),
        ({"vote": 460}, "--vote 460 needs as many training rows"),
        ({"score": "recall", "recall_at": 460}, "--recall-at 460"),
        ({"weights": "softmax", "metric": "euclidean"}, "cosine"),
        ({"labels": None, "score": "accuracy"}, "needs labels"),
        ({"labels": None, "methods": "lda"}, "needs labels"),
    ]:
        with pytest.raises(dr_dask.InputError, match=words):
            dr_dask.run(rows, tmp_path / "out", quiet=True, **{"labels": labels} | options)
        assert not (tmp_path / "out").exists()


def test_a_test_set_that_has_shrunk_is_refused(sets, tmp_path):
    held_out(sets, out=tmp_path / "out", methods="none")
    fewer = sets[0], tuple(part[:60] for part in sets[1])
    with pytest.raises(dr_dask.DrDaskError, match="60 rows, and has had 200"):
        held_out(fewer, out=tmp_path / "out", methods="none")


def coded(points, training, precision, scaling, metric):
    """The reduced rows as they are compared, with all that is fitted taken from the training rows."""
    points = points / (points[training].std(axis=0, ddof=1) if scaling == "whiten" else 1)
    points = normalize(points) if metric == "cosine" else points
    low, high = points[training].min(axis=0), points[training].max(axis=0)
    return {
        "float32": points,
        "float16": points.astype(np.float16),
        "int8": np.rint((points - (low + high) / 2) / ((high - low).max() / 254)).clip(-128, 127),
        "binary": points > points[training].mean(axis=0),
    }[precision].astype(float)


def nearest(points, test, training, k):
    return training[np.argsort(cdist(points[test], points[training]), axis=1, kind="stable")[:, :k]]


@pytest.mark.parametrize(("scaling", "metric"), [("none", "euclidean"), ("whiten", "cosine")])
def test_recall_equals_brute_force_at_every_method_and_precision(sets, scaling, metric):
    rows = sets[0][0][:240]
    options = {"precision": PRECISIONS, "scaling": scaling, "metric": metric, "recall_at": 5, "folds": 2}
    results = dr_dask.run(rows, dims="4,11", quiet=True, **options)
    fold, matrix, fidelity = results.results["fold"][:], results.results["rp/components"][:], results.fidelity
    assert ",".join(fidelity) == "method,dims,used_dims,precision,bytes,recall,ci_low,ci_high"
    assert fidelity["method"].unique().tolist() == ["none", "truncate", "pca", "rp", "fa"]
    for row in fidelity.itertuples():
        hits = 0
        for test, training in ((np.flatnonzero(fold == n), np.flatnonzero(fold != n)) for n in (0, 1)):
            weighted = rows / (rows[training].std(axis=0) if row.method == "fa" else 1)
            points = {"none": rows, "truncate": rows, "rp": rows @ matrix.T / np.sqrt(row.dims / 3)}.get(
                row.method
            )
            if points is None:
                points = PCA(svd_solver="full").fit(weighted[training]).transform(weighted)
            found = nearest(
                coded(points[:, : row.dims], training, row.precision, scaling, metric), test, training, 5
            )
            true = nearest(coded(rows, training, "float32", "none", metric), test, training, 5)
            hits += sum(len(set(one) & set(other)) for one, other in zip(found, true, strict=True))
        assert row.recall == pytest.approx(100 * hits / (5 * len(rows)), abs=1e-4), row
        assert row.ci_low <= row.recall <= row.ci_high
        assert row.bytes == np.ceil(
            row.dims * {"float32": 4, "float16": 2, "int8": 1}.get(row.precision, 1 / 8)
        )
    reaching = fidelity.query("recall >= 90")
    assert results.record["reaches_target"] == (scaling == "none")
    assert not len(reaching) or results.recommended["bytes"] == reaching["bytes"].min()


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_delivered_rows_reach_the_reported_recall_in_faiss(sets, precision):
    import faiss

    (rows, _), (test, _) = sets
    results = dr_dask.run(rows, test=test, methods="pca", dims=16, precision=precision, quiet=True)
    stored, asked = results.embedding.compute(), results.model.transform(test)
    assert stored.nbytes == len(rows) * results.recommended["bytes"]
    assert (results.model.transform(rows) == stored).all()
    is_binary = precision == "binary"
    index = faiss.IndexBinaryFlat(16) if is_binary else faiss.IndexFlatL2(16)
    index.add(stored if is_binary else stored.astype("float32"))
    found = index.search(asked if is_binary else asked.astype("float32"), 10)[1]
    true = oracle.nearest(test, rows, neighbors=10)
    recall = 10 * np.mean([len(set(one) & set(other)) for one, other in zip(found, true, strict=True)])
    assert recall == pytest.approx(results.recommended["recall"], abs=0.051)


def test_with_labels_recall_gives_both_tables(sets):
    results = held_out(sets, methods="pca", dims="2,12,19", score="recall", target_recall="50%")
    assert len(results.accuracy) == len(results.fidelity) == 3
    assert results.recommended["dims"] == results.fidelity.query("recall >= 50")["dims"].min() == 12


def test_recall_needs_no_labels_of_the_test_rows(sets):
    (rows, labels), (test, _) = sets
    options = {"methods": "pca,lda", "dims": "2,9", "target_recall": "0.5%"}
    results = dr_dask.run(rows, labels=labels, test=test, quiet=True, **options)
    assert results.fidelity.equals(held_out(sets, **options).fidelity) and "accuracy" not in results.record
    assert (results.predictions["predicted"] == results.model.predict(test)).all()
    page = Path(results, "report.html").read_text()
    assert "12 classes" in page and "labels to check" in page


def test_a_label_written_as_a_float_is_the_whole_number(sets, tmp_path):
    for name, (rows, labels), kind in (
        ("train", sets[0], int),
        ("ints", sets[1], int),
        ("floats", sets[1], float),
    ):
        frame = pd.DataFrame(rows).add_prefix("x").assign(label=labels.astype(kind))
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    ints, floats = (
        dr_dask.run(tmp_path / "train.csv", test=tmp_path / f"{name}.csv", methods="none", quiet=True)
        for name in ("ints", "floats")
    )
    assert floats.accuracy.equals(ints.accuracy) and floats.predictions.equals(ints.predictions)
    found = dr_dask.predict(ints, tmp_path / "floats.csv", quiet=True).record["predicted"]
    assert found["accuracy"] == found["accuracy_without_leaks"] == ints.recommended["accuracy"]


def test_pixels_up_to_one_are_not_searched_among_pixels_up_to_255(sets):
    rows, new = ((128 + 20 * one[0]).clip(0, 255).astype(np.uint8) for one in sets)
    for stored, wrong in ((rows, new / 255), (rows / 255, new)):
        model = dr_dask.reduce(stored, dims=5, quiet=True)
        for ask in (
            partial(dr_dask.predict, model),
            partial(dr_dask.reduce, model=model),
            model.model.transform,
        ):
            with pytest.raises(dr_dask.InputError, match="new rows are on another scale"):
                ask(wrong[:1])
    plain = dr_dask.reduce(rows, method="none", quiet=True).model
    assert (plain.kneighbors(new.astype(float))[1] == oracle.nearest(new, rows)).all()
    angles = dr_dask.reduce(rows, method="none", metric="cosine", quiet=True).model
    assert (angles.kneighbors(new / 255)[1] == angles.kneighbors(new)[1]).all()


def with_gaps(sets, path, **more):
    rows, labels = sets[0]
    gaps = np.where(np.random.default_rng(0).random(rows.shape) < 0.3, np.nan, rows)[:90, :5]
    frame = pd.DataFrame(gaps).add_prefix("x").assign(**more, label=np.array(["a", "b"])[labels[:90] % 2])
    frame.to_csv(path, index=False)
    return gaps, frame["label"].to_numpy()


@pytest.mark.parametrize(
    "options", [{}, {"queries": 40, "scaling": "minmax"}, {"queries": 80, "normalize": True}]
)
def test_missing_values_take_the_means_of_the_training_rows(sets, tmp_path, options):
    gaps, _ = with_gaps(sets, tmp_path / "gaps.csv")
    options |= {"missing": "mean", "methods": "none,pca", "dims": 3, "folds": 3, "quiet": True}
    results = dr_dask.run(tmp_path / "gaps.csv", **options).results
    for method, fold in ((method, fold) for method in ("none", "pca") for fold in range(3)):
        found, training = results[f"{method}/neighbor"][0, 0], np.flatnonzero(results["fold"][:] != fold)
        steps = [SimpleImputer(), *[PCA(3)][: method == "pca"], *[MinMaxScaler()][: "scaling" in options]]
        steps[1:1] = [Normalizer()][: "normalize" in options]
        points = make_pipeline(*steps).fit(gaps[training]).transform(gaps)
        test = np.flatnonzero((results["fold"][:] == fold) & (found >= 0))
        assert (found[test] == nearest(points, test, training, 1)[:, 0]).all()


@pytest.mark.parametrize("normalize", [False, True])
def test_a_test_splits_missing_values_take_the_training_splits_means(sets, tmp_path, normalize):
    import onnxruntime

    gaps, _ = with_gaps(sets, tmp_path / "gaps.csv", split=["train"] * 60 + ["test"] * 30)
    results = dr_dask.run(
        tmp_path / "gaps.csv",
        missing="mean",
        test_split="test",
        methods="none",
        normalize=normalize,
        quiet=True,
    )
    filled = (
        make_pipeline(SimpleImputer(), Normalizer() if normalize else None).fit(gaps[:60]).transform(gaps)
    )
    np.testing.assert_allclose(results.data["features"][:], filled[:60])
    np.testing.assert_allclose(results.model.transform(gaps[60:]), filled[60:], rtol=1e-6)
    [exported] = onnxruntime.InferenceSession(results.export(tmp_path / "m.onnx")).run(
        None, {"rows": gaps[60:].astype("f4")}
    )
    np.testing.assert_allclose(exported, filled[60:], rtol=1e-6)
    np.testing.assert_allclose(
        np.load(results.export(tmp_path / "m.npz"))["fill"], np.nanmean(gaps[:60], axis=0)
    )
    assert (results.results["none/neighbor"][0, 0] == oracle.nearest(filled[60:], filled[:60])[:, 0]).all()
