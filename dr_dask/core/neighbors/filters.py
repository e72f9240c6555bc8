"""Float32 coordinates whose distances, give or take a known margin, never exceed the true ones.

Centring, scaling, clipping and an orthonormal projection can only keep or shorten a distance. The filter
decides how fast a search is, never what it finds.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

ROUNDING = 2.0**-23
"""Twice float32's unit roundoff, which leaves room for second-order terms."""
UNDERFLOW = 1e-17
BLOCK_VALUES = 2**18
SAMPLE_VALUES = 2**21
AXES = 256
"""The most principal axes that a filter keeps."""


@dataclass(frozen=True)
class Filter:
    CLIP: ClassVar[float] = 1e12

    centre: np.ndarray
    """One value for each leading coordinate that is used."""
    scale: float
    axes: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """Orthonormal columns that stand in for the first len(axes) coordinates. Later ones are kept."""

    @classmethod
    def around(cls, queries: np.ndarray) -> Self:
        sample = queries[:: 1 + len(queries) // 64].astype(np.float64)
        centre = np.sort(sample, axis=0)[len(sample) // 2]
        spread = float(np.abs(sample - centre).max())
        return cls(centre, 2.0 ** -np.ceil(np.log2(spread)) if 1e-150 < spread < 1e150 else 1.0)

    def rotated(self, queries: np.ndarray, leading: int, length: int) -> Self:
        """A filter of the first `length` coordinates, with `leading` of them turned to principal axes."""
        plain = replace(self, centre=self.centre[:length])
        sample = plain(_sample(queries))[:, :leading]
        basis = np.eye(min(leading, AXES))
        if leading > AXES:
            basis = np.linalg.qr((sample.T @ (sample @ sample[:AXES].T / len(sample))).astype(np.float64))[0]
        reduced = sample @ basis
        return replace(
            plain, axes=(basis @ np.linalg.eigh(reduced.T @ reduced)[1][:, ::-1]).astype(np.float32)
        )

    def share(self, queries: np.ndarray, leading: int) -> float:
        """How much of the queries' spread the first filter coordinates hold, on rows new to the axes."""
        sample = _sample(queries[1:])[::4]
        total = np.square(self._centred(sample), dtype=np.float64).sum()
        return float(np.square(self(sample)[:, :leading], dtype=np.float64).sum() / total) if total else 0.0

    @property
    def width(self) -> int:
        return len(self.centre) - len(self.axes) + self.axes.shape[1]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """rows (n, feature) -> (n, width) float32."""
        points = np.empty((len(rows), self.width), np.float32)
        leading, kept = self.axes.shape
        for block in self._blocks(rows):
            centred = self._centred(rows[block]).astype(np.float32, copy=False)
            points[block, :kept], points[block, kept:] = (
                centred[:, :leading] @ self.axes,
                centred[:, leading:],
            )
        return points.clip(-self.CLIP, self.CLIP, out=points)

    def prepare(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """(points, centre, scale): the coordinates are (points - centre) * scale; seldom copied."""
        return (self(rows), np.zeros(self.width), 1.0) if self.axes.size else (rows, self.centre, self.scale)

    def margins(self, queries: np.ndarray) -> tuple[float, np.ndarray]:
        """(stretch, slack): a reference at distance D from query i is within D * stretch + slack[i] here.

        Rounding moves a point x by at most error * |x|, and the reference has |r| <= |q| + D. Summing the
        squares in float32 adds a relative error for each term.
        """
        error = ROUNDING * (1 + (len(self.axes) + 2) * self.axes.shape[1] ** 0.5)
        summing = 1 + ROUNDING * (len(self.centre) + 8)
        lengths = np.empty(len(queries))
        for block in self._blocks(queries):
            centred = self._centred(queries[block])
            lengths[block] = np.sqrt(np.einsum("ij,ij->i", centred, centred))
        return self.scale * (1 + error) * summing, (2 * error * lengths + UNDERFLOW) * summing

    def _blocks(self, rows: np.ndarray) -> list[slice]:
        step = max(64, BLOCK_VALUES // len(self.centre))
        return [slice(start, start + step) for start in range(0, len(rows), step)]

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        # The centre is the queries' own values and the scale a power of two, so bytes stay exact.
        centred = rows[:, : len(self.centre)] - self.centre.astype(
            np.float32 if rows.itemsize == 1 else np.float64
        )
        centred *= float(self.scale)
        return centred if rows.itemsize == 1 else centred.clip(-self.CLIP, self.CLIP, out=centred)


def _sample(rows: np.ndarray) -> np.ndarray:
    """Even rows only, so that a sample which starts one row later shares none of them."""
    wanted = min(2048, max(AXES, SAMPLE_VALUES // rows.shape[1]))
    return rows[:: max(2, len(rows) // wanted // 2 * 2)][:wanted]
