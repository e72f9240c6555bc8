"""Which classes are missed, and what they are taken for."""

from typing import NamedTuple

import numpy as np


class ClassRecall(NamedTuple):
    """Per class that has scored rows, worst first."""

    label: np.ndarray
    scored: np.ndarray
    right: np.ndarray

    def scored_of(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(self.label, self.scored)[labels]


class Confusions(NamedTuple):
    """Per pair of true and predicted class, commonest first."""

    label: np.ndarray
    predicted: np.ndarray
    times: np.ndarray


def recall(label: np.ndarray, predicted: np.ndarray) -> ClassRecall:
    scored = np.bincount(label)
    right = np.bincount(label[label == predicted], minlength=len(scored))
    present = np.flatnonzero(scored)
    order = present[np.argsort(right[present] / scored[present], kind="stable")]
    return ClassRecall(order, scored[order], right[order])


def confusions(label: np.ndarray, predicted: np.ndarray) -> Confusions:
    """Only pairs that occur are held: the full matrix of 20,000 classes would take 3 GB."""
    wrong = label != predicted
    pairs, times = np.unique(label[wrong].astype(np.int64) << 32 | predicted[wrong], return_counts=True)
    order = np.argsort(-times, kind="stable")
    true, taken_for = (pairs >> 32).astype(np.int32)[order], pairs.astype(np.int32)[order]
    return Confusions(true, taken_for, times[order])
