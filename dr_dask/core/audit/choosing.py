"""The accuracy to expect from the recommended setting, which won its place partly by luck.

The held-out answers are resampled: the recommendation is made on the groups that were drawn, and scored on
the others (Tsamardinos, Greasidou and Borboudakis, 2018). No search is repeated.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dr_dask.core.scores import CLOSE_POINTS, ROUNDING, Setting, recommend

RESAMPLES = 200
BUNDLES = 512
"""Groups are dealt into at most so many bundles, which are drawn in their place. That bounds the work."""


class Expected(NamedTuple):
    """In percent."""

    accuracy: float
    ci_low: float
    ci_high: float


def expected_accuracy(
    settings: Sequence[Setting], right: Iterable[np.ndarray], label: np.ndarray, unit: np.ndarray, seed: int
) -> Expected:
    """label and unit are (scored rows,); rows with one `unit` were held out together.

    `right` gives one (scored rows,) array for each setting in turn: whether the row was answered rightly, or
    in what share of the repeats. Only one is held at a time.
    """
    plain = recommend(settings).score
    bundle = np.unique(unit, return_inverse=True)[1] % BUNDLES
    weight = 1 / np.bincount(label)[label]
    sizes = _tally(np.ones(len(label)), bundle, weight)
    hits = np.stack([_tally(answers, bundle, weight) for answers in right], axis=-1)
    luck = 0.0
    if sizes.shape[1] > 1:
        luck = max(0.0, plain.accuracy - _accuracy_on_others(settings, hits, sizes, seed))
    # The correction is itself a guess, so the interval widens by it.
    accuracy = plain.accuracy - luck
    below, above = (math.hypot(end - plain.accuracy, luck) for end in (plain.ci_low, plain.ci_high))
    return Expected(accuracy, max(0.0, accuracy - below), min(100.0, accuracy + above))


def _tally(answers: np.ndarray, bundle: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(2, bundle): plain sums, and sums in which every class weighs the same."""
    return np.stack([np.bincount(bundle, answers), np.bincount(bundle, answers * weight)])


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
