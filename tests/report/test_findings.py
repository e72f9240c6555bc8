"""Planted faults are found: wrong labels, duplicates and near-copies."""

import numpy as np
import pytest
from PIL import Image

from tests.report.samples import Page, archive, listed_rows, noise, resaved
from tests.support import group, table

QUICK = ("--methods", "none,pca", "--dims", "30")


@pytest.fixture(scope="module")
def coil(shared):
    with np.load(shared / "coil-100/coil-100_32x32.npz") as stored:
        return stored["images"], stored["labels"]


@pytest.mark.parametrize("methods", ["none", pytest.param("pca,lda", marks=pytest.mark.slow)])
def test_changed_labels_of_coil_are_suspected_and_its_poses_are_not_copies(dr, coil, tmp_path, methods):
    rng, (images, labels), out = np.random.default_rng(0), coil, tmp_path / "out"
    changed, labels = rng.choice(len(labels), 72, replace=False), labels.copy()
    labels[changed] = (labels[changed] - 1 + rng.integers(1, 100, 72)) % 100 + 1
    dr("run", archive(tmp_path / "a.npz", images, labels), "--out", out, "--methods", methods, "--dims", 30)
    suspects = listed_rows(out, "suspects")
    assert len(set(suspects)) == len(suspects) <= 3 * 72
    assert np.isin(changed, suspects).mean() >= 0.85
    assert len(table(out / "near_copies.csv")) < 0.02 * len(labels)


@pytest.mark.parametrize("options", [QUICK, ("--methods", "pca", "--dims", "30", "--scaling", "minmax")])
def test_resaved_jpegs_that_straddle_folds_are_counted_and_left_out_of_an_accuracy(
    dr, shared, tmp_path, options
):
    source, out = tmp_path / "faces", tmp_path / "out"
    for number, path in enumerate(sorted((shared / "orl-faces").glob("*/*.pgm"))[:120]):
        folder = source / str(number % 3)  # Labels that only a copy can give away.
        folder.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            image.save(folder / f"{number}.png")
            if number % 2:
                image.save(folder / f"{number}.jpg", quality=60)
    printed = " ".join(dr("run", source, "--out", out, "--folds", 3, "--size", 24, *options).stdout.split())

    rows = table(out / "predictions.csv")
    folds = {}
    for row in rows:
        folds.setdefault(row["id"][:-4], set()).add(row["fold"])
    straddling = {row["id"] for row in rows if len(folds[row["id"][:-4]]) == 2}
    assert {row["id"] for row in table(out / "near_copies.csv")} == straddling
    without = 100 * np.mean([row["label"] == row["predicted"] for row in rows if row["id"] not in straddling])
    for text in (printed, Page(out).text):
        assert f"Near-copies: {len(straddling)} of the 180 scored images" in text
        assert f"The accuracy without them is {without:.1f}%" in text


def test_jpegs_of_tiny_images_are_near_copies_too(dr, coil, tmp_path):
    images, labels, out = coil[0][::18], coil[1][::18], tmp_path / "out"
    source = archive(tmp_path / "a.npz", [*images, *map(resaved, images)], np.tile(labels, 2))
    dr("run", source, "--out", out, "--methods", "none", "--folds", 4)
    fold = group(out, "results")["fold"][:].reshape(2, -1)
    straddling = np.flatnonzero(np.tile(fold[0] != fold[1], 2))
    assert np.isin(straddling, listed_rows(out, "near_copies")).mean() > 0.95


@pytest.mark.parametrize("apart", [[], ["--no-group-duplicates"]])
def test_duplicates_are_counted_and_those_with_conflicting_labels_lead_the_suspects(dr, tmp_path, apart):
    images, labels, out = noise(60), np.arange(60) % 2, tmp_path / "out"
    images[[12, 14, 16, 18, 20]], images[31] = images[10], images[30]
    result = dr(
        "run", archive(tmp_path / "a.npz", images, labels), "--out", out, *QUICK, "--folds", 3, *apart
    )
    printed = " ".join(result.stdout.split())
    assert "8 images are identical to another, in 2 sets; 2 of them carry conflicting labels" in printed
    assert ("Each set shares a fold" in printed) == (not apart) == ("Near-copies" not in printed)
    assert listed_rows(out, "duplicates") == [30, 31, 10, 12, 14, 16, 18, 20]
    assert listed_rows(out, "suspects")[:2] == [30, 31]


def test_distances_are_those_of_the_stored_rows_whatever_the_method(dr, tmp_path):
    rows, out = np.random.default_rng(0).normal(size=(80, 6)), tmp_path / "out"
    rows[33] += 50
    source = archive(tmp_path / "a.npz", rows, np.arange(80) % 2)
    dr("run", source, "--out", out, "--methods", "rp", "--dims", 3, "--repeats", 1, "--folds", 3)
    far, neighbor = listed_rows(out, "outliers"), group(out, "results")["rp/neighbor"][0, 0]
    expected = np.linalg.norm(rows[far] - rows[neighbor[far]], axis=1)
    assert far[0] == 33
    assert [float(row["distance"]) for row in table(out / "outliers.csv")] == pytest.approx(expected, 1e-5)


@pytest.mark.slow
def test_a_models_rows_get_thumbnails_and_near_copies(dr, shared, tmp_path):
    pytest.importorskip("transformers", reason="needs the models extra")
    source, out = tmp_path / "photos", tmp_path / "out"
    for label in ("ants", "bees"):
        (source / label).mkdir(parents=True)
        for number, path in enumerate(sorted((shared / "photos" / label).iterdir())[:4]):
            with Image.open(path) as image:
                image.save(source / label / f"{number}.png", compress_level=1)
                image.reduce(2).save(source / label / f"{number}.jpg", quality=70)
    dr("run", source, "--out", out, "--features", "facebook/dinov2-small", "--methods", "none", "--folds", 4)
    fold = {row["id"]: row["fold"] for row in table(out / "predictions.csv")}
    straddling = {name for name in fold if fold[f"{name[:-4]}.png"] != fold[f"{name[:-4]}.jpg"]}
    assert straddling and {row["id"] for row in table(out / "near_copies.csv")} == straddling
    page = Page(out)
    assert "img" in page.tags and "--features" not in page.text
