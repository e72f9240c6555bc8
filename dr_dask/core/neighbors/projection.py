"""Reduced coordinates whose every bit depends on the row alone.

BLAS gives a row different last bits at different places in a block, which would break ties between equal rows
and make results depend on the memory limit. This product sums every coordinate in one fixed order.
"""

import llvmlite.binding
import numpy as np

from dr_dask.core.neighbors.compiled import compiled
from dr_dask.core.neighbors.lanes import add_product, load, store

# Six rows of two registers each keep both multipliers busy, and fit in 16 registers.
PANEL = 16 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 8
STRIP = 6
BLOCK = 20 * STRIP
DEPTH = 256
EXACT_IN_FLOAT32 = 2**24


class Projection:
    """(rows - mean) @ components.T in float64, each coordinate then divided by its `scale`."""

    def __init__(self, mean: np.ndarray, components: np.ndarray, scale: np.ndarray | None = None) -> None:
        self.scale = scale
        self.width, features = components.shape
        self.mean = np.ascontiguousarray(mean, np.float64)
        self.panels = np.zeros((-(-self.width // PANEL), features, PANEL))
        for panel, start in zip(self.panels, range(0, self.width, PANEL), strict=True):
            panel[:, : self.width - start] = components[start : start + PANEL].T
        whole = not self.mean.any() and np.array_equal(components, np.rint(components))
        small = whole and 255 * np.abs(components).sum(axis=1).max() < EXACT_IN_FLOAT32
        self.integers = components.T.astype(np.float32) if small else None

    def __call__(self, rows: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """rows (n, feature) -> (n, component), or those of the chosen row numbers."""
        chosen = np.arange(len(rows)) if chosen is None else chosen
        reduced = np.empty((len(chosen), self.width))
        if self.integers is not None and rows.dtype == np.uint8:
            # Every partial sum is an integer that float32 holds, so BLAS is exact in any order.
            step = max(1, 2**20 // rows.shape[1])
            for start in range(0, len(chosen), step):
                block = rows[chosen[start : start + step]].astype(np.float32)
                reduced[start : start + step] = block @ self.integers
        else:
            centred, sums = np.zeros((BLOCK, DEPTH + 8)), np.empty((len(self.panels), BLOCK, PANEL))
            _project(as_kernel_rows(rows), chosen, self.mean, self.panels, centred, sums, reduced)
        return reduced if self.scale is None else np.divide(reduced, self.scale, out=reduced)


def as_kernel_rows(rows: np.ndarray) -> np.ndarray:
    """The kernels are compiled for three types; any other becomes float64."""
    native = rows.dtype in (np.uint8, np.float32)
    return np.require(rows, rows.dtype if native else np.float64, ["C", "W", "A", "E"])


@compiled
def _project(
    rows: np.ndarray,
    chosen: np.ndarray,
    mean: np.ndarray,
    panels: np.ndarray,
    centred: np.ndarray,
    sums: np.ndarray,
    reduced: np.ndarray,
) -> None:
    for first in range(0, len(chosen), BLOCK):
        count = min(BLOCK, len(chosen) - first)
        sums.fill(0.0)
        for start in range(0, len(mean), DEPTH):
            depth = min(DEPTH, len(mean) - start)
            for row in range(count):
                values, means = rows[chosen[first + row], start:], mean[start:]
                for feature in range(depth):
                    centred[row, feature] = values[feature] - means[feature]
            for panel in range(len(panels)):
                for row in range(0, count, STRIP):
                    _add_strip(centred[row:], panels[panel, start:], depth, sums[panel, row:])
        for row in range(count):
            for column in range(reduced.shape[1]):
                reduced[first + row, column] = sums[column // PANEL, row, column % PANEL]


@compiled
def _add_strip(rows: np.ndarray, panel: np.ndarray, depth: int, sums: np.ndarray) -> None:
    a, b, c = load(sums, 0, PANEL), load(sums, PANEL, PANEL), load(sums, 2 * PANEL, PANEL)
    d, e, f = load(sums, 3 * PANEL, PANEL), load(sums, 4 * PANEL, PANEL), load(sums, 5 * PANEL, PANEL)
    for feature in range(depth):
        weights = load(panel, feature * PANEL, PANEL)
        a, b = add_product(a, weights, rows[0, feature]), add_product(b, weights, rows[1, feature])
        c, d = add_product(c, weights, rows[2, feature]), add_product(d, weights, rows[3, feature])
        e, f = add_product(e, weights, rows[4, feature]), add_product(f, weights, rows[5, feature])
    for row, total in enumerate((a, b, c, d, e, f)):
        store(sums, row * PANEL, total)
