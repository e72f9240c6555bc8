import numpy as np
import pytest
from PIL import Image

from dr_dask.core.audit import cleaning, looks, outliers, suspects
from dr_dask.core.audit.copies import Sets
from dr_dask.core.duplicates import duplicates
from dr_dask.core.neighbors.index import Index, Neighbors
from tests.audit.pictures import fashion, stored


def neighbors(points, k):
    fold = (np.arange(len(points)) % 10).astype(np.int16)
    return Neighbors(*(part[0] for part in Index(points, fold=fold).search(points, k, fold)))


def described(pictures):
    pictures = pictures.reshape(*pictures.shape[:3], -1)
    return looks.describe(pictures, looks.fit(np.random.default_rng(0).permutation(pictures)[:1000]))


def doubts(near, label):
    votes = suspects.vote(label, near, label[near.rows], np.bincount(label + 1)[label + 1])
    return suspects.score(votes, label), votes.rival


@pytest.fixture(scope="module")
def garments():
    images, labels = fashion()
    return stored(map(Image.fromarray, images)), labels


def test_changed_labels_lead_the_suspects(garments):
    pictures, true = garments
    near = neighbors(described(pictures), suspects.K)
    assert len(suspects.ranked(doubts(near, true)[0])) < 150
    for seed in range(5):
        rng, label = np.random.default_rng(seed), true.copy()
        changed = rng.choice(len(label), 200, replace=False)
        label[changed] = (label[changed] + rng.integers(1, 10, 200)) % 10
        scores, suggested = doubts(near, label)
        caught = np.intersect1d(suspects.ranked(scores)[:200], changed)
        assert len(caught) >= 140
        assert np.mean(suggested[caught] == true[caught]) > 0.75


def test_small_classes_and_rows_without_labels_are_not_suspects():
    label = np.repeat([0, 1, 2], [500, 4, 40])
    points = np.random.default_rng(0).normal(size=(len(label), 4)) + 10 * label[:, None]
    label[:50], label[60] = -1, 2
    scores, suggested = doubts(neighbors(points, suspects.K), label)
    assert suspects.ranked(scores).tolist() == [60]
    assert suggested[60] == 0


def test_classes_that_differ_in_colour_alone_are_told_apart(garments):
    label = np.arange(300) % 3
    pictures = garments[0][:300, :, :, None] * np.eye(3, dtype=np.uint8)[label][:, None, None]
    assert np.mean(label[neighbors(described(pictures), 1).rows[:, 0]] == label) > 0.95


@pytest.mark.parametrize(
    ("faces", "blanks"),
    [(range(0, 400, 40), []), (range(10), []), (range(5), [0, 0, 128, 255, 255]), ([], [0] * 10)],
)
def test_ten_of_another_kind_lead_the_outliers(shared, garments, faces, blanks):
    paths = sorted((shared / "orl-faces").glob("*/*.pgm"))
    planted = stored(
        [Image.open(paths[i]) for i in faces] + [Image.new("L", (9, 9), grey) for grey in blanks]
    )
    near = neighbors(described(np.concatenate([planted, garments[0][:2483]])), outliers.K)
    order, flagged = outliers.ranked(outliers.remoteness(near.squared))
    assert set(order[: min(30, flagged)]) >= set(range(10))
    assert flagged < 50


def test_looks_do_not_depend_on_the_blocks(garments):
    pictures = garments[0][:200, :, :, None]
    fitted = looks.fit(pictures)
    blocks = [looks.describe(block, fitted) for block in np.split(pictures, [1, 8, 99])]
    assert np.array_equal(np.concatenate(blocks), looks.describe(pictures, fitted))


@pytest.mark.parametrize("value", [0, 200, -3.0])
def test_a_few_blank_pictures_have_no_outliers(value):
    near = neighbors(described(np.full((3, 8, 8), value, np.float32 if value < 0 else np.uint8)), outliers.K)
    assert outliers.ranked(outliers.remoteness(near.squared))[1] == 0


def test_only_repeats_of_a_row_and_its_label_are_dropped():
    label = np.array([0, 0, 1, 2, 2, 0, 0, 1, 1, 0, 0, -1])
    identical = np.array([0, 0, 2, 2, 2, 5, 6, 7, 8, 9, 9, 0])
    near, is_test = Sets(*np.array([[5, 6], [5, 5], [6, 5]])), np.arange(12) == 9
    found = duplicates(identical, label)
    rows, given = cleaning.reasons(
        found, label[found.row], near, np.array([7]), np.array([7, 8]), is_test[found.row]
    )
    reason = np.zeros(12, np.uint8)
    reason[rows] = given
    conflict = "identical with another label"
    assert cleaning.TEXT[reason].tolist() == [
        *["", "duplicate", conflict, conflict, "duplicate", "", "near-copy"],
        *["suspect label", "outlier", "duplicate", "", ""],
    ]
    assert np.flatnonzero(~cleaning.keep(reason)).tolist() == [1, 4, 9]
