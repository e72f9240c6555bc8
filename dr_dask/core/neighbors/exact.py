"""The float64 decision between the candidates that a float32 filter lets through."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from dr_dask.core.neighbors.compiled import compiled

NO_ROW = np.iinfo(np.int64).max
LOOSEST = 1e38
"""A limit that admits every finite filter distance."""


class Contest(NamedTuple):
    """Queries, the references on offer, and the best so far."""

    queries: np.ndarray  # (m, k)
    references: np.ndarray  # (n, k)
    rows: np.ndarray  # (n,) the references' row numbers
    dims: np.ndarray  # (J,) rising prefix lengths
    squared: np.ndarray  # (m, J, K) least squared distances, rising along K
    winners: np.ndarray  # (m, J, K) their row numbers
    stretch: float
    slack: np.ndarray  # (m,) a pair at distance D is at most D * stretch + slack apart in the filter


def squared_distance(one: np.ndarray, other: np.ndarray, length: int) -> float:
    raise NotImplementedError("only compiled code can call this")


@overload(squared_distance, jit_options={"_nrt": False}, strict=False)  # type: ignore[typeddict-unknown-key]
def _by_type(one: Any, other: Any, length: Any) -> Any:
    return _of_bytes if one.dtype == other.dtype == types.uint8 else _of_floats


def _of_bytes(one: np.ndarray, other: np.ndarray, length: int) -> float:
    total = 0
    for start in range(0, length, 2**15):  # A longer sum could overflow 32 bits.
        a, b, part = one[start:], other[start:], np.int32(0)
        for i in range(min(2**15, length - start)):
            difference = np.int16(np.int16(a[i]) - np.int16(b[i]))
            part = np.int32(part + np.int32(difference) * np.int32(difference))
        total += int(part)
    return float(total)


def _of_floats(one: np.ndarray, other: np.ndarray, length: int) -> float:
    """Eight running sums in a fixed order, so the bits are the same on every processor."""

    def term(i: int) -> float:
        difference = np.float64(one[np.uint64(i)]) - np.float64(other[np.uint64(i)])
        return difference * difference

    a = b = c = d = e = f = g = h = 0.0
    for i in range(0, length - 7, 8):
        a, b, c, d = a + term(i), b + term(i + 1), c + term(i + 2), d + term(i + 3)
        e, f, g, h = e + term(i + 4), f + term(i + 5), g + term(i + 6), h + term(i + 7)
    total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(length - length % 8, length):
        total += term(i)
    return total


@compiled
def limit(contest: Contest, query: int, sweep: int) -> float:
    """The squared filter distance beyond which a reference can neither win nor tie."""
    reach = np.sqrt(contest.squared[query, sweep, -1]) * contest.stretch + contest.slack[query]
    return min(reach * reach, LOOSEST)


@compiled
def offer(contest: Contest, query: int, sweep: int, reference: int) -> bool:
    """Enter a reference among the best if its (distance, row number) is low enough."""
    squared, winners, row = (
        contest.squared[query, sweep],
        contest.winners[query, sweep],
        contest.rows[reference],
    )
    place = len(squared)
    if squared[-1] == 0 and winners[-1] < row:
        return False
    distance = squared_distance(contest.queries[query], contest.references[reference], contest.dims[sweep])
    while place and (
        distance < squared[place - 1] or (distance == squared[place - 1] and row < winners[place - 1])
    ):
        place -= 1
        if place + 1 < len(squared):
            squared[place + 1], winners[place + 1] = squared[place], winners[place]
    if place == len(squared):
        return False
    squared[place], winners[place] = distance, row
    return True
