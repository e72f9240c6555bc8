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
    identical: Duplicates,
    label: np.ndarray,
    near: Sets,
    suspects: np.ndarray,
    outliers: np.ndarray,
    is_test: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a `Reason`, rising, and those as uint8. `suspects` and `outliers` are row numbers.

    A duplicate repeats another row, label and all. Of such rows the first stays, and a training row before
    a test row, so that no test row is left with its twin. `label` and `is_test` are of the identical rows.
    """
    order = np.lexsort((identical.row, is_test, label, identical.first))
    repeats = (np.diff(identical.first[order]) == 0) & (np.diff(label[order]) == 0)
    found = {
        Reason.DUPLICATE: identical.row[order[1:][repeats]],
        Reason.CONFLICT: identical.row[identical.conflicting],
        Reason.SUSPECT: suspects,
        Reason.OUTLIER: outliers,
        Reason.NEAR_COPY: near.row[near.row != near.first],
    }
    rows, first = np.unique(np.concatenate(list(found.values())), return_index=True)
    return rows, np.repeat(np.array(list(found), np.uint8), list(map(len, found.values())))[first]


def keep(reason: np.ndarray) -> np.ndarray:
    return reason != Reason.DUPLICATE
