"""A column that is 0 for most rows, stored as the others."""

from dataclasses import dataclass

import numpy as np

from dr_dask.array.tasks import prefixed
from dr_dask.core.space import Arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, save_arrays

PART_ROWS = 2**22


@dataclass(frozen=True)
class SparseColumn:
    """Tasks slice it as they do a stored array."""

    file: Location
    shape: tuple[int]
    dtype: str

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = np.zeros(rows.stop - rows.start, self.dtype)
        for number in range(rows.start // PART_ROWS, 1 + (rows.stop - 1) // PART_ROWS):
            part = load_arrays(self.file, f"{number}/")
            here = slice(*part["row"].searchsorted([rows.start, rows.stop]))
            values[part["row"][here] - rows.start] = part["value"][here]
        return values


def sparse_column(file: Location, count: int, rows: np.ndarray, values: np.ndarray) -> SparseColumn:
    """`rows` rise."""
    edges, parts = rows.searchsorted(np.arange(PART_ROWS, count, PART_ROWS)), Arrays()
    for number, (row, value) in enumerate(zip(np.split(rows, edges), np.split(values, edges), strict=True)):
        parts |= prefixed(f"{number}/", {"row": row, "value": value})
    save_arrays(file, **parts)
    return SparseColumn(file, (count,), values.dtype.name)
