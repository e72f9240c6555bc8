"""Reduced coordinates whose every bit depends on the row alone.

BLAS gives a row different last bits at different places in a block, which would break ties between equal rows
and make results depend on the memory limit. This product sums every coordinate in one fixed order.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from dr_dask.core.neighbors.estimates import Estimate, estimate_of, without_error
from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.processor import target
from dr_dask.core.neighbors.sizes import ESTIMATED, held_type
from dr_dask.core.neighbors.structs import BLOCK, PITCH, matrix

WHOLE_ROWS = 8 * BLOCK


class Projection:
    """(rows - mean) @ components.T in float64, each coordinate then divided by its `scale`."""

    def __init__(self, mean: np.ndarray, components: np.ndarray, scale: np.ndarray | None = None) -> None:
        self.width, features = components.shape
        self.mean = np.array(np.broadcast_to(mean, features), np.float64)
        self.scale = None if scale is None else np.broadcast_to(scale, self.width)
        across = target().panel
        self.panels = np.zeros((math.ceil(self.width / across), features, across))
        for panel, start in zip(self.panels, range(0, self.width, across), strict=True):
            panel[:, : self.width - start] = components[start : start + across].T
        self.integers = without_error(self.mean, components)

    def __reduce__(self) -> tuple[Any, ...]:
        """The panels suit this processor, and the one that unpickles may be unlike it."""
        return Projection, (self.mean, self._components(), self.scale)

    def _components(self) -> np.ndarray:
        return self.panels.swapaxes(1, 2).reshape(-1, len(self.mean))[: self.width]

    @cached_property
    def estimate(self) -> Estimate | None:
        """For rows of bytes, where that is faster."""
        if self.integers is not None or len(self.mean) not in ESTIMATED:
            return None
        components = self._components()
        if self.scale is not None:
            components = components / self.scale[:, None]
        return estimate_of(self.mean, components)

    def check(self, rows: np.ndarray) -> None:
        if rows.shape[1:] != self.mean.shape:
            raise ValueError(f"The projection takes rows of {len(self.mean)} features, not {rows.shape[1:]}.")

    def __call__(
        self, rows: np.ndarray, chosen: np.ndarray | None = None, width: int | None = None
    ) -> np.ndarray:
        """rows (n, feature) -> (n, component), or the chosen row numbers and first `width` components."""
        self.check(rows)
        chosen = np.arange(len(rows))[slice(None) if chosen is None else chosen]
        width = min(width or self.width, self.width)
        reduced, rows = np.empty((len(chosen), width)), as_kernel_rows(rows)
        if self.integers is not None and rows.dtype == np.uint8:
            leading = self.integers._replace(factor=self.integers.factor[:width])
            for start in range(0, len(chosen), WHOLE_ROWS):
                reduced[start : start + WHOLE_ROWS] = leading(rows, chosen[start : start + WHOLE_ROWS])
        else:
            space = np.zeros(BLOCK * (PITCH + len(self.panels) * self.panels.shape[2]))
            Kernel("project")(
                matrix(rows), chosen, len(chosen), self.mean, self.panels, width, space, reduced
            )
        return reduced if self.scale is None else np.divide(reduced, self.scale[:width], out=reduced)


def as_kernel_rows(rows: np.ndarray) -> np.ndarray:
    """The same values in a type that the kernels read, in C order; seldom a copy."""
    rows = np.asarray(rows)
    if rows.ndim != 2:
        raise ValueError(f"Rows must be a two-dimensional array, not one of shape {rows.shape}.")
    return np.require(rows, held_type(rows.dtype), ["C", "A"])
