"""Float32 coordinates whose distances, give or take a known margin, never exceed the true ones.

Centring, scaling, clipping and an orthonormal projection can only keep or shorten a distance. The filter
decides how fast a search is, never what it finds.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

ROUNDING = 2.0**-23
"""Twice float32's unit roundoff, which leaves room for second-order terms."""
UNDERFLOW = 1e-17
BLOCK_VALUES = 2**20
SAMPLE_VALUES = 2**21
AXES = 160
USEFUL_SHARE = 0.8


@dataclass(frozen=True)
class Filter:
    CLIP: ClassVar[float] = 1e12

    centre: np.ndarray
    scale: float
    axes: np.ndarray | None = None
    """(feature, AXES), orthonormal. Without them every coordinate is kept."""

    @classmethod
    def around(cls, queries: np.ndarray) -> Self:
        sample = _sample(queries).astype(np.float64)
        centre = np.median(sample[:: 1 + len(sample) // 64], axis=0)
        spread = float(np.abs(sample - centre).max())
        return cls(centre, 1 / spread if 1e-150 < spread < 1e150 else 1.0)

    def compressed(self, queries: np.ndarray) -> Self | None:
        """The same filter on the queries' leading principal axes, or None where those hold too little."""
        sample = self(_sample(queries))
        fitted, held_out = np.delete(sample, np.s_[::4], axis=0), sample[::4]
        axes = np.random.default_rng(0).standard_normal((sample.shape[1], AXES), np.float32)
        for _ in range(2):
            axes = np.linalg.qr((fitted.T @ (fitted @ axes)).astype(np.float64))[0].astype(np.float32)
        reduced = (fitted @ axes).astype(np.float64)
        axes = (axes @ np.linalg.eigh(reduced.T @ reduced)[1][:, ::-1]).astype(np.float32)
        useful = np.square(held_out @ axes).sum() > USEFUL_SHARE * np.square(held_out).sum()
        return replace(self, axes=axes) if useful and np.isfinite(axes).all() else None

    @property
    def width(self) -> int:
        return len(self.centre) if self.axes is None else AXES

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """rows (n, feature) -> (n, width) float32."""
        points = np.empty((len(rows), self.width), np.float32)
        for block in self._blocks(rows):
            centred = self._centred(rows[block]).astype(np.float32)
            points[block] = centred if self.axes is None else centred @ self.axes
        return points.clip(-self.CLIP, self.CLIP, out=points)

    def prepare(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """(points, centre, scale) with filter coordinates (points - centre) * scale, copying only if needed."""
        return (rows, self.centre, self.scale) if self.axes is None else (self(rows), np.zeros(AXES), 1.0)

    def margins(self, queries: np.ndarray) -> tuple[float, np.ndarray]:
        """(stretch, slack): a reference at distance D from query i is within D * stretch + slack[i] here.

        A point x moves by at most error * |x|, and the reference has |r| <= |q| + D. Summing the squares
        in float32 adds a relative error for each term.
        """
        error = ROUNDING if self.axes is None else ROUNDING * (len(self.centre) + 2 * AXES) * AXES**0.5
        summing = 1 + ROUNDING * (self.width + 8)
        lengths = np.empty(len(queries))
        for block in self._blocks(queries):
            centred = self._centred(queries[block])
            lengths[block] = np.sqrt(np.einsum("ij,ij->i", centred, centred))
        return self.scale * (1 + error) * summing, (2 * error * lengths + UNDERFLOW) * summing

    def _blocks(self, rows: np.ndarray) -> list[slice]:
        step = max(1, BLOCK_VALUES // len(self.centre))
        return [slice(start, start + step) for start in range(0, len(rows), step)]

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - self.centre
        centred *= self.scale
        return centred.clip(-self.CLIP, self.CLIP, out=centred)


def _sample(rows: np.ndarray) -> np.ndarray:
    wanted = min(2048, max(2 * AXES, SAMPLE_VALUES // rows.shape[1]))
    return rows[:: max(1, len(rows) // wanted)][:wanted]
