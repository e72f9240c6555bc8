import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from dr_dask.core.scores import Score, Setting, beats_guessing, best_per_method, guess, recommend, score


def setting(method, dims, balanced, margin=2.0, accuracy=None):
    return Setting(method, dims, dims, Score(accuracy or balanced, None, 0, 100, balanced, margin))


def test_accuracies_are_scikit_learns_averaged_over_repeats():
    random = np.random.default_rng(0)
    truth = random.choice([0, 1, 3], 500, p=[0.8, 0.15, 0.05])
    answers = np.where(random.random((4, 500)) < 0.6, truth, 0)
    found = score([np.bincount(truth, one == truth) for one in answers], np.bincount(truth), 500)
    plain = [100 * accuracy_score(truth, one) for one in answers]
    balanced = [100 * balanced_accuracy_score(truth, one) for one in answers]
    assert (found.accuracy, found.sd) == pytest.approx((np.mean(plain), np.std(plain, ddof=1)))
    assert found.balanced_accuracy == pytest.approx(np.mean(balanced))


@pytest.mark.parametrize("right", [0, 1, 23, 40])
def test_the_interval_is_wilsons_over_groups_not_rows_or_repeats(right):
    found = score([[5 * right]] * 3, [200], units=40)
    expected = binomtest(right, 40).proportion_ci(method="wilson")
    assert (found.ci_low, found.ci_high) == pytest.approx((100 * expected.low, 100 * expected.high))


@pytest.mark.parametrize("sizes", [[30, 8], [6666, 368, 166], [10] * 40, [1, 2] * 100])
@pytest.mark.parametrize("recall", [0.5, 0.9])
def test_the_margin_covers_the_true_balanced_accuracy(sizes, recall):
    draws = np.random.default_rng(0).binomial(sizes, recall, (1000, 1, len(sizes)))
    scores = [score(right, sizes, sum(sizes)) for right in draws]
    true_margin = 1.96 * np.std([one.balanced_accuracy for one in scores])
    assert np.mean([abs(s.balanced_accuracy - 100 * recall) <= s.balanced_margin for s in scores]) > 0.92
    assert np.mean([one.balanced_margin for one in scores]) < 1.25 * true_margin


def test_the_recommendation_is_the_smallest_within_both_noise_and_one_point():
    def chosen(margin):
        scored = {5: 88.9, 10: 89.2, 20: 89.8, 50: 90.0}
        return recommend([setting("pca", dims, value, margin) for dims, value in scored.items()]).dims

    assert [chosen(margin) for margin in (5.0, 0.3, 0.1)] == [10, 20, 50]


def test_plain_accuracy_picks_each_methods_best_but_not_the_recommendation():
    settings = [
        setting("none", 21, 62, accuracy=92.9),
        setting("pca", 2, 34, accuracy=93.5),
        setting("pca", 5, 40, accuracy=93.5),
    ]
    assert recommend(settings) == settings[0]
    assert best_per_method(settings) == settings[:2]


def test_guessing():
    found = guess(np.array([64, 0, 20, 16]))
    assert (found.accuracy, found.balanced_accuracy) == pytest.approx((64, 100 / 3))


@pytest.mark.parametrize(
    ("right", "sizes", "beats"),
    [
        ([6500, 120, 90], [6666, 368, 166], True),  # barely more rows right, but the rare classes are found
        ([100, 30, 25], [207, 64, 51], False),  # balanced accuracy gains less than accuracy loses
        ([18, 6], [27, 11], False),  # within luck
    ],
)
def test_beating_guessing(right, sizes, beats):
    assert beats_guessing([Setting("pca", 5, 5, score([right], sizes, sum(sizes)))], guess(sizes)) is beats


@pytest.mark.parametrize("sizes", [[27, 11], [40, 22], [50] * 10, [900, 90, 10]])
def test_the_best_of_many_settings_rarely_beats_guessing_on_random_labels(sizes):
    draws = np.random.default_rng(0).binomial(sizes, np.divide(sizes, sum(sizes)), (150, 40, 1, len(sizes)))
    studies = ([Setting("rp", k, k, score(one, sizes, sum(sizes))) for k, one in enumerate(d)] for d in draws)
    assert np.mean([beats_guessing(settings, guess(sizes)) for settings in studies]) < 0.05
