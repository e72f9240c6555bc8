"""The stored neighbours and scores of whole runs, against scikit-learn and brute force."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import balanced_accuracy_score

from dr_dask.core.neighbors import mutual
from dr_dask.planning import tiling
from dr_dask.stages import answers
from tests import oracle
from tests.support import group, record, table


def expected(features, fold, reduce, dims, minmax=False):
    """(dims, row). `reduce(training rows)` gives every row's coordinates."""
    found = np.empty((len(dims), len(fold)), int)
    for held_out in np.unique(fold):
        test, train = np.flatnonzero(fold == held_out), np.flatnonzero(fold != held_out)
        points = reduce(features[train])
        if minmax:
            points = points / np.where(spread := np.ptp(points[train], axis=0), spread, 1)
        for at, k in enumerate(dims):
            found[at, test] = train[oracle.nearest(points[test, :k], points[train, :k])[:, 0]]
    return found


def by_pca(features, fitted_on=None):
    def reduce(training):
        pca = PCA(svd_solver="full").fit(training if fitted_on is None else fitted_on)
        return np.array([pca.components_ @ row for row in features - pca.mean_])

    return reduce


@pytest.fixture
def tiny_tiles(monkeypatch):
    """A grid of many tiles, pieces and blocks, as only millions of rows would otherwise get."""
    cut = tiling.cut
    monkeypatch.setattr(
        tiling, "cut", lambda *given: cut(*given)._replace(query_parts=2, reference_parts=3, piece=37)
    )


@pytest.mark.parametrize("scaling", ["none", "minmax"])
@pytest.mark.parametrize("fit", ["per-fold", "all-rows"])
def test_neighbours_equal_brute_force(dr, tmp_path, tiny_tiles, scaling, fit):
    features, labels = oracle.blobs(330, 30)
    features[200:230] = features[:30]
    labels[-2:] = 9
    source, out, dims = oracle.saved(tmp_path, features + 1e6, labels), tmp_path / "out", [1, 4, 17, 30]
    options = ["--scaling", scaling, "--fit", fit, "--folds", 4, "--repeats", 2, "--no-group-duplicates"]
    dr("run", source, "--out", out, "--methods", "none,pca,rp", "--dims", "1,4,17,30", *options)
    results, features = group(out, "results"), group(out, "data")["features"][:]
    fold, matrix, minmax = results["fold"][:], results["rp/components"][:], scaling == "minmax"
    pca = by_pca(features, features if fit == "all-rows" else None)
    projected = np.array([matrix @ row for row in features])
    assert (results["none/neighbor"][0] == expected(features, fold, lambda _: features, [30], minmax)).all()
    assert (results["pca/neighbor"][0] == expected(features, fold, pca, dims, minmax)).all()
    assert (results["rp/neighbor"][0] == expected(features, fold, lambda _: projected, dims, minmax)).all()


def test_scores_follow_from_the_neighbours(dr, tmp_path):
    features, labels = oracle.blobs(300, 12)
    labels[labels == 3] = 0
    out = tmp_path / "out"
    dr("run", oracle.saved(tmp_path, features, labels), "--out", out, "--dims", "2,5,40,95%", "--repeats", 3)
    results, rows = group(out, "results"), table(out / "accuracy.csv")
    assert (
        ",".join(rows[0])
        == "method,dims,used_dims,accuracy,sd,ci_low,ci_high,balanced_accuracy,vote,precision,bytes"
    )
    assert [row["used_dims"] for row in rows if row["dims"] in ("12", "40")] == ["12", "12", "12", "2", "12"]
    for row in rows:
        at = results[row["method"]].attrs["requested"].index(row["dims"])
        predicted = labels[results[f"{row['method']}/neighbor"][:, at]]
        each = 100 * (predicted == labels).mean(axis=1)
        balanced = 100 * np.mean([balanced_accuracy_score(labels, repeat) for repeat in predicted])
        assert float(row["accuracy"]) == pytest.approx(each.mean(), abs=1e-4)
        assert float(row["sd"]) == pytest.approx(each.std(ddof=1) if len(each) > 1 else 0, abs=1e-4)
        assert float(row["balanced_accuracy"]) == pytest.approx(balanced, abs=1e-4)
        assert float(row["ci_low"]) < float(row["accuracy"]) < float(row["ci_high"])


def test_dimensions_above_the_rank_and_fewer_rows_than_folds(dr, tmp_path):
    features, out = np.random.default_rng(0).normal(size=(7, 50)), tmp_path / "out"
    dr("run", oracle.saved(tmp_path, features, [0, 0, 0, 1, 1, 1, 2]), "--out", out, "--dims", "2,40")
    results = group(out, "results")
    assert results["pca/used_dims"][:].tolist() == [2, 5]
    assert (
        results["pca/neighbor"][0] == expected(features, results["fold"][:], by_pca(features), [2, 5])
    ).all()


