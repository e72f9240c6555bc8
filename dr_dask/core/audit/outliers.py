"""Rows that are far from nearly all others."""

import numpy as np

K = 16
"""The neighbour whose distance counts. Fewer than so many alike cannot hide each other."""
FENCE = 3.0
"""A row is an outlier from so many interquartile ranges above the upper quartile (Tukey's "far out")."""
FEWEST_LISTED, LISTED_SHARE = 30, 0.01


def remoteness(squared: np.ndarray) -> np.ndarray:
    """Squared distances (m, k) to neighbours, nearest first -> (m,) distance to the Kth, or to the last."""
    squared = squared[:, :K]
    return np.sqrt(np.where(np.isfinite(squared), squared, 0).max(axis=1))


def ranked(remoteness: np.ndarray, in_steps: bool = False) -> tuple[np.ndarray, int]:
    """The places of the rows to list, most remote first, and how many of them are far enough out to flag.

    Where values come `in_steps`, as on a scale, the quartiles may be equal. One step is then the least range.
    """
    low, high = np.quantile(remoteness, [0.25, 0.75])
    step = remoteness[remoteness > 0].min(initial=remoteness.max()) if in_steps else 0
    flagged = int((remoteness > high + FENCE * max(high - low, step)).sum())
    listed = max(flagged, FEWEST_LISTED, int(LISTED_SHARE * len(remoteness)))
    return np.argsort(-remoteness, kind="stable")[:listed], flagged
