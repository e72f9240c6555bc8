"""Rows whose neighbours speak against their label."""

from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.index import Neighbors

K = 32
"""Neighbours that vote."""
FEWEST_VOTERS = 3
LISTED = 0.9
"""The score from which a row is a suspect."""


class Votes(NamedTuple):
    """One of each for every row."""

    own: np.ndarray
    """The share of the vote for its label."""
    rival: np.ndarray
    """The other label with the largest share, which is the one to suggest; -1 where there is none."""
    rival_share: np.ndarray


def vote(own: np.ndarray, near: Neighbors, theirs: np.ndarray, class_size: np.ndarray) -> Votes:
    """Labels and class sizes (m,) of rows; their neighbours in other folds, and those ones' labels (m, K).

    Nearer neighbours weigh more. A small class could never win among many, so it is judged by fewer.
    """
    theirs = np.where(near.rows >= 0, theirs, -1)
    voters = np.maximum(class_size // 2, FEWEST_VOTERS)
    counted = (theirs >= 0) & (np.cumsum(theirs >= 0, axis=1) <= voters[:, None]) & (own >= 0)[:, None]
    # The floor keeps one copy at no distance from outvoting all others.
    floor = 0.1 * np.where(counted, near.squared, 0).max(axis=1, keepdims=True) + 1e-30
    weight = np.where(counted, floor / (near.squared + floor), 0)
    weight /= np.maximum(weight.sum(axis=1, keepdims=True), 1e-30)
    agrees = theirs == own[:, None]
    rival, rival_share = _heaviest(theirs, np.where(agrees, 0, weight))
    return Votes(np.where(agrees, weight, 0).sum(axis=1), np.where(rival_share > 0, rival, -1), rival_share)


def _heaviest(labels: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label of most weight, and that weight. The work does not grow with the classes."""
    order = np.argsort(labels, axis=1, kind="stable")
    labels, weight = (np.take_along_axis(part, order, axis=1) for part in (labels, weight))
    starts = np.diff(labels, axis=1, prepend=-2) != 0
    total = np.cumsum(weight, axis=1)
    total -= np.maximum.accumulate(np.where(starts, total - weight, 0), axis=1)
    best = np.arange(len(labels)), total.argmax(axis=1)
    return labels[best], np.where(weight.any(axis=1), total[best], 0)


def score(votes: Votes, label: np.ndarray) -> np.ndarray:
    """From 0 to 1: how strongly each row's label is doubted. Takes all scored rows at once, and their labels.

    A shirt among T-shirts is common and a sandal among them is not, so a label is also credited with its
    share of the other rows that the same class wins.
    """
    winner = np.where(votes.rival_share > votes.own, votes.rival, label).astype(np.int64) + 1
    _, pair, alike = np.unique(
        winner * (label.max(initial=0) + 2) + label + 1, return_inverse=True, return_counts=True
    )
    usual = (alike[pair] - 0.5) / np.bincount(winner)[winner]
    return votes.rival_share / (votes.rival_share + votes.own + usual)


def ranked(scores: np.ndarray) -> np.ndarray:
    """The places of the suspects, most doubted first."""
    listed = np.flatnonzero(scores >= LISTED)
    return listed[np.argsort(-scores[listed], kind="stable")]
