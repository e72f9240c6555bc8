"""What a search holds, by arithmetic on shapes."""

from collections.abc import Sequence

import numpy as np

AXES = 256
WIDEST_ROTATION = 16_384
"""An index may keep AXES principal axes of rows up to this wide, and all of them up to ALL_AXES."""
ALL_AXES = 1024


def held_type(dtype: np.dtype | str) -> np.dtype:
    """Bytes, float32 or float64: the narrowest of the kernel's types that holds these values."""
    return np.dtype(np.uint8 if dtype == np.uint8 else np.float32 if np.can_cast(dtype, "f4") else np.float64)


def index_bytes(
    rows: int, features: int, dtype: np.dtype | str, dims: Sequence[int] | None, projected: bool
) -> int:
    """The most that an Index holds while it is built and searched by one thread, beside its references."""
    width, lengths = (dims[-1], len(dims)) if dims else (features, 1)
    converted = 0 if held_type(dtype) == dtype else features * held_type(dtype).itemsize
    codes = width + 3 * (lengths + width // 32 + 8)
    sampled = 64_000 if width <= ALL_AXES else 32_000 if width <= WIDEST_ROTATION else 0
    passing = min(40 * rows * width, 12_000_000 + sampled * width * (lengths == 1)) + 1000 * width + 1_000_000
    estimating = (40 * width + 300) * features * projected if features <= WIDEST_ROTATION else 0
    return rows * (converted + 8 * width * projected + codes + 240) + passing + estimating


def query_bytes(lengths: int, k: int) -> int:
    """What a search holds for each query beside its coordinates: its answers, and its place in a team."""
    return 24 * lengths * k + 200
