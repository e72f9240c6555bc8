"""Identical references, chained by row number so that a search meets each distinct row once."""

from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.structs import FOLD, LINKS, NEXT_FOLD, ROW, matrix

NO_FOLD = np.iinfo(np.int64).min
STRANGER = NO_FOLD + 1
"""The fold of a query that may meet every reference."""


class Chains(NamedTuple):
    links: np.ndarray  # (reference, LINKS)
    first: np.ndarray  # (chain,) rising positions among the references

    def fold(self, first: np.ndarray) -> np.ndarray:
        """Of these chains. One that spans several folds is in none, since every query may meet some of it."""
        return np.where(self.links[first, NEXT_FOLD] < 0, self.links[first, FOLD], NO_FOLD)


def chain_copies(
    references: np.ndarray, width: int, rows: np.ndarray | None, fold: np.ndarray | None
) -> Chains:
    """Of references that agree in their first `width` values."""
    count, slots = len(references), 2 * len(references) + 1
    links = np.empty((count, LINKS), np.int64)
    links[:, ROW], links[:, FOLD] = (
        np.arange(count) if rows is None else rows,
        NO_FOLD if fold is None else fold,
    )
    falling = np.argsort(-links[:, ROW], kind="stable")
    salts = np.random.default_rng(0).integers(2**32, size=2 * width + 4, dtype=np.uint32)
    table, crowds = np.full((slots, 2), -1, np.int64), np.zeros(8 * slots, np.uint8)
    Kernel("link_copies")(matrix(references), width, falling, count, salts, table, slots, crowds, links)
    return Chains(links, np.sort(table[table[:, 1] >= 0, 1]))
