"""From counts of right answers to accuracies, their intervals and the recommendation. All in percent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from dr_dask.core.coding import row_bytes
from dr_dask.core.reducers import Dim

Z95 = NormalDist().inv_cdf(0.975)
CLOSE_POINTS = 1.0
"""The most balanced accuracy that the recommendation gives up for fewer dimensions."""
FALSE_ALARMS = 0.01
"""The chance that some setting seems to beat guessing where labels are random."""
ROUNDING = 1e-9


@dataclass(frozen=True)
class Score:
    accuracy: float
    sd: float | None
    """Over repeats; None for one."""
    ci_low: float
    ci_high: float
    balanced_accuracy: float
    balanced_margin: float
    """Half the width of the balanced accuracy's 95% interval."""


@dataclass(frozen=True)
class Reduction:
    """A way to store the rows."""

    method: str
    dims: Dim
    used_dims: int
    precision: str = field(default="float32", kw_only=True)

    @property
    def bytes(self) -> int:
        return row_bytes(self.used_dims, self.precision)

    @property
    def key(self) -> tuple[str, Dim, str]:
        return self.method, self.dims, self.precision


@dataclass(frozen=True)
class Setting(Reduction):
    """A row of accuracy.csv."""

    score: Score
    vote: int = 1


@dataclass(frozen=True)
class Fidelity(Reduction):
    """A row of fidelity.csv: how many of a row's nearest rows are still its nearest."""

    recall: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True)
class Guess:
    """The score of always answering with the largest class."""

    accuracy: float
    balanced_accuracy: float


def score(right: np.ndarray, queried: np.ndarray, units: int) -> Score:
    """right (repeats, classes) of queried (classes,) rows, which make up `units` independent groups."""
    right, queried = np.asarray(right), np.asarray(queried)
    right, queried, rows = right[:, queried > 0], queried[queried > 0], int(queried.sum())
    share = int(right.sum()) / (rows * len(right))
    sd = float(100 * np.std(right.sum(axis=1), ddof=1) / rows) if len(right) > 1 else None
    low, high = _wilson(share, units)
    recall = right.mean(axis=0) / queried
    margin = _margin_of_mean(recall, queried * (units / rows))
    return Score(100 * share, sd, 100 * low, 100 * high, 100 * float(recall.mean()), 100 * margin)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    pull = Z95**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def _margin_of_mean(shares: np.ndarray, trials: np.ndarray) -> float:
    """A small class's own share understates its variance, so it is drawn towards the mean by two trials.

    Two hits and two misses are also spread over the classes, so that a perfect score still has a margin.
    """
    classes = len(shares)
    shares = (shares * trials + 2 * shares.mean() + 2 / classes) / (trials + 2 + 4 / classes)
    remaining_bias = 1 - trials / (trials + 2) ** 2
    return Z95 * math.sqrt((shares * (1 - shares) / (trials * remaining_bias)).sum()) / classes


def guess(class_counts: np.ndarray) -> Guess:
    counts = np.asarray(class_counts)
    return Guess(100 * int(counts.max()) / int(counts.sum()), 100 / int(np.count_nonzero(counts)))


def recommend(settings: Sequence[Setting]) -> Setting:
    """The fewest bytes within both noise and one point of the best balanced accuracy."""
    best = max((setting.score for setting in settings), key=lambda score: score.balanced_accuracy)
    floor = best.balanced_accuracy - min(best.balanced_margin, CLOSE_POINTS) - ROUNDING
    close = [setting for setting in settings if setting.score.balanced_accuracy >= floor]
    return min(close, key=lambda setting: (setting.bytes, -setting.score.balanced_accuracy))


def best_per_method(settings: Sequence[Setting]) -> list[Setting]:
    """Each method's highest accuracy at its smallest dimension, in the methods' order."""
    ranked = sorted(settings, key=lambda setting: (-setting.score.accuracy, setting.bytes))
    methods = dict.fromkeys(setting.method for setting in settings)
    return [next(setting for setting in ranked if setting.method == method) for method in methods]


def beats_guessing(settings: Sequence[Setting], guess: Guess) -> bool:
    """Whether some setting gains more balanced accuracy than luck explains, and than it loses in accuracy.

    The best of many settings is lucky by selection, so the bar rises with their number (Bonferroni).
    """
    tried = len({(s.method, s.used_dims, s.precision, s.vote) for s in settings})
    widening = NormalDist().inv_cdf(1 - FALSE_ALARMS / tried) / Z95
    return any(
        score.balanced_accuracy - guess.balanced_accuracy
        > max(widening * score.balanced_margin, guess.accuracy - score.accuracy)
        for score in (setting.score for setting in settings)
    )


def recall(by_hits: np.ndarray, units: int) -> tuple[float, float, float]:
    """The recall and its 95% interval. by_hits[h] rows found h of their len(by_hits) - 1 nearest."""
    shares, weights = np.linspace(0, 1, len(by_hits)), by_hits / by_hits.sum()
    mean = int(by_hits @ np.arange(len(by_hits))) / (int(by_hits.sum()) * (len(by_hits) - 1))
    variance = float(weights @ (shares - mean) ** 2)
    # A row's neighbours are found or lost together, so it counts as only as many trials as its spread shows.
    trials = min(mean * (1 - mean) / variance, len(by_hits) - 1) if variance > 0 else 1
    low, high = _wilson(mean, units * max(1, trials))
    return 100 * mean, 100 * low, 100 * high


def smallest_reaching(fidelities: Sequence[Fidelity], target: float) -> Fidelity:
    """The fewest bytes among those that reach the target; where none does, the highest recall."""
    reaching = [one for one in fidelities if one.recall >= target - ROUNDING]
    if reaching:
        return min(reaching, key=lambda one: (one.bytes, -one.recall))
    return max(fidelities, key=lambda one: (one.recall, -one.bytes))


def smallest_per_method(fidelities: Sequence[Fidelity], target: float) -> list[Fidelity]:
    methods = dict.fromkeys(one.method for one in fidelities)
    return [smallest_reaching([one for one in fidelities if one.method == name], target) for name in methods]
