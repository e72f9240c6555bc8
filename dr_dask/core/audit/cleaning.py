"""Which rows to keep, and why. Only what is certain is dropped; the rest is flagged for a person to judge."""

from enum import IntEnum

import numpy as np

from dr_dask.core.audit.copies import Sets
from dr_dask.core.duplicates import Duplicates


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
    identical: Duplicates,
    near: Sets,
    suspects: np.ndarray,
    outliers: np.ndarray,
    is_test: np.ndarray | None = None,
) -> np.ndarray:
    """A `Reason` for every row, as uint8. `suspects` and `outliers` are row numbers.

    A duplicate repeats another row, label and all. Of such rows the first stays, and a training row before
    a test row, so that no test row is left with its twin.
    """
    reason = np.zeros(len(label), np.uint8)
    reason[near.row[near.row != near.first]] = Reason.NEAR_COPY
    reason[outliers] = Reason.OUTLIER
    reason[suspects] = Reason.SUSPECT
    reason[identical.row[identical.conflicting]] = Reason.CONFLICT
    row, first = identical.row, identical.first
    order = np.lexsort((row if is_test is None else row + len(label) * is_test[row], label[row], first))
    repeats = (np.diff(first[order]) == 0) & (np.diff(label[row[order]]) == 0)
    reason[row[order[1:][repeats]]] = Reason.DUPLICATE
    return reason


def keep(reason: np.ndarray) -> np.ndarray:
    return reason != Reason.DUPLICATE
