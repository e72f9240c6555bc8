"""Planted faults are found: wrong labels, duplicates and rows of another kind."""

import numpy as np
import pytest
from PIL import Image

import dr_dask
from tests.audit.pictures import fashion
from tests.oracle import blobs
from tests.report.samples import Page, archive, listed_rows, noise
from tests.support import record, table

QUICK = ("--methods", "none,pca", "--dims", "30")


@pytest.fixture(scope="module")
def coil(shared):
    with np.load(shared / "coil-100/coil-100_32x32.npz") as stored:
        return stored["images"], stored["labels"]


@pytest.mark.slow
def test_changed_labels_of_coil_are_suspected_and_its_poses_are_not_one_set(dr, coil, tmp_path):
    rng, (images, labels), out = np.random.default_rng(0), coil, tmp_path / "out"
    changed, labels = rng.choice(len(labels), 72, replace=False), labels.copy()
    labels[changed] = (labels[changed] - 1 + rng.integers(1, 100, 72)) % 100 + 1
    dr("run", archive(tmp_path / "a.npz", images, labels), "--out", out, "--methods", "none")
    suspects = listed_rows(out, "suspects")
    assert len(set(suspects)) == len(suspects) <= 3 * 72
    assert np.isin(changed, suspects).mean() >= 0.85
    assert record(out)["expected_accuracy"] > 96


@pytest.mark.slow
def test_garments_keep_their_accuracy_and_changed_labels_lead_the_suspects(tmp_path):
    rng, (images, true) = np.random.default_rng(0), fashion()
    changed, labels = rng.choice(10_000, 200, replace=False), true.copy()
    labels[changed] = (labels[changed] + rng.integers(1, 10, 200)) % 10
    found = dr_dask.run(images, labels=labels, out=tmp_path, methods="none")
    first = found.table("suspects")[:200]
    rows = first.id.astype(int).to_numpy()
    assert np.isin(rows, changed).sum() >= 140 and first.score.is_monotonic_decreasing
    assert np.mean((first.suggested == true[rows])[np.isin(rows, changed)]) > 0.8
    plain = dr_dask.run(
        images, labels=labels, out=tmp_path, methods="none", group_duplicates=False, audit=False
    )
    assert abs(plain.recommended["accuracy"] - found.recommended["accuracy"]) < 0.5


def test_faces_and_blanks_among_garments_lead_the_outliers_without_labels(shared, tmp_path):
    faces = [Image.open(path).resize((28, 28)) for path in sorted((shared / "orl-faces").glob("*/*.pgm"))[:7]]
    images = np.concatenate([faces, np.zeros((3, 28, 28), np.uint8), fashion()[0][:2483]])
    found = dr_dask.run(images, out=tmp_path, methods="rp", dims=2, queries=2493, folds=2)
    assert set(found.table("outliers").id[:30].astype(int)) >= set(range(10))


@pytest.mark.parametrize("features", [10, 200])
def test_rows_of_features_have_suspects_and_outliers_too(tmp_path, features):
    rng, (rows, true) = np.random.default_rng(0), blobs(600, features)
    rows, labels = rows + 3 * np.eye(features)[true], true.copy()
    labels[:10], rows[10:20] = (
        (true[:10] + 1) % 4,
        4 * rng.normal(size=features) + rng.normal(size=(10, features)) / 9,
    )
    found = dr_dask.run(rows, labels=labels, out=tmp_path, methods="none", folds=2)
    suspects, outliers = found.table("suspects").set_index("id"), found.table("outliers")
    assert suspects.suggested[list(map(str, range(10)))].tolist() == true[:10].tolist() and len(suspects) < 25
    assert set(outliers.id[:10].astype(int)) == set(range(10, 20))
    apart = np.linalg.norm(rows[outliers.id.astype(int)] - rows[outliers.neighbor.astype(int)], axis=1)
    assert outliers.distance.tolist() == pytest.approx(apart, 1e-5)


@pytest.mark.parametrize("apart", [[], ["--no-group-duplicates"]])
def test_duplicates_are_counted_and_those_with_conflicting_labels_lead_the_suspects(dr, tmp_path, apart):
    images, labels, out = noise(60), np.arange(60) % 2, tmp_path / "out"
    images[[12, 14, 16, 18, 20]], images[31] = images[10], images[30]
    result = dr(
        "run", archive(tmp_path / "a.npz", images, labels), "--out", out, *QUICK, "--folds", 3, *apart
    )
    printed = " ".join(result.stdout.split())
    assert "8 images are identical to another, in 2 sets; 2 of them carry conflicting labels" in printed
    assert ("Each set shares a fold" in printed) == (not apart)
    assert listed_rows(out, "duplicates") == [30, 31, 10, 12, 14, 16, 18, 20]
    assert listed_rows(out, "suspects")[:2] == [30, 31]


def test_no_audit_skips_the_lists_and_changes_no_score(dr, tmp_path):
    images = noise(60)
    images[30:] = images[:30] ^ 1
    source = archive(tmp_path / "a.npz", images, np.arange(60) % 3)
    dr("run", source, "--out", tmp_path / "with", *QUICK, "--folds", 2)
    dr("run", source, "--out", tmp_path / "without", *QUICK, "--folds", 2, "--no-audit")
    whole, bare = record(tmp_path / "with"), record(tmp_path / "without")
    assert all(whole[name] == bare[name] for name in ("accuracy", "expected_accuracy", "notes"))
    lists = {"suspects", "outliers", "duplicates", "near_copies", "clean"}
    assert set(whole["files"]) - set(bare["files"]) == {f"{name}.csv" for name in lists}
    assert 'class="card"' not in Page(tmp_path / "without").source


@pytest.mark.slow
def test_a_models_rows_get_thumbnails_and_near_copies(dr, shared, tmp_path):
    pytest.importorskip("transformers", reason="needs the models extra")
    source, out = tmp_path / "photos", tmp_path / "out"
    for label in ("ants", "bees"):
        (source / label).mkdir(parents=True)
        for number, path in enumerate(sorted((shared / "photos" / label).iterdir())[:4]):
            with Image.open(path) as image:
                image.save(source / label / f"{number}a.png", compress_level=1)
                image.reduce(2).save(source / label / f"{number}b.jpg", quality=70)
    dr("run", source, "--out", out, "--features", "facebook/dinov2-small", "--methods", "none", "--folds", 4)
    fold = {row["id"]: row["fold"] for row in table(out / "predictions.csv")}
    assert all(fold[f"{name[:-5]}a.png"] == fold[f"{name[:-5]}b.jpg"] for name in fold)
    sets = {(row["set"], row["id"][:-5]) for row in table(out / "near_copies.csv")}
    assert len(sets) == len({number for number, _ in sets}) == 8
    page = Page(out)
    assert "img" in page.tags and "--features" not in page.text


@pytest.mark.parametrize("rows", [3000, 400])
def test_a_survey_s_rarer_answers_are_no_outliers_and_a_mistyped_one_is(dr, tmp_path, rows):
    answers = np.random.default_rng(0).normal(3, 1, (rows, 3)).round().clip(1, 5)
    answers[7, 0] = 11
    lines = [f"{a},{b},{c},{'yes' if row % 2 else 'no'}" for row, (a, b, c) in enumerate(answers)]
    (tmp_path / "survey.csv").write_text("\n".join(["a,b,c,label", *lines]))
    dr("run", tmp_path / "survey.csv", "--out", tmp_path / "out", "--methods", "none", "--folds", 2)
    assert [row["id"] for row in table(tmp_path / "out/outliers.csv") if row["flagged"] == "yes"] == ["8"]
