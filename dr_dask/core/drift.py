"""Whether new rows are unlike old ones, beyond what chance would give.

Both tests shuffle which rows count as new, so they assume nothing of the rows' distribution.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LEVEL = 0.001
"""The chance of a false alarm from each of the two tests."""
SHUFFLES, AT_ONCE = 3999, 129
ENOUGH = 20
"""Shuffling stops once so many shuffles were as extreme, as the chance is then far above LEVEL."""


class Drift(NamedTuple):
    tested: int
    distance: float
    """The new rows' median distance to their nearest old rows, over that of old rows."""
    distance_chance: float
    shift: float
    """How far their mean lies from the old rows' along the coordinate that moved most, in deviations."""
    shift_chance: float
    drifted: bool


def apartness(distances: np.ndarray) -> np.ndarray:
    """distances (m, k), rising -> (m,), to the nearest row that is no copy; 0 where there are only copies."""
    is_other = (distances > 0) & np.isfinite(distances)
    return np.where(is_other.any(axis=1), distances[np.arange(len(distances)), is_other.argmax(axis=1)], 0)


def in_usual_distances(apart: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    usual = apart[~is_new & (apart > 0)]
    return apart / (np.median(usual) if len(usual) else 1)


def judge(apart: np.ndarray, places: np.ndarray, label: np.ndarray, is_new: np.ndarray) -> Drift:
    """apart (n,) in usual distances, places (n, coordinate) and label (n,), of independent rows.

    More rows of some classes are no drift, so an alarm must also hold among rows of the same class.
    """
    places, strata = _standardized(places), [np.zeros(len(label)), _known_classes(label, is_new)]
    rarity = -np.log1p(-np.sort(apart).searchsorted(apart) / len(apart))  # A few far rows count for much.
    distance_chance = max(_chance(rarity[:, None], is_new, one, np.ravel) for one in strata)
    shift_chance = max(_chance(places, is_new, one, _squared_lengths) for one in strata)
    return Drift(
        int(is_new.sum()),
        float(np.median(apart[is_new])),
        distance_chance,
        float(np.abs(_move(places, is_new)).max()),
        shift_chance,
        min(distance_chance, shift_chance) <= LEVEL,
    )


def least_alike(apart: np.ndarray, places: np.ndarray, is_new: np.ndarray, drift: Drift) -> np.ndarray:
    """The new rows' positions, the farthest first. If they have shifted, the way along that counts too."""
    measures = [apart]
    if drift.shift_chance <= LEVEL:
        places = _standardized(places)
        measures.append(places @ _move(places, is_new))
    unlikeness = sum((one - one[~is_new].mean()) / (one[~is_new].std() or 1) for one in measures)
    return np.flatnonzero(is_new)[np.argsort(-np.asarray(unlikeness)[is_new], kind="stable")]


def _standardized(places: np.ndarray) -> np.ndarray:
    centred = places - places.mean(axis=0, dtype=np.float64)
    centred /= _or_one(np.abs(centred).max(axis=0))  # Squares might overflow.
    centred -= centred.mean(axis=0)
    return centred / _or_one(centred.std(axis=0))


def _or_one(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, 1)


def _move(places: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    return places[is_new].mean(axis=0) - places[~is_new].mean(axis=0)


def _known_classes(label: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """A row whose class no old row has is compared with old rows of any."""
    old = label[~is_new]
    return np.where(np.isin(label, old), label, np.random.default_rng(0).choice(old, len(label)))


def _squared_lengths(sums: np.ndarray) -> np.ndarray:
    return np.square(sums).sum(axis=1)


def _chance(
    values: np.ndarray, is_new: np.ndarray, strata: np.ndarray, size: Callable[[np.ndarray], np.ndarray]
) -> float:
    """How often the new rows' sum of values (n, d) has this size or more, when each stratum is shuffled."""
    random, order = np.random.default_rng(0), np.argsort(strata, kind="stable")
    edges = np.unique(strata[order], return_index=True)[1][1:]
    values = np.concatenate([part - part.mean(axis=0) for part in np.split(values[order], edges)])
    parts = np.split(is_new[order].astype(np.float64), edges)
    [seen] = size(np.concatenate(parts)[None] @ values)
    extreme = shuffles = 0
    while shuffles < SHUFFLES and extreme < ENOUGH:
        shuffled = np.hstack([random.permuted(np.tile(part, (AT_ONCE, 1)), axis=1) for part in parts])
        extreme += int(np.count_nonzero(size(shuffled @ values) >= seen - 1e-9 * (1 + abs(seen))))
        shuffles += AT_ONCE
    return (1 + extreme) / (1 + shuffles)
