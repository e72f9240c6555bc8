"""From the neighbours of signatures to pairs worth aligning, and from accepted pairs to sets of copies."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dr_dask.core.components import components
from dr_dask.core.neighbors.index import Neighbors

DEPTHS = (2, 6, 18, 54)
"""How many of a picture's neighbours have been aligned after each round."""
FEW = 4096
"""So few rows search once, for all their later rounds."""
CROWDED = 0.75
"""A neighbour beyond this share of the farthest one's distance is seldom a copy."""
SPOT_CHECKS, RARE = 4000, 0.04
"""Up to so many crowded pairs are aligned, and the rest too where more than this share of them are copies."""
SMALL, SMALL_SHARE = 3, 0.05
"""A set of so many pictures, or with this share of its class, is always left whole."""
LARGE, LARGE_SHARE = 6, 0.5
"""A set beyond both is always cut."""
SEQUENCES = 0.2
"""With more of its rows in chains a collection is one of sequences, and its small sets are short chains."""
TIGHT = 0.002
"""The most mismatch that still joins two pictures in a set that is cut."""

Search = Callable[[np.ndarray, int], Neighbors]
"""(rows, k) -> the k nearest signatures of those rows, among all rows, their own included."""
Judge = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(pairs of rows, crowding) -> what `alignment.mismatch` gives them."""


class Copies(NamedTuple):
    pairs: np.ndarray
    """(pair, 2) rows. A pair that both its rows found stands twice."""
    mismatch: np.ndarray
    lookalikes: np.ndarray
    """(pair, 2): a row, and one of its very nearest that is no copy of it."""


class Sets(NamedTuple):
    """Every row that has a near-copy, rising; the lowest row of its set; and its closest copy."""

    row: np.ndarray
    first: np.ndarray
    partner: np.ndarray

    @classmethod
    def none(cls) -> "Sets":
        return cls(*np.empty((3, 0), np.int64))

    @property
    def sets(self) -> int:
        return int(np.count_nonzero(self.row == self.first))


def find(rows: np.ndarray, search: Search, judge: Judge) -> Copies:
    """The near-copies of `rows`. Only a row that keeps finding copies looks further."""
    no_pairs = np.empty((0, 2), np.int64)
    found, seen = [Copies(no_pairs, np.empty(0, np.float32), no_pairs)], 0
    near = Neighbors(*np.empty((2, 1, 0, 0)))
    for depth in DEPTHS:
        if not len(rows):
            break
        if near.rows.shape[-1] < _sought(depth):
            near = search(rows, _sought(DEPTHS[-1] if seen and len(rows) <= FEW else depth))
        nearest = Neighbors(*(part[..., : _sought(depth)] for part in near))
        other, crowding = _candidates(rows, nearest, slice(seen, depth))
        pairs, real = np.stack(np.broadcast_arrays(rows[:, None], other), axis=-1), other >= 0
        mismatch = np.full(other.shape, np.inf, np.float32)
        mismatch[real] = _judge_sparingly(pairs[real], crowding[real], judge)
        same = np.isfinite(mismatch)
        found.append(Copies(pairs[same], mismatch[same], no_pairs if seen else pairs[real & ~same]))
        going = same.mean(axis=1) >= 0.5
        rows, near, seen = rows[going], Neighbors(*(part[:, going] for part in near)), depth
    return Copies(*map(np.concatenate, zip(*found, strict=True)))


def _sought(depth: int) -> int:
    return 2 * depth + 3


def _judge_sparingly(pairs: np.ndarray, crowding: np.ndarray, judge: Judge) -> np.ndarray:
    """Most of a large clean collection's pairs are crowded ones, and strangers. A sample shows whether so."""
    crowded = np.flatnonzero(crowding > CROWDED)
    sample = crowded[:: 1 + len(crowded) // SPOT_CHECKS]
    first = crowding <= CROWDED
    first[sample] = True
    mismatch = np.full(len(pairs), np.inf, np.float32)
    mismatch[first] = judge(pairs[first], crowding[first])
    if not first.all() and np.isfinite(mismatch[sample]).mean() > RARE:
        mismatch[~first] = judge(pairs[~first], crowding[~first])
    return mismatch


def _candidates(rows: np.ndarray, near: Neighbors, ranks: slice) -> tuple[np.ndarray, np.ndarray]:
    """The other rows at those ranks, and their distances as shares of the farthest one's."""
    own_last = np.argsort(near.rows[0] == rows[:, None], axis=1, kind="stable")[:, :-1]
    squared, other = (np.take_along_axis(part[0], own_last, axis=1) for part in near)
    farthest = np.where(other >= 0, squared, 0).max(axis=1, keepdims=True)
    return other[:, ranks], np.sqrt(squared[:, ranks] / (farthest + 1e-9))


def sets(copies: Copies, class_size: Callable[[np.ndarray], np.ndarray], scored: int) -> Sets:
    """Of the copies that `scored` rows found. `class_size` gives that of each of some rows."""
    members = np.unique(copies.pairs)
    known = copies.lookalikes[np.isin(copies.lookalikes[:, 0], members)]
    members = np.union1d(members, known)
    local = Copies(members.searchsorted(copies.pairs), copies.mismatch, members.searchsorted(known))
    first = _firsts(local, class_size(members), scored)
    row, partner = closest(local.pairs[:, [[0, 1], [1, 0]]], local.mismatch, first)
    return Sets(members[row], members[first[row]], members[partner])


def closest(pairs: np.ndarray, mismatch: np.ndarray, first: np.ndarray | None = None) -> np.ndarray:
    """pairs (p, way, 2) -> (2, n): each row that begins a pair, and its best match within any `first`."""
    mismatch, (one, other) = mismatch.repeat(pairs.shape[1]), pairs.reshape(-1, 2).T
    order = np.lexsort((other, mismatch))
    order = order if first is None else order[first[one[order]] == first[other[order]]]
    row, best = np.unique(one[order], return_index=True)
    return np.stack([row, other[order[best]]])


def _firsts(copies: Copies, class_size: np.ndarray, rows: int) -> np.ndarray:
    """For each member, the lowest of its set.

    Frames of a film, or poses on a turntable, each resemble the next. Held out together they would leave
    their class little to train on, so only the tightest pairs of such a chain are kept.
    """
    root = components(len(class_size), *copies.pairs.T)
    largest_class = np.zeros(len(root), np.int64)
    np.maximum.at(largest_class, root, class_size)
    small = np.maximum(SMALL, SMALL_SHARE * largest_class)[root]
    large = np.maximum(LARGE, LARGE_SHARE * largest_class)[root]
    size = np.bincount(root)[root]
    trailing = _trails_off(copies, root)
    chained = (size > large) | ((size > small) & trailing & ~_has_original(copies, root))
    if chained.sum() > SEQUENCES * rows:
        chained |= trailing
    order = np.lexsort((*copies.pairs.T, copies.mismatch))
    tight = copies.pairs[order[chained[copies.pairs[order, 0]] & (copies.mismatch[order] <= TIGHT)]]
    return np.where(chained, components(len(root), *_within_size(tight, small).T), root)


def _trails_off(copies: Copies, root: np.ndarray) -> np.ndarray:
    """Whether some member of each row's component has a lookalike outside it, as the end of a chain has."""
    inside, other = root[copies.lookalikes].T
    return np.isin(root, inside[inside != other])


def _has_original(copies: Copies, root: np.ndarray) -> np.ndarray:
    """Whether some member of each row's component is a copy of all the others."""
    low, high = np.sort(copies.pairs).T
    partners = np.bincount(
        np.concatenate(np.divmod(np.unique(low * len(root) + high), len(root))), None, len(root)
    )
    return np.isin(root, root[partners == np.bincount(root)[root] - 1])


def _within_size(pairs: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Takes each pair in turn, unless it would make a set of more than its members' `most`."""
    members: dict[int, list[int]] = {}
    taken = np.zeros(len(pairs), bool)
    for place, (one, other) in enumerate(zip(*pairs.T.tolist(), strict=True)):
        sets = members.setdefault(one, [one]), members.setdefault(other, [other])
        small, large = sorted(sets, key=len)
        if small is not large and len(small) + len(large) <= most[one]:
            large.extend(small)
            members.update(dict.fromkeys(small, large))
            taken[place] = True
    return pairs[taken]
