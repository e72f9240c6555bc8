"""The strength of a picture's edges by direction and region, which lighting and mirroring leave alone."""

import numpy as np

from dr_dask.core.audit.miniatures import SIDE, blur, blurring, points, with_spare
from dr_dask.core.neighbors.native import Kernel

BORDER = 2
"""Pixels that a turn or a shift may have filled in."""
GRID, REGIONS, DIRECTIONS = 15, 3, 8
SELECTIVITY = 0.6
"""The cosine beyond which an edge counts towards a direction."""


def edges(miniatures: np.ndarray) -> np.ndarray:
    """(n, SIDE, SIDE) -> (n, feature) float32 of nearly unit length, or of none for a blank picture."""
    count, soft = len(miniatures), blur(miniatures, _SOFTENING)
    pooled = np.empty((count, DIRECTIONS, REGIONS, REGIONS), np.float32)
    Kernel("pool_edges")(soft, count, GRID, _TUNING, DIRECTIONS, _POOLING, with_spare(1, SIDE), pooled)
    pooled = np.sqrt(pooled)
    mirrored = pooled[:, DIRECTIONS // 2 - np.arange(DIRECTIONS), :, ::-1]
    left_half = np.concatenate([pooled + mirrored, np.abs(pooled - mirrored)], axis=1)[
        ..., : REGIONS // 2 + 1
    ]
    flat = np.ascontiguousarray(left_half).reshape(count, -1)
    return flat / (np.sqrt(np.vecdot(flat, flat))[:, None] + 0.1)


def _pooling() -> np.ndarray:
    """(region, SIDE / 2) weights of places. Regions overlap and fade, so that no edge leaves one suddenly."""
    place, centre = (np.arange(GRID - 1) + 0.5) / (GRID - 1), 0.1 + 0.8 * (np.arange(REGIONS) + 0.5) / REGIONS
    weights = np.exp(-2 * np.square((place[:, None] - centre) * REGIONS))
    weights *= np.sqrt(np.sin(np.pi * place))[:, None]
    return np.pad(weights, ((0, SIDE // 2 - len(place)), (0, 0))).T.astype(np.float32, order="C")


def _tuning() -> np.ndarray:
    angle = np.arange(DIRECTIONS) * (2 * np.pi / DIRECTIONS)
    return np.column_stack([np.cos(angle), np.sin(angle), np.full(DIRECTIONS, -SELECTIVITY)]).astype(
        np.float32
    )


_SOFTENING, _POOLING, _TUNING = blurring(points(GRID, BORDER + 0.5), 1.2, BORDER), _pooling(), _tuning()
