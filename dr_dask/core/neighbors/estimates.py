"""A projection of bytes in 16-bit integers: four times as fast as the exact one, within a known error."""

import math
from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.processor import target
from dr_dask.core.neighbors.structs import BLOCK, STRIP, matrix

GREY = 127.5
FEATURES = range(256, 16_385)
"""With fewer, the exact projection costs little. With more, 32-bit sums leave the weights too few bits."""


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
    width, features = components.shape
    sizes = np.abs(components)
    largest = sizes @ (np.abs(mean) + 255)
    if not 1e-20 < largest.max() < 1e30:
        return None
    factor = np.maximum(sizes.max(axis=1) / (2**15 - 1), sizes.sum(axis=1) / 8e6).clip(1e-300)
    weights = np.rint(components / factor[:, None])
    offset = components @ (GREY - mean) - GREY * factor * weights.sum(axis=1)
    # The second term covers all rounding: of this estimate to float32, and of the exact projection.
    errors = GREY * np.abs(components - weights * factor[:, None]).sum(axis=1) + 2.0**-22 * largest + 1e-37
    across = 2 * target().panel
    padded = np.zeros((math.ceil(width / across) * across, features + features % 2), np.int16)
    padded[:width, :features] = weights
    panels = padded.reshape(-1, across, padded.shape[1] // 2, 2).swapaxes(1, 2).copy()
    return Estimate(panels, factor, offset, np.sqrt(np.cumsum(np.square(errors))))
