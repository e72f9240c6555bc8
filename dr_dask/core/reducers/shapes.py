"""The solver and the tree of tasks for data of a given shape. Neither depends on the cluster."""

from typing import Any, Literal

import numpy as np

Solver = Literal["tall", "wide", "iterative"]

BLOCK_ROWS = 1024
MOST_TALL_FEATURES = 4096
MOST_WIDE_ENTRIES = 2**24
FEW_ROWS = 512
"""No more than the iterative solver's own basis, so that it would save nothing."""
SVD_ENTRIES = 2048**2
"""An SVD resolves far smaller components than cross-products do, but holds eight copies of its input."""
LEAST_LEAF_ROWS = 2**14
LONG_LEAF_ROWS = 2**17
MOST_LEAVES = 512
FAN_IN = 32
FEW_CLASSES = 256
"""Up to this many, class sums are always kept, so that adding LDA to a job needs no new pass."""
LEAST_SUBSPACE = 250
"""Components that the iterative solver finds where no number says how many: for rules and for LDA."""


def is_8_bit(dtype: Any) -> bool:
    return np.dtype(dtype).itemsize == 1


def solver_for(rows: int, features: int) -> Solver:
    if rows <= features and (rows * features <= MOST_WIDE_ENTRIES or rows <= FEW_ROWS):
        return "wide"
    return "tall" if features <= MOST_TALL_FEATURES else "iterative"


def leaves(rows: int, least_rows: int) -> int:
    """How many blocks the rows are read in: a power of two, which spreads evenly over most clusters."""
    return min(MOST_LEAVES, 1 << max(1, rows // least_rows).bit_length() - 1)


def summary_leaves(rows: int, features: int, folds: int) -> int:
    """A leaf stores a triangle for each fold, so it takes enough rows to be worth that.

    Once there are enough leaves for a small cluster, they grow before they multiply further.
    """
    return leaves(rows, max(LEAST_LEAF_ROWS, 3 * folds * features, min(rows // FAN_IN, LONG_LEAF_ROWS)))


def basis_size(wanted: int) -> int:
    """The iterative solver's vectors. The last one wanted converges by the gap to the first one left out."""
    return wanted + max(32, wanted // 2)


def iteration_leaves(rows: int, basis: int) -> int:
    """A leaf stores as many rows as the basis has, so it reads many more."""
    return leaves(rows, 12 * basis)


def sums_classes(classes: int, labelled: bool) -> bool:
    return labelled or 0 < classes <= FEW_CLASSES


def class_blocks(classes: int, features: int) -> list[slice]:
    """Class sums can be most of a task's memory, so they are worked on in parts."""
    step = max(8, 2**19 // features)
    return [slice(first, first + step) for first in range(0, classes, step)]


def subspace(dims: tuple[int | str, ...], labelled: bool) -> int:
    """The leading components that the iterative solver finds for a method."""
    numbers = [dim for dim in dims if isinstance(dim, int)]
    return max(2, *numbers, LEAST_SUBSPACE * (labelled or len(numbers) < len(dims)))


def iteration_block(features: int) -> int:
    """Rows that the iterative solver multiplies at once: a power of two, as chunks are."""
    return min(BLOCK_ROWS, 1 << max(16, 2**23 // features).bit_length() - 1)
