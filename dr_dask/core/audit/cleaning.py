"""Which rows to keep, and why. Only what is certain is dropped; the rest is flagged for a person to judge."""

from enum import IntEnum

import numpy as np


class Reason(IntEnum):
    """Where several hold, the last is given."""

    NONE = 0
    NEAR_COPY = 1
    OUTLIER = 2
    SUSPECT = 3
    CONFLICT = 4
    DUPLICATE = 5


TEXT = np.array(
    ["", "near-copy", "outlier", "suspect label", "identical with another label", "duplicate"], object
)
"""By reason."""


def reasons(
    label: np.ndarray,
    identical: np.ndarray,
    copy_set: np.ndarray,
    suspects: np.ndarray,
    outliers: np.ndarray,
    is_test: np.ndarray | None = None,
) -> np.ndarray:
    """A `Reason` for every row, as uint8.

    `identical` and `copy_set` (rows,) give the lowest row of each row's identical rows, and of its set.
    `suspects` and `outliers` are row numbers. A duplicate repeats another row, label and all. Of such rows
    the first stays, and a training row before a test row, so that no test row is left with its twin.
    """
    rows = np.arange(len(label))
    reason = np.zeros(len(label), np.uint8)
    reason[copy_set[identical] != identical] = Reason.NEAR_COPY
    reason[outliers] = Reason.OUTLIER
    reason[suspects] = Reason.SUSPECT
    reason[_disputed(identical, label)] = Reason.CONFLICT
    shared = rows[np.bincount(identical)[identical] > 1]
    later = shared if is_test is None else shared + len(rows) * is_test[shared]
    order = shared[np.lexsort((later, label[shared], identical[shared]))]
    repeats = (np.diff(identical[order]) == 0) & (np.diff(label[order]) == 0)
    reason[order[1:][repeats]] = Reason.DUPLICATE
    return reason


def keep(reason: np.ndarray) -> np.ndarray:
    return reason != Reason.DUPLICATE


def _disputed(first: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Whether each row's set holds two labels. A row without a label disputes none."""
    highest = np.full(len(label), -1, label.dtype)
    np.maximum.at(highest, first, label)
    return np.isin(first, first[(label >= 0) & (label != highest[first])])