@pytest.mark.parametrize("scaling", ["none", "minmax"])
def test_a_sample_gets_the_answers_of_the_full_search(dr, tmp_path, tiny_tiles, scaling):
    features, labels = oracle.blobs(600, 20)
    run = ["run", oracle.saved(tmp_path, features, labels), "--methods", "none,pca,rp", "--dims", "3,9"]
    run += ["--folds", 3, "--repeats", 2, "--scaling", scaling]
    dr(*run, "--out", tmp_path / "all")
    printed = dr(*run, "--out", tmp_path / "some", "--queries", 60).stdout
    whole, part = group(tmp_path / "all", "results"), group(tmp_path / "some", "results")
    asked = part["none/neighbor"][0, 0] >= 0
    assert asked.sum() == 60 and "sample of 60" in printed
    assert np.abs(np.bincount(labels[asked]) - np.bincount(labels) / 10).max() < 1
    for method in ("none", "pca", "rp"):
        assert (part[f"{method}/neighbor"][:] == np.where(asked, whole[f"{method}/neighbor"][:], -1)).all()
    assert [int(row["id"]) for row in table(tmp_path / "some/predictions.csv")] == np.flatnonzero(
        asked
    ).tolist()


@pytest.mark.parametrize("queries", [70_001, 66_000, 500])
def test_rows_in_several_blocks(dr, tmp_path, queries):
    from scipy.spatial import cKDTree

    features, labels = oracle.blobs(70_001, 3)
    out = tmp_path / "out"
    dr(
        "run",
        oracle.saved(tmp_path, features, labels),
        "--out",
        out,
        "--methods",
        "none",
        "--folds",
        2,
        "--queries",
        queries,
    )
    fold, found = group(out, "results")["fold"][:], group(out, "results")["none/neighbor"][0, 0]
    assert np.count_nonzero(found >= 0) == queries
    for held_out in (0, 1):
        test, train = (fold == held_out) & (found >= 0), np.flatnonzero(fold != held_out)
        assert (found[test] == train[cKDTree(features[train]).query(features[test])[1]]).all()
    assert [int(row["neighbor"]) for row in table(out / "predictions.csv")] == found[found >= 0].tolist()
    assert (group(out, "results")["embedding"][:] == features.astype(np.float32)).all()


def test_the_same_bytes_on_any_cluster(dr, tmp_path):
    features, labels = oracle.blobs(9000, 400)
    run = [
        "run",
        oracle.saved(tmp_path, features, labels),
        "--folds",
        3,
        "--repeats",
        1,
        "--dims",
        "5,60,95%",
    ]
    dr(*run, "--out", tmp_path / "small", "--workers", 1, "--memory-limit", "550MB")
    dr(*run, "--out", tmp_path / "large", "--workers", 2, "--memory-limit", "4GB")
    assert record(tmp_path / "small")["recommended"] == record(tmp_path / "large")["recommended"]
    for name in ("accuracy.csv", "best.csv", "predictions.csv"):
        assert (tmp_path / "small" / name).read_bytes() == (tmp_path / "large" / name).read_bytes()


@pytest.mark.parametrize("sides", [1, 3])
def test_embeddings_meet_each_pair_once_and_equal_brute_force(dr, tmp_path, monkeypatch, sides):
    random, met = np.random.default_rng(0), []
    features = random.normal(size=(700, 130)).astype("f4")
    features[600:] = features[:100]
    monkeypatch.setattr(tiling, "MUTUAL_ROWS", 1)
    monkeypatch.setattr(answers, "FEW_ROWS", 128)
    cut, search = tiling.mutual_cut, mutual.mutual
    monkeypatch.setattr(
        tiling, "mutual_cut", lambda *given: cut(*given)._replace(query_parts=sides, reference_parts=sides)
    )
    monkeypatch.setattr(mutual, "mutual", lambda *given: met.append(given) or search(*given))
    source, out = oracle.saved(tmp_path, features, random.integers(3, size=700)), tmp_path / "out"
    dr("run", source, "--out", out, "--methods", "none", "--vote", "1,5", "--no-group-duplicates")
    results = group(out, "results")
    assert len(met) == sides * (sides + 1) // 2
    assert (
        results["none/neighbor"][0] == expected(features, results["fold"][:], lambda _: features, [130])
    ).all()


@pytest.mark.parametrize(("true", "reduced"), [(128, 32), (32, 128)])
def test_recall_waits_for_the_true_neighbours_of_its_own_block(dr, tmp_path, monkeypatch, true, reduced):
    np.save(source := tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(600, 12)))
    options = "--methods", "truncate", "--dims", "4,8", "--no-audit"
    dr("run", source, "--out", tmp_path / "whole", *options)
    monkeypatch.setattr(answers, "block_rows", lambda dims, _: true if dims == 1 else reduced)
    dr("run", source, "--out", tmp_path / "cut", *options)
    assert (tmp_path / "cut/fidelity.csv").read_text() == (tmp_path / "whole/fidelity.csv").read_text()
