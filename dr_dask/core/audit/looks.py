"""A few numbers for each picture, whose neighbours show wrong labels and pictures of another kind.

Raw pixels do both badly: a face is nearer to a plain shirt than a patterned shirt is. So each place's tone is
measured against how much it usually varies, and the edges and the contrast count too.
"""

from typing import NamedTuple

import numpy as np

from dr_dask.core.audit.edges import edges
from dr_dask.core.audit.miniatures import BATCH_VALUES, SIDE, batches, resize, shrink
from dr_dask.core.audit.sketches import FARTHEST

DIMS = 32
GREY_SIDE, COLOUR_SIDE = 16, 8
LEAST_RANGE = 0.1
"""Added to each place's usual range, as a share of the mean range, since a background has none."""
TONES, EDGES, CONTRAST = 1.0, 0.7, 0.25
"""The deviation that each group of features is given."""
LEAST_CONTRAST_DEVIATION = 0.3
"""In the logarithm. Where all pictures span black to white, a slightly duller one is still ordinary."""


class Looks(NamedTuple):
    middle: np.ndarray
    """Like `scale`, one number for each feature."""
    scale: np.ndarray
    axes: np.ndarray
    peak: np.ndarray
    """What pictures that are not 8-bit are divided by."""


def thinned(pictures: np.ndarray) -> np.ndarray:
    """Large 8-bit pictures at the size that is looked at, so that a whole sample of them fits in memory."""
    if pictures.dtype != np.uint8 or pictures.shape[1] * pictures.shape[2] <= 2 * SIDE**2:
        return pictures
    small = [np.rint(resize(batch, SIDE)).astype(np.uint8) for batch in _batches(pictures)]
    return np.moveaxis(np.concatenate(small), 1, -1)


def fit(sample: np.ndarray) -> Looks:
    """sample (n >= 1, y, x, channel): stored pictures, of which a thousand are enough."""
    peak = np.array(float(np.abs(sample).max()) or 1.0)
    found = (_features(batch, peak) for batch in _batches(sample))
    tones, edge, contrast = map(np.concatenate, zip(*found, strict=True))
    low, high = np.quantile(tones, [0.05, 0.95], axis=0)
    usual = high - low + LEAST_RANGE * (high - low).mean() + 1e-3 * high.mean().clip(1e-9)
    scale = np.concatenate(
        [
            TONES / _deviation(tones / usual) / usual,
            np.full(edge.shape[1], EDGES / _deviation(edge)),
            [CONTRAST / max(_deviation(contrast), LEAST_CONTRAST_DEVIATION)],
        ]
    )
    features = np.hstack([tones, edge, contrast])
    middle = features.mean(axis=0)
    scaled = (features - middle) * scale
    axes = np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1][:, : DIMS - 1]
    middle, scale, axes = (part.astype(np.float32, order="C") for part in (middle, scale, axes))
    return Looks(middle, scale, axes, peak)


def describe(pictures: np.ndarray, looks: Looks) -> np.ndarray:
    """(n >= 1, y, x, channel) -> (n, DIMS) float32. The last is the distance from the axes."""
    return np.concatenate([_describe(batch, looks) for batch in _batches(pictures)])


def _describe(pictures: np.ndarray, looks: Looks) -> np.ndarray:
    scaled = (np.hstack(_features(pictures, looks.peak)) - looks.middle) * looks.scale
    along = (scaled[:, None] @ looks.axes)[:, 0]
    return np.column_stack(
        [along, np.sqrt(np.maximum(np.vecdot(scaled, scaled) - np.vecdot(along, along), 0))]
    )


def _features(pictures: np.ndarray, peak: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if pictures.dtype != np.uint8:
        pictures = np.clip(pictures / peak, -FARTHEST, FARTHEST)
    tones = resize(pictures, GREY_SIDE if pictures.shape[3] == 1 else COLOUR_SIDE).reshape(len(pictures), -1)
    small = shrink(pictures)
    grey = small.reshape(len(small), -1)
    contrast = np.log1p(grey.max(axis=1) - grey.min(axis=1), dtype=np.float32)
    return np.copysign(np.sqrt(np.abs(tones)), tones), edges(small), contrast[:, None]


def _batches(pictures: np.ndarray) -> list[np.ndarray]:
    size = min(256, max(1, BATCH_VALUES // pictures[0].size))
    return [pictures[part] for part in batches(len(pictures), size)]


def _deviation(features: np.ndarray) -> float:
    return float(np.sqrt(features.var(axis=0).sum())) + 1e-3
