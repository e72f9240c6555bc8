"""Copies and luck do not flatter the headline."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dr_dask
from tests.audit import pictures
from tests.audit.pictures import fashion, stored
from tests.oracle import photos
from tests.report.samples import Page, noise
from tests.support import record, table

slow = pytest.mark.slow


def is_chance(results):
    low, high = results.record["expected_interval"]
    return low <= 50 <= high and not results.record["beats_guessing"]


@pytest.fixture(scope="module")
def garments():
    return [Image.fromarray(image) for image in fashion()[0][:300]]


def triples(garments, change):
    rng = np.random.default_rng(0)
    images = stored([copy for one in garments for copy in (one, change(one, rng), change(one, rng))])
    return images, rng.permutation(len(garments)).repeat(3) % 2


@pytest.mark.parametrize(
    "change",
    ["resaved", *(pytest.param(name, marks=slow) for name in ("turned", "lit", "mirrored", "cropped"))],
)
def test_copies_with_random_labels_score_as_chance(garments, tmp_path, change):
    """One draw of labels falls outside its own interval one time in ten, so three are averaged."""
    (images, labels), rng, found = triples(garments, getattr(pictures, change)), np.random.default_rng(1), []
    for drawn in (labels, *(rng.permutation(labels[::3]).repeat(3) for _ in range(2))):
        options = {"labels": drawn, "out": tmp_path, "methods": "none", "audit": False}
        results = dr_dask.run(images, **options)
        own, nearest = (results.predictions[name].astype(int) // 3 for name in ("id", "neighbor"))
        assert np.mean(own == nearest) < 0.02 and not results.record["beats_guessing"]
        found.append(results.record["expected_interval"])
    low, high = np.mean(found, axis=0)
    assert low <= 50 <= high
    if change == "resaved":
        assert dr_dask.run(images, **options, group_duplicates=False).recommended["accuracy"] > 95


def test_a_sample_s_copies_join_its_folds_though_they_are_not_scored(garments, tmp_path):
    images, labels = triples(garments, pictures.resaved)
    images[1::3] = images[::3]
    results = dr_dask.run(images, labels=labels, out=tmp_path, methods="none", queries=200)
    fold, scored = results.results["fold"][:].reshape(-1, 3), results.predictions.id.astype(int) // 3
    assert is_chance(results) and not np.ptp(fold[scored], axis=1).any()


@pytest.mark.parametrize("kind", ["patients", "repeats"])
def test_a_table_s_repeats_with_random_labels_score_as_chance(dr, tmp_path, kind):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(200, 6)).round(3).repeat(4, axis=0), columns=list("abcdef"))
    if kind == "patients":
        frame += rng.normal(0, 0.01, frame.shape)
        frame.insert(0, "patient_id", [f"p{number // 4}" for number in range(800)])
    frame.assign(label=rng.permutation(200).repeat(4) % 2).to_csv(tmp_path / "a.csv", index=False)
    dr("run", tmp_path / "a.csv", "--out", tmp_path / "out", "--methods", "none")
    assert is_chance(dr_dask.open(tmp_path / "out"))


def test_a_survey_s_repeats_are_chance_and_stay(dr, tmp_path):
    answers = np.random.default_rng(0).integers(1, 4, (600, 3))
    frame = pd.DataFrame(answers, columns=list("abc")).assign(label=answers.sum(axis=1) % 2)
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert "by chance" in dr("run", tmp_path / "a.csv", "--out", tmp_path / "out", "--methods", "none").stdout
    assert record(tmp_path / "out")["expected_accuracy"] == 100
    assert {row["keep"] for row in table(tmp_path / "out/clean.csv")} == {"true"}


@pytest.mark.parametrize(("count", "spread"), [(6, 50), (60, 50), (8, 2), (60, 2)])
def test_classes_of_one_pattern_and_noise_still_score(tmp_path, count, spread):
    patterns = np.random.default_rng(0).integers(60, 200, (2, 4, 4)).repeat(8, 1).repeat(8, 2)
    labels = np.arange(count) % 2
    images = patterns[labels] + np.random.default_rng(1).integers(-spread, spread, (count, 32, 32))
    results = dr_dask.run(images.astype(np.uint8), labels=labels, out=tmp_path, methods="none", audit=False)
    assert results.recommended["accuracy"] == 100


@slow
def test_sixty_images_are_expected_to_score_as_new_ones_do(tmp_path):
    (images, labels), rng, gaps = fashion(), np.random.default_rng(0), []
    tops = np.flatnonzero(np.isin(labels, [2, 4, 6]))
    small = images[:, ::2, ::2].reshape(len(images), -1)
    for draw in range(30):
        own, new = np.split(rng.permutation(tops), [60])
        options = {"methods": "none,pca,rp", "dims": range(1, 36), "repeats": 1, "folds": 5, "audit": False}
        results = dr_dask.run(small[own], labels=labels[own], out=tmp_path / str(draw), seed=draw, **options)
        on_new = 100 * np.mean(results.model.predict(small[new]) == labels[new])
        gaps.append([results.recommended["accuracy"] - on_new, results.record["expected_accuracy"] - on_new])
    plain, expected = np.mean(gaps, axis=0)
    assert plain > 3 and -5 <= expected <= 2


def test_leaked_test_rows_are_listed_and_left_out_of_the_headline(garments, tmp_path):
    rng = np.random.default_rng(0)
    labels, training = rng.permutation(300) % 2, stored(garments[:200])
    copied = [*garments[:30], *(pictures.mirrored(one, rng) for one in garments[30:40])]
    copied += [pictures.resaved(one, rng) for one in garments[40:100]]
    test, truth = stored(copied + garments[200:]), np.concatenate([labels[:100], labels[200:]])
    out, options = tmp_path / "out", {"labels": labels[:200], "methods": "none"}
    results = dr_dask.run(training, test=test, test_labels=truth, out=out, **options)
    leaks, answers = results.table("leaks"), results.predictions
    assert list(leaks) == ["id", "twin", "distance", "kind"]
    assert (
        leaks.id[:100].tolist() == leaks.twin[:100].tolist() == list(map(str, range(100)))
        and len(leaks) < 103
    )
    assert leaks.kind[:100].tolist() == ["identical"] * 30 + ["near-copy"] * 70
    assert leaks.distance[30:100].tolist() == pytest.approx(
        np.linalg.norm(test[30:100] - 1.0 * training[30:100], axis=(1, 2)), 1e-5
    )
    without = 100 * (answers.label == answers.predicted)[~answers.id.isin(leaks.id)].mean()
    assert results.record["expected_accuracy"] == pytest.approx(without, abs=1e-3) and is_chance(results)
    assert f"({results.recommended['accuracy']:.1f}% with them)" in results.record["headline"]

    predicted = dr_dask.predict(out, test, labels=truth, out=tmp_path / "new")
    assert predicted.table("leaks").equals(leaks)
    assert f"Accuracy: {without:.2f}% without {len(leaks)} rows" in str(predicted)


def test_a_leak_is_found_in_another_type_of_number(tmp_path):
    rows = noise(40)[:, 0]
    test = rows[:20] + np.arange(20)[:, None] // 10 / 2
    labels = {"labels": np.arange(40) % 2, "test_labels": np.arange(20) % 2}
    results = dr_dask.run(rows, test=test, out=tmp_path, methods="none", audit=False, **labels)
    assert results.table("leaks").id.tolist() == list(map(str, range(10)))


def test_a_wholly_leaked_test_set_has_no_accuracy(dr, tmp_path):
    source, out = photos(tmp_path / "in/train", 12).parent, tmp_path / "out"
    photos(source / "val", 12)
    printed = dr("run", source, "--out", out, "--test-split", "val", "--methods", "none").stdout
    assert record(out)["expected_accuracy"] is None and len(table(out / "leaks.csv")) == 12
    assert "There is no accuracy to give" in printed and "No recommendation" in Page(out).text
    assert {row["id"][:3]: row["keep"] for row in table(out / "clean.csv")} == {"tra": "true", "val": "false"}
    assert (
        "There is no accuracy to give" in dr("predict", out, source / "val", "--out", tmp_path / "new").stdout
    )


def test_no_group_duplicates_looks_for_nothing(dr, tmp_path):
    np.savez(tmp_path / "a.npz", images=noise(20), labels=np.arange(20) % 2)
    options = "--methods", "none", "--no-audit", "--no-group-duplicates"
    assert "signatures" not in dr("run", tmp_path / "a.npz", "--out", tmp_path / "out", *options).stderr
    assert "signatures" in dr("run", tmp_path / "a.npz", "--out", tmp_path / "out", *options[:-1]).stderr
