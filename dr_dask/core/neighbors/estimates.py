"""A projection of bytes in 16-bit integers: four times as fast as the exact one, within a known error."""

import math
from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.processor import target
from dr_dask.core.neighbors.structs import BLOCK, STRIP, matrix

GREY = 127.5


class Estimate(NamedTuple):
    panels: np.ndarray  # (panel, pair of features, component, 2) int16
    factor: np.ndarray  # (component,)
    offset: np.ndarray
    error: np.ndarray
    """The farthest that any row's estimate lies from its exact coordinates, for each prefix of them."""

    def __call__(self, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """rows (n, feature) uint8 -> (chosen, component) float32."""
        points = np.empty((len(chosen), len(self.factor)), np.float32)
        space = np.zeros((BLOCK, self.panels.shape[1], 2), np.int16)
        sums = np.empty((STRIP, self.panels.shape[2]), np.int32)
        weights = self.panels, self.factor, self.offset, len(self.factor)
        Kernel("estimate")(matrix(rows), chosen, len(chosen), *weights, space, sums, points)
        return points


def estimate_of(mean: np.ndarray, components: np.ndarray) -> Estimate | None:
    """Of (rows - mean) @ components.T, unless float32 cannot hold that."""
    (width, features), across = components.shape, 2 * target().panel
    weights = np.zeros((math.ceil(width / across) * across, features + features % 2), np.int16)
    factor, offset, errors = np.empty((3, width))
    for start in range(0, width, across):
        own = slice(start, min(start + across, width))
        sizes = np.abs(components[own])
        largest = sizes @ (np.abs(mean) + 255)
        if not 1e-20 < largest.max() < 1e30:
            return None
        factor[own] = np.maximum(sizes.max(axis=1) / (2**15 - 1), sizes.sum(axis=1) / 8e6).clip(1e-300)
        weights[own, :features] = np.rint(components[own] / factor[own, None])
        rounded = weights[own, :features] * factor[own, None]
        offset[own] = components[own] @ (GREY - mean) - GREY * rounded.sum(axis=1)
        # The second term covers all other rounding: of the estimate to float32, and of the exact projection.
        errors[own] = GREY * np.abs(components[own] - rounded).sum(axis=1) + 2.0**-22 * largest + 1e-37
    panels = weights.reshape(-1, across, weights.shape[1] // 2, 2).swapaxes(1, 2).copy()
    return Estimate(panels, factor, offset, np.sqrt(np.cumsum(np.square(errors))))
