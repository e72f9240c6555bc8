"""The accuracy to expect from the recommended setting, which won its place partly by luck.

The held-out answers are resampled: the recommendation is made on the groups that were drawn, and scored on
the others (Tsamardinos, Greasidou and Borboudakis, 2018). No search is repeated.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dr_dask.core.scores import CLOSE_POINTS, ROUNDING, Score, Setting, recommend

RESAMPLES = 200
BUNDLES = 512
"""Groups are dealt into at most so many bundles, which are drawn in their place. That bounds the work."""


class Expected(NamedTuple):
    """In percent."""

    accuracy: float
    ci_low: float
    ci_high: float


def bundles(unit: np.ndarray) -> np.ndarray:
    """For each scored row. Rows with one `unit` were held out together."""
    is_unit = np.zeros(unit.max() + 1, bool)
    is_unit[unit] = True
    return ((np.cumsum(is_unit, dtype=np.int32) - 1) % BUNDLES).astype(np.int16)[unit]


def tally(right: np.ndarray, bundle: np.ndarray, class_size: np.ndarray) -> np.ndarray:
    """(2, BUNDLES): plain sums of `right`, and sums in which every class weighs the same. All are (row,)."""
    return np.stack([np.bincount(bundle, one, BUNDLES) for one in (right, right / class_size)])


def expected_accuracy(
    settings: Sequence[Setting], plain: Score, hits: np.ndarray, sizes: np.ndarray, seed: int
) -> Expected:
    """`plain` is the score of the one that was recommended among these settings.

    hits (setting, 2, BUNDLES) is the `tally` of each one's right answers, and `sizes` that of all the rows.
    """
    hits, sizes = np.moveaxis(hits, 0, -1)[:, sizes[0] > 0], sizes[:, sizes[0] > 0]
    luck = 0.0
    if sizes.shape[1] > 1:
        luck = max(0.0, plain.accuracy - _accuracy_on_others(settings, hits, sizes, seed))
    # The correction is itself a guess, so the interval widens by it.
    accuracy = plain.accuracy - luck
    below, above = (math.hypot(end - plain.accuracy, luck) for end in (plain.ci_low, plain.ci_high))
    return Expected(accuracy, max(0.0, accuracy - below), min(100.0, accuracy + above))


def _accuracy_on_others(settings: Sequence[Setting], hits: np.ndarray, sizes: np.ndarray, seed: int) -> float:
    count = sizes.shape[1]
    drawn = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    drawn = drawn[(drawn == 0).any(axis=1)].astype(np.float64)
    others = (drawn == 0).astype(np.float64)
    balanced = 100 * (drawn @ hits[1]) / (drawn @ sizes[1])[:, None]
    held_out = 100 * (others @ hits[0]) / (others @ sizes[0])[:, None]
    chosen = held_out[np.arange(len(drawn)), [_choose(settings, scores) for scores in balanced]]
    # Whether the rows left out were easy ones shows in all settings alike, and is taken out.
    ease = held_out.mean() - 100 * hits[0].sum(axis=0).mean() / sizes[0].sum()
    return float(chosen.mean() - ease)


def _choose(settings: Sequence[Setting], balanced: np.ndarray) -> int:
    """The place of the setting that would be recommended, had the settings scored so."""
    close = np.flatnonzero(balanced >= balanced.max() - CLOSE_POINTS - ROUNDING)
    rescored = [
        replace(settings[place], score=replace(settings[place].score, balanced_accuracy=score))
        for place, score in zip(close.tolist(), balanced[close].tolist(), strict=True)
    ]
    winner = recommend(rescored)
    return int(next(place for place, setting in zip(close, rescored, strict=True) if setting is winner))
