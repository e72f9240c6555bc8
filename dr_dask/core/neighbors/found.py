"""What a search finds."""

from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.structs import PLAIN


class Neighbors(NamedTuple):
    """Each is (len(dims), queries, k), nearest first. Where there are too few: infinity and -1.

    `squared` orders the neighbours. It is the squared distance from 1e-77 to 1e77. Beyond, where squares
    soon underflow or overflow, it goes on rising as the distance's square root.
    """

    squared: np.ndarray
    rows: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        distances = np.sqrt(self.squared)
        for beyond, edge in ((self.squared < PLAIN**-2, 1 / PLAIN), (self.squared > PLAIN**2, PLAIN)):
            with np.errstate(over="ignore", under="ignore"):
                distances[beyond] = np.square(self.squared[beyond] / edge**2) * edge
        return distances


def merge(one: Neighbors, other: Neighbors) -> Neighbors:
    """The nearest among two sets of references that share no row."""
    squared, rows = (np.concatenate(pair, axis=-1) for pair in zip(one, other, strict=True))
    order = np.lexsort((rows.astype(np.uint64), squared))[..., : one.rows.shape[-1]]
    return Neighbors(np.take_along_axis(squared, order, -1), np.take_along_axis(rows, order, -1))


def starting_from(best: Neighbors | None, shape: tuple[int, int, int]) -> Neighbors:
    if best is None:
        return Neighbors(np.full(shape, np.inf), np.full(shape, -1, np.int64))
    if best.squared.shape != shape or best.rows.shape != shape:
        raise ValueError(f"The best so far must have the shape {shape}, not {best.rows.shape}.")
    return Neighbors(
        np.require(best.squared, np.float64, ["C", "W", "A"]),
        np.require(best.rows, np.int64, ["C", "W", "A"]),
    )
