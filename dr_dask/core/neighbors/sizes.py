"""What a search holds, by arithmetic on shapes."""

from collections.abc import Sequence

import numpy as np

AXES = 256
"""The most principal axes that an index keeps."""
WIDEST_ROTATION = 16_384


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
    rotating = 12_000 * width * (lengths == 1 and width <= WIDEST_ROTATION)
    passing = min(40 * rows * width, 16_000_000 + rotating) + 1000 * width + 1_000_000
    return rows * (converted + 8 * width * projected + codes + 180) + passing


def query_bytes(lengths: int, k: int) -> int:
    """What a search holds for each query beside its coordinates: its answers, and its place in a team."""
    return 16 * lengths * k + 100
