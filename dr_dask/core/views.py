"""What a person is shown of a reduction: a few rows on a plane, and pictures rebuilt from components."""

import numpy as np

from dr_dask.core.audit.sketches import leading_axes

FITTED_ROWS = 200
STEPS = (2, 5, 10, 25, 50, 100, 250)


def spread(length: int, count: int) -> np.ndarray:
    """At most `count` distinct positions below `length`, evenly spaced."""
    count = min(count, length)
    return (2 * np.arange(count) + 1) * length // max(1, 2 * count)


def plane(rows: np.ndarray, components: np.ndarray | None) -> np.ndarray:
    """(n, 2) within -1 to 1, on the first two components, or on the rows' own where there are too few."""
    if components is None or len(components) < 2:
        some = within_one(rows[:FITTED_ROWS] - rows[:FITTED_ROWS].mean(axis=0, dtype=np.float64))
        components = np.vstack([leading_axes(some, 2), np.zeros((2, rows.shape[1]))])
    points = np.einsum("rf,cf->rc", rows, components[:2], dtype=np.float64)
    return within_one(points - points.mean(axis=0))


def within_one(values: np.ndarray) -> np.ndarray:
    return values / (np.abs(values).max() or 1)


def steps(available: int, recommended: int | None) -> list[int]:
    """The dimensions at which pictures are rebuilt."""
    return sorted({min(step, available) for step in (*STEPS, recommended or available)})


def rebuilt(rows: np.ndarray, mean: np.ndarray, components: np.ndarray, dims: list[int]) -> np.ndarray:
    """(row, len(dims), feature): each row from so many components."""
    scores = (rows - mean) @ components.T
    return np.stack([mean + scores[:, :count] @ components[:count] for count in dims], axis=1)


def distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between corresponding rows (n, feature), at any scale."""
    apart = one.astype(np.float64) - other
    peak = np.abs(apart).max(axis=1, keepdims=True)
    return peak[:, 0] * np.linalg.norm(apart / np.where(peak > 0, peak, 1), axis=1)
