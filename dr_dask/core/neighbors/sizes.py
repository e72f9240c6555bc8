"""What a search holds, by arithmetic on shapes."""

from collections.abc import Sequence

import numpy as np

from dr_dask.core.neighbors.structs import LEAF, MOST_UNCODED, UNCODED

AXES = 256
WIDEST_ROTATION = 16_384
"""An index may keep AXES principal axes of rows up to this wide, and all of them up to ALL_AXES."""
ALL_AXES = 1024
ESTIMATED = range(256, 16_385)
"""Features. With fewer, projecting costs little. With more, 32-bit sums leave the weights too few bits."""


def held_type(dtype: np.dtype | str) -> np.dtype:
    """Bytes, float32 or float64: the narrowest of the kernel's types that holds these values."""
    if np.dtype(dtype) == np.uint8:
        return np.dtype(np.uint8)
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def reference_bytes(features: int, dtype: np.dtype | str, dims: Sequence[int], projected: bool) -> int:
    """What an index holds for each reference, beside the reference itself."""
    converted = 0 if held_type(dtype) == dtype else features * held_type(dtype).itemsize
    codes = dims[-1] + 3 * (len(dims) + dims[-1] // 32 + 8)
    return converted + 8 * dims[-1] * projected + codes + _turned_bytes(dims) + _wild_bytes(dims[-1]) + 304


def workspace_bytes(features: int, dims: Sequence[int], projected: bool) -> int:
    """The most that passes through an index: its samples, its axes and their fitting, and a team."""
    width, turned = dims[-1], len(dims) == 1 and dims[-1] <= WIDEST_ROTATION
    fitting = turned * min(64_000 * width, 56_000_000 + 8000 * width)
    estimating = projected * (features in ESTIMATED) * (features * (20 * width + 1500) + 24 * width**2)
    return max(12_000_000 + 1000 * width, fitting) + estimating


def _turned_bytes(dims: Sequence[int]) -> int:
    return 4 * min(dims[-1], AXES) if len(dims) == 1 else 0


def _wild_bytes(width: int) -> int:
    """The further floats that heavy tails need."""
    return 4 * max(0, min(width, MOST_UNCODED) - UNCODED)


def query_bytes(dims: Sequence[int], k: int) -> int:
    """What a search holds for each query beside its coordinates: its answers, and its place in a team."""
    return 24 * len(dims) * k + _turned_bytes(dims) + 200


def shortlist_room(k: int) -> int:
    """Among embeddings, three or four times k are too near the k-th for their codes to tell.

    Early in a search there are many more, and a full list is decided in vain.
    """
    return min(20 * k, 3 * k + 150) + 16 + LEAF


def mutual_bytes(width: int, k: int) -> int:
    """What a mutual search holds for each row beside its coordinates: point, codes, shortlist, answers."""
    return 5 * width + width // 4 + 2 * _wild_bytes(width) + 8 * shortlist_room(k) + 50 * k + 830


def pays_to_estimate(queries: int, k: int, references: int) -> bool:
    """Whether, of so many `references` met so far, few enough win to project only those."""
    return references >= 5 * queries * k
