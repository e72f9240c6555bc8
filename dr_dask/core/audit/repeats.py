"""Whether a table's identical rows are copies of one record, or records that agree by chance.

Copies must share a fold. Where a few answers on a scale are all that a row holds, new rows will repeat old
ones too, and holding them out together would understate the accuracy.
"""

import numpy as np

SAMPLE = 2000
"""Rows enough to count each column's values on."""
EXPLAINED = 0.75
"""Repeats are put down to chance where it would give this share of them."""
MOST_COMPARED = 32
"""Columns that are tried as the source of the others."""


def are_copies(rows: int, distinct: int, sample: np.ndarray) -> bool:
    """Of so many rows so many are distinct. `sample` is the features (n, column) of a random few."""
    repeated = 1 - distinct / rows
    return repeated > 0 and _repeated_by_chance(sample, rows) < EXPLAINED * repeated


def _repeated_by_chance(sample: np.ndarray, rows: int) -> float:
    """The share of so many rows that would repeat an earlier one, were each column drawn on its own."""
    codes = _coded(sample.T)
    twins = np.full(len(sample), rows - 1.0)
    for column in _without_derived(_without_indicators(codes)):
        twins *= (np.bincount(column)[column] - 1) / max(1, len(sample) - 1)
    twins = np.maximum(twins, 1e-12)
    return float(1 - np.mean(-np.expm1(-twins) / twins))


def _coded(columns: np.ndarray) -> np.ndarray:
    return np.array([np.unique(column, return_inverse=True)[1] for column in columns])


def _without_indicators(codes: np.ndarray) -> np.ndarray:
    """codes (column, row), with each run of two-valued columns that exclude one another made one column."""
    columns: list[np.ndarray] = []
    in_run = False
    for column in codes:
        two_valued = column.max() == 1
        if in_run and two_valued and not (columns[-1] * column).any():
            columns[-1] = columns[-1] + column * (columns[-1].max() + 1)
        else:
            columns.append(column)
        in_run = two_valued
    return _coded(np.array(columns))


def _without_derived(codes: np.ndarray) -> np.ndarray:
    """codes (column, row), less the columns that follow from another, as a logarithm or an age band does.

    A column that nearly names the row determines all others, and shows nothing by that.
    """
    values = codes.max(axis=1) + 1
    distinct = len({row.tobytes() for row in codes.T})
    kept = np.ones(len(codes), bool)
    sources = [column for column in np.argsort(-values, kind="stable") if 2 * values[column] <= distinct]
    for source in sources[:MOST_COMPARED]:
        if kept[source]:
            _, example = np.unique(codes[source], return_index=True)
            kept &= (codes != codes[:, example[codes[source]]]).any(axis=1)
            kept[source] = True
    return codes[kept]
