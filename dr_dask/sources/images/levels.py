"""From deep images' own numbers to 8 bits, through one range for the whole job."""

import numpy as np

from dr_dask.sources.images.recipe import Unreadable

FEWEST_LEVELS = 2
"""A picture squeezed into fewer grey levels than this looks blank."""


def shared_range(low: float, high: float) -> tuple[float, float]:
    """Black and white for a collection with these extremes."""
    return (low, high) if low < high else (low, low + max(abs(low), 1.0))


def to_bytes(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    """float32 -> uint8 of the same shape, with `low` black and `high` white. NaN is padding, and black."""
    levels = np.clip((pixels.astype(np.float64) - low) * (255 / (high - low)), 0, 255)
    darkest, brightest = np.nanmin(pixels), np.nanmax(pixels)
    if darkest < brightest and np.nanmax(levels) - np.nanmin(levels) < FEWEST_LEVELS:
        raise Unreadable(
            f"the range {low:g},{high:g} would flatten its values, which lie from {darkest:g} to "
            f"{brightest:g}; give another --range or ingest it apart"
        )
    return np.rint(np.nan_to_num(levels)).astype(np.uint8)
