"""The checks of a collection, against scikit-learn and plain Python."""

from collections import defaultdict

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, recall_score

from dr_dask.report import checks, likeness
from dr_dask.report.checks import Links

SEEDS = range(20)


def on_a_line(places):
    """The links of points on a line."""
    gaps = np.abs(np.subtract.outer(places, places)) + np.diag(np.full(len(places), np.inf))
    return Links(np.arange(len(places)), gaps.argmin(axis=1), gaps.min(axis=1))


def suspects(places, label):
    copies = checks.duplicates(np.array(places).view(np.uint64), np.array(label))
    return checks.suspects(on_a_line(places), np.array(label), copies).row.tolist()


def test_recall_and_confusions_agree_with_scikit_learn():
    label, predicted = np.random.default_rng(0).integers(0, 7, (2, 200), np.int32)
    label[label == 3] = 4
    recall, confusions = checks.recall(label, predicted), checks.confusions(label, predicted)
    expected = recall_score(label, predicted, labels=recall.label, average=None)
    assert sorted(recall.label) == [0, 1, 2, 4, 5, 6]
    assert (recall.right / recall.scored).tolist() == expected.tolist() == sorted(expected)

    matrix = np.diag(np.bincount(recall.label, recall.right)).astype(int)
    matrix[confusions.label, confusions.predicted] = confusions.times
    assert (matrix == confusion_matrix(label, predicted)).all()
    assert confusions.times.tolist() == sorted(confusions.times, reverse=True)
    assert (recall.scored_of(confusions.label) == matrix.sum(axis=1)[confusions.label]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_duplicates_are_the_sets_of_equal_hashes(seed):
    rng = np.random.default_rng(seed)
    row_hash, label = ~rng.integers(0, 1 + seed**3, 40, np.uint64), rng.integers(0, 1 + seed % 3, 40)
    members = defaultdict(list)
    for row, value in enumerate(row_hash.tolist()):
        members[value].append(row)
    sets = sorted((len(set(label[rows])) == 1, rows) for rows in members.values() if len(rows) > 1)

    found = checks.duplicates(row_hash, label)
    assert found.row.tolist() == [row for _, rows in sets for row in rows]
    assert found.conflicting.tolist() == [not agreed for agreed, rows in sets for _ in rows]
    assert found.sets == len(sets)
    assert (row_hash[found.twin] == row_hash[found.row]).all()
    assert (found.twin != found.row).all()
    assert ((label[found.twin] != label[found.row]) == found.conflicting).all()


def test_a_wrong_label_is_suspected_and_its_neighbours_are_not():
    assert suspects([0.0, 1.0, 2.1, 3.0, 3.95, 5.0, 6.1], [0, 0, 0, 1, 0, 0, 0]) == [3]


def test_conflicting_duplicates_come_first_and_then_the_closest_pairs():
    places = [0.0, 0.5, 10.0, 10.1, 20.0, 20.0, 30.0, 30.0]
    assert suspects(places, [0, 1, 0, 1, 0, 1, 1, 1]) == [4, 5, 2, 3, 0, 1]


def test_a_clean_collection_has_no_suspects():
    assert suspects([0.0, 1.0, 10.0, 11.0], [0, 0, 1, 1]) == []


def test_outliers_are_the_farthest_hundredth():
    distance = np.random.default_rng(0).permutation(3000).astype(float)
    far = checks.outliers(Links(np.arange(3000), np.zeros(3000, int), distance))
    assert distance[far.row].tolist() == list(range(2999, 2969, -1))


@pytest.mark.parametrize("shape", [(32, 32, 1), (28, 20, 3), (5, 9, 1), (1, 1, 3)])
def test_the_coarse_grid_counts_every_pixel_once(shape):
    pictures = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    cells = likeness.coarse(pictures)
    assert cells.shape == (3, min(8, shape[0]) * min(8, shape[1]) * shape[2])
    assert (cells.sum(axis=1) == pictures.sum(axis=(1, 2, 3))).all()


@pytest.mark.parametrize("rows", [127, 128, 129, 1000])
def test_classmates_are_distinct_rows_of_the_same_class(rows):
    label = np.random.default_rng(0).integers(0, 5, rows)
    mates = likeness.Classmates(label).of(np.arange(rows))
    assert (label[mates] == label[:, None]).all()
    assert all(len({row, *others}) == 4 for row, others in enumerate(mates.tolist()))
