"""The strength of a picture's edges by direction and region, which lighting and mirroring leave alone."""

import numpy as np

from dr_dask.core.audit.miniatures import blur, blurring, points

BORDER = 2
"""Pixels that a turn or a shift may have filled in."""
GRID, REGIONS, DIRECTIONS = 15, 3, 8
SELECTIVITY = 0.6
"""The cosine beyond which an edge counts towards a direction."""


def edges(miniatures: np.ndarray) -> np.ndarray:
    """(n, SIDE, SIDE) -> (n, feature) float32 of nearly unit length, or of none for a blank picture."""
    soft = blur(miniatures, _SOFTENING)
    falling, rising = soft[:, 1:, 1:] - soft[:, :-1, :-1], soft[:, :-1, 1:] - soft[:, 1:, :-1]
    slope = np.stack([falling + rising, falling - rising, np.sqrt(2 * (falling**2 + rising**2))], axis=1)
    angle = np.arange(DIRECTIONS) * (2 * np.pi / DIRECTIONS)
    tuning = np.column_stack([np.cos(angle), np.sin(angle), np.full(DIRECTIONS, -SELECTIVITY)])
    strength = tuning.astype(np.float32) @ slope.reshape(len(soft), 3, -1)
    pooled = np.sqrt(np.maximum(strength, 0, out=strength) @ _POOLING)
    pooled = pooled.reshape(-1, DIRECTIONS, REGIONS, REGIONS)
    mirrored = pooled[:, DIRECTIONS // 2 - np.arange(DIRECTIONS), :, ::-1]
    left_half = np.concatenate([pooled + mirrored, np.abs(pooled - mirrored)], axis=1)[
        ..., : REGIONS // 2 + 1
    ]
    flat = np.ascontiguousarray(left_half).reshape(len(soft), -1)
    return flat / (np.sqrt(np.vecdot(flat, flat))[:, None] + 0.1)


def _pooling() -> np.ndarray:
    """(place, region) weights. Regions overlap and fade, so that no edge leaves one suddenly."""
    place, centre = (np.arange(GRID - 1) + 0.5) / (GRID - 1), 0.1 + 0.8 * (np.arange(REGIONS) + 0.5) / REGIONS
    weights = np.exp(-2 * np.square((place[:, None] - centre) * REGIONS))
    weights *= np.sqrt(np.sin(np.pi * place))[:, None]
    return np.kron(weights, weights).astype(np.float32)


_SOFTENING, _POOLING = blurring(points(GRID, BORDER + 0.5), 1.2, BORDER), _pooling()
