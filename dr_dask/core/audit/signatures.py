"""A few numbers for each picture, which put its near-copies among its nearest neighbours.

They start as the strengths of its edges. A sample, set beside moved copies of itself, then shows
which mixtures of those tell pictures apart and yet withstand a turn, a crop or a shift.
"""

import numpy as np

from dr_dask.core.audit.edges import edges
from dr_dask.core.audit.miniatures import SIDE, batches, points, warp

DIMS = 24
SAMPLE = 1000
"""Pictures enough to fit on."""
RIDGE = 0.03
TURN, ZOOM, SHIFT = np.radians(5), 0.1, 0.05 * SIDE


def fit(sample: np.ndarray) -> np.ndarray:
    """Miniatures (n >= 1, SIDE, SIDE) -> the basis (feature, DIMS), with the most telling mixture first."""
    sample = np.resize(sample, (SAMPLE, SIDE, SIDE))
    still, moved = (edges(pictures).astype(np.float64) for pictures in (sample, _moved(sample)))
    noise = (moved - still).T @ (moved - still) / SAMPLE
    noise += np.eye(len(noise)) * (RIDGE * noise.diagonal().mean() + 1e-9)
    whitening = np.linalg.inv(np.linalg.cholesky(noise)).T
    _, axes = np.linalg.eigh(np.cov((still @ whitening).T))
    return (whitening @ axes[:, ::-1][:, :DIMS]).astype(np.float32)


def sign(miniatures: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """(n, SIDE, SIDE) -> (n, DIMS) float32. A picture and its mirror image have one signature."""
    signatures = np.empty((len(miniatures), DIMS), np.float32)
    for part in batches(len(miniatures)):
        signatures[part] = (edges(miniatures[part])[:, None] @ basis)[:, 0]
    return signatures


def _moved(miniatures: np.ndarray) -> np.ndarray:
    count, rng = len(miniatures), np.random.default_rng(0)
    turn = rng.uniform(-TURN, TURN, count) * rng.integers(2, size=count)
    zoom = 1 - rng.uniform(0, ZOOM, (2, count)) * rng.integers(2, size=count)
    shift = rng.uniform(-SHIFT, SHIFT, (2, count))
    maps = np.array([[zoom[0], -turn, shift[0]], [turn, zoom[1], shift[1]]]).transpose(2, 0, 1).copy()
    return np.rint(warp(miniatures.astype(np.float32), np.arange(count), maps, points(SIDE, 0)))
