"""A projection of bytes in 16-bit integers: four times as fast as the exact one, within a known error."""

import math
from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.processor import target
from dr_dask.core.neighbors.structs import BLOCK, STRIP, matrix

GREY = 127.5
HEAVY, MOST_HEAVY = 8, 32
"""A few features with so many times the usual weight would coarsen all the others, so they stay in float64.

Standardizing gives such weights to pixels that are nearly always blank.
"""
ADDED_ROWS = 256
PROBES, SHARPNESS = 16, 100
"""A sample's nearest rows must be so many times the error apart."""


class Estimate(NamedTuple):
    panels: np.ndarray  # (panel, pair of features, component, 2) int16
    factor: np.ndarray  # (component,)
    offset: np.ndarray
    heavy: np.ndarray  # features
    heavy_weights: np.ndarray  # (heavy, component)
    error: np.ndarray
    """The farthest that any row's estimate lies from its exact coordinates, for each prefix of them."""

    def __call__(self, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """rows (n, feature) uint8 -> (chosen, component) float32."""
        points = np.empty((len(chosen), len(self.factor)), np.float32)
        space = np.zeros((BLOCK, self.panels.shape[1], 2), np.int16)
        sums = np.empty((STRIP, self.panels.shape[2]), np.int32)
        weights = self.panels, self.factor, self.offset, len(self.factor)
        Kernel("estimate")(matrix(rows), chosen, len(chosen), *weights, space, sums, points)
        for start in range(0, len(chosen) if len(self.heavy) else 0, ADDED_ROWS):
            own = slice(start, start + ADDED_ROWS)
            points[own] += rows[chosen[own, None], self.heavy] @ self.heavy_weights
        return points

    def tells_apart(self, rows: np.ndarray, dims: np.ndarray) -> bool:
        """Whether rows like these lie far more than its error apart, as small counts do not."""
        if len(rows) <= PROBES:
            return False
        points = self(rows, np.arange(0, len(rows), 1 + len(rows) // PROBES**2))[:, : dims[-1]]
        squares = np.square(points[:PROBES, None] - points[PROBES:], dtype=np.float64)
        nearest = np.add.reduceat(squares, np.append(0, dims[:-1]), axis=2).cumsum(axis=2).min(axis=1)
        return bool((np.sqrt(np.median(nearest, axis=0)) >= SHARPNESS * self.error[dims - 1]).all())


def estimate_of(mean: np.ndarray, components: np.ndarray) -> Estimate | None:
    """Of (rows - mean) @ components.T, unless float32 cannot hold that."""
    (width, features), across = components.shape, 2 * target().panel
    weights = np.empty(components.shape, np.int16)
    (factor, offset, rounding), misses = np.empty((3, width)), np.empty(components.shape)
    peaks = np.maximum(components.max(axis=0), -components.min(axis=0))
    heavy = np.flatnonzero(peaks > max(HEAVY * np.median(peaks), np.sort(peaks)[-MOST_HEAVY - 1]))
    for start in range(0, width, across):
        own = slice(start, min(start + across, width))
        largest, light = np.abs(components[own]) @ (np.abs(mean) + 255), components[own].copy()
        if not 1e-20 < largest.max() < 1e30:
            return None
        light[:, heavy] = 0
        sizes = np.abs(light)
        factor[own] = np.maximum(sizes.max(axis=1) / (2**15 - 1), sizes.sum(axis=1) / 8e6).clip(1e-300)
        weights[own] = np.rint(light / factor[own, None])
        misses[own] = light - weights[own] * factor[own, None]
        offset[own] = GREY * misses[own].sum(axis=1) - components[own] @ mean
        rounding[own] = 2.0**-22 * largest + 1e-37  # of the estimate to float32, and of the exact projection
    error = GREY * math.sqrt(features) * _stretches(misses) + np.sqrt(np.cumsum(np.square(rounding)))
    return Estimate(_panels(weights), factor, offset, heavy, components[:, heavy].T.copy(), error)


def without_error(mean: np.ndarray, components: np.ndarray) -> Estimate | None:
    """If there is no mean, and the components are whole numbers so small that float32 holds every sum."""
    if mean.any() or not np.array_equal(components, np.rint(components)):
        return None
    if 255 * np.abs(components).sum(axis=1).max() >= 2**24 or np.abs(components).max() >= 2**15:
        return None
    zeros, none = np.zeros(len(components)), np.arange(0)
    return Estimate(_panels(components.astype(np.int16)), zeros + 1, zeros, none, none, zeros)


def _panels(weights: np.ndarray) -> np.ndarray:
    across = 2 * target().panel
    padded = np.pad(weights, ((0, -len(weights) % across), (0, weights.shape[1] % 2)))
    return padded.reshape(-1, across, padded.shape[1] // 2, 2).swapaxes(1, 2).copy()


def _stretches(matrix: np.ndarray) -> np.ndarray:
    """For each number of leading rows, no less than their spectral norm: by Gershgorin's circles."""
    return np.sqrt(np.triu(np.abs(matrix @ matrix.T).cumsum(axis=1)).max(axis=0))
