"""A few numbers for each row of features, whose neighbours show wrong labels and rows of another kind."""

from typing import NamedTuple

import numpy as np

AXES = 63
ROWS_PER_AXIS = 4
"""With fewer, the rows that the axes were fitted on lie nearer to them than the others do."""
FARTHEST = 1e9
"""In units of the sample's own range. It keeps a wild value's square within float32."""


class Sketch(NamedTuple):
    middle: np.ndarray
    """Like `unit`, one number for each feature."""
    unit: np.ndarray
    axes: np.ndarray


def width(features: int) -> int:
    return min(features, AXES + 1)


def fit(sample: np.ndarray, by_column: bool) -> Sketch:
    """sample (n >= 1, feature). `by_column` is for features in unlike units, as a table's are."""
    sample = sample.astype(np.float64)
    middle = np.median(sample, axis=0) if by_column else sample.mean(axis=0)
    peak = np.abs(sample - middle).max(axis=0 if by_column else None)
    unit = np.where(peak > 0, peak, 1) * np.ones(len(middle))
    scaled = (sample - middle) / unit
    if by_column:
        deviation = np.where(peak > 0, scaled.std(axis=0), 1)
        unit, scaled = unit * deviation, scaled / deviation
    if len(middle) <= AXES + 1:
        return Sketch(middle, unit, np.eye(len(middle)))
    return Sketch(middle, unit, leading_axes(scaled, min(AXES, 1 + len(sample) // ROWS_PER_AXIS)).T)


def describe(rows: np.ndarray, sketch: Sketch) -> np.ndarray:
    """(n, feature) -> (n, width) float32. Of wide rows, the last is the distance from the axes."""
    scaled = np.clip((rows - sketch.middle) / sketch.unit, -FARTHEST, FARTHEST)
    if rows.shape[1] <= AXES + 1:
        return scaled.astype(np.float32)
    along = scaled @ sketch.axes
    rest = np.sqrt(np.maximum(np.vecdot(scaled, scaled) - np.vecdot(along, along), 0))
    return np.column_stack([along, np.zeros((len(rows), AXES - along.shape[1])), rest]).astype(np.float32)


def leading_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` principal axes (axis, feature) of a small sample, by the smaller of its two products."""
    if len(centred) > centred.shape[1]:
        return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count].T
    values, weights = (part[..., ::-1][..., :count] for part in np.linalg.eigh(centred @ centred.T))
    real = values > 1e-12 * values[0]
    return (weights[:, real] / np.sqrt(values[real])).T @ centred
