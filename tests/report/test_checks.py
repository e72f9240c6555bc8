"""The checks of a collection, against scikit-learn and plain Python."""

from collections import defaultdict

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, recall_score

from dr_dask.core.audit import mistakes
from dr_dask.core.duplicates import duplicates

SEEDS = range(20)


def test_recall_and_confusions_agree_with_scikit_learn():
    label, predicted = np.random.default_rng(0).integers(0, 7, (2, 200), np.int32)
    label[label == 3] = 4
    recall, confusions = mistakes.recall(label, predicted), mistakes.confusions(label, predicted)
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

    found = duplicates(row_hash, label)
    assert found.row.tolist() == [row for _, rows in sets for row in rows]
    assert found.conflicting.tolist() == [not agreed for agreed, rows in sets for _ in rows]
    assert found.sets == len(sets)
    assert (row_hash[found.twin] == row_hash[found.row]).all()
    assert (found.twin != found.row).all()
    assert ((label[found.twin] != label[found.row]) == found.conflicting).all()
    assert (found.firsts_of(np.arange(40)) == [members[value][0] for value in row_hash.tolist()]).all()
