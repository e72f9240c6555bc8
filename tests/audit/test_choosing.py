import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dr_dask.core import scores
from dr_dask.core.audit import choosing
from tests.audit.pictures import fashion


def expected_accuracy(settings, right, label, unit, seed):
    rows = choosing.bundles(unit), np.bincount(label)[label]
    hits, sizes = (
        np.array([choosing.tally(one, *rows) for one in right]),
        choosing.tally(np.ones(len(label)), *rows),
    )
    return choosing.expected_accuracy(settings, scores.recommend(settings).score, hits, sizes, seed)


def settings_of(right, label, dims, units=None):
    queried = np.bincount(label)
    return [
        scores.Setting("pca", d, d, scores.score(np.bincount(label, row)[None], queried, units or len(label)))
        for row, d in zip(right, dims, strict=True)
    ]


def test_one_setting_needs_no_correction():
    rng = np.random.default_rng(0)
    right, label = rng.random((1, 90)) < 0.7, np.arange(90) % 3
    (setting,) = settings = settings_of(right, label, [5])
    plain = setting.score.accuracy, setting.score.ci_low, setting.score.ci_high
    assert expected_accuracy(settings, right, label, np.arange(90), 0) == pytest.approx(plain)


@pytest.mark.parametrize("rows_in_a_group", [1, 30])
def test_the_best_of_many_coin_tosses_is_expected_to_score_half(rows_in_a_group):
    rng, found = np.random.default_rng(0), []
    unit = np.arange(60).repeat(rows_in_a_group)
    for seed in range(30):
        right = (rng.random((70, 60)) < 0.5)[:, unit]
        settings = settings_of(right, unit % 2, range(70), units=60)
        expected = expected_accuracy(settings, right, unit % 2, unit, seed)
        found.append((scores.recommend(settings).score.accuracy, expected.accuracy))
    plain, corrected = np.mean(found, axis=0)
    assert plain > 62
    assert corrected == pytest.approx(50, abs=2.5)


def test_a_clear_winner_among_many_rows_keeps_its_score():
    rng = np.random.default_rng(0)
    right, label = rng.random((3, 5000)) < [[0.6], [0.8], [0.7]], np.arange(5000) % 7
    expected = expected_accuracy(settings_of(right, label, [1, 2, 3]), right, label, np.arange(5000), 0)
    assert expected.accuracy == pytest.approx(100 * right[1].mean(), abs=0.2)


def draw(images, labels, rng):
    """(plain, expected, on new images) for the recommended of 70 settings on 60 images."""
    order = rng.permutation(len(images))[:560]
    rows, label = images[order] - images[order[:60]].mean(axis=0), labels[order]
    bases = [
        np.linalg.svd(rows[:60], full_matrices=False)[2][:50].T,
        *rng.normal(size=(4, rows.shape[1], 50)),
    ]
    dims, fold = [1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 25, 30, 40, 50], np.arange(560) % 10
    barred = np.where((fold[:, None] == fold[:60]) & (np.arange(560) < 60)[:, None], np.inf, 0)
    spaces = [reduced[:, :d] for reduced in (rows @ basis for basis in bases) for d in dims]
    right = np.array([label[(cdist(x, x[:60]) + barred).argmin(axis=1)] == label for x in spaces])
    settings = settings_of(right[:, :60], label[:60], dims * len(bases))
    chosen = scores.recommend(settings)
    expected = expected_accuracy(settings, right[:, :60], label[:60], np.arange(60), 0)
    return chosen.score.accuracy, *expected, 100 * right[settings.index(chosen), 60:].mean()


@pytest.mark.slow
def test_sixty_images_are_expected_to_score_as_new_ones_do():
    images, labels = fashion()
    tops, rng = np.isin(labels, [2, 4, 6]), np.random.default_rng(0)
    images, labels = images[tops].reshape(-1, 784).astype(np.float32), labels[tops]
    plain, expected, low, high, new = np.array([draw(images, labels, rng) for _ in range(40)]).T
    assert np.mean(plain - new) > 4
    assert -5 <= np.mean(expected - new) <= 2
    assert np.mean((low <= new) & (new <= high)) >= 0.85
