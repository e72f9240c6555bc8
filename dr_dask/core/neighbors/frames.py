"""Float32 points whose distances, give or take a known margin, never exceed the true ones.

Centring, clipping and an orthonormal projection can only keep or shorten a distance. A frame decides how fast
a search is, never what it finds.
"""

from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors import cells
from dr_dask.core.neighbors.estimates import Estimate
from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.sizes import AXES
from dr_dask.core.neighbors.structs import BOXED, LEAF, MOST_UNCODED, matrix

ROUNDING = 2.0**-23
"""Twice float32's unit roundoff, which leaves room for second-order terms."""
UNDERFLOW = 1e-16
BLOCK_VALUES = 2**18


class Frame(NamedTuple):
    centre: np.ndarray
    """One value for each leading coordinate that is used."""
    scale: float
    axes: np.ndarray | None = None
    """Orthonormal rows, the widest first. Any coordinates beyond their length follow them unturned."""
    estimate: Estimate | None = None
    """Of the points, where the references are bytes."""
    centres: np.ndarray | None = None
    """Of the cells, in the leading coordinates."""

    @property
    def width(self) -> int:
        return len(self.centre) + (0 if self.axes is None else len(self.axes) - self.axes.shape[1])

    @property
    def block(self) -> int:
        """Rows to handle at once: whole leaves."""
        return 64 * max(1, BLOCK_VALUES // 64 // len(self.centre))

    def centred(self, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return self._centred(rows, chosen)[0]

    def _centred(self, rows: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width = len(self.centre)
        made = np.empty((len(chosen), width), np.float32), np.empty(len(chosen))
        Kernel("centre_rows")(matrix(rows), chosen, len(chosen), self.centre, self.scale, width, *made)
        return made

    def points(self, rows: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And their lengths before they were turned, as far as their rounding depends on those."""
        if self.estimate and rows.dtype == np.uint8 and rows.shape[1] == len(self.centre):
            return self.estimate(rows, chosen), np.zeros(len(chosen))
        centred, squares = self._centred(rows, chosen)
        if self.axes is None:
            return centred, np.sqrt(squares)
        head, tail = np.hsplit(centred, self.axes.shape[1:])
        return np.hstack([head @ self.axes.T, tail]) if tail.size else head @ self.axes.T, np.sqrt(squares)

    def leading(self, count: int) -> "Frame":
        """With only so many coordinates."""
        if self.axes is None:
            return Frame(self.centre[:count], self.scale)
        return Frame(self.centre[: self.axes.shape[1]], self.scale, self.axes[:count])

    def all_points(self, rows: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `points`, for any number of rows."""
        points, lengths = np.empty((len(chosen), self.width), np.float32), np.empty(len(chosen))
        for start in range(0, len(points), self.block):
            own = slice(start, start + self.block)
            points[own], lengths[own] = self.points(rows, chosen[own])
        return points, lengths

    def margins(self, lengths: np.ndarray) -> tuple[float, np.ndarray]:
        """(stretch, slack): a reference D from query i has its point within D * scale * stretch + slack[i].

        `lengths` are those of the centred queries. Rounding moves a point x by at most error * |x|, and the
        reference has |r| <= |q| + D. Summing squares in float32 adds a relative error for each term.
        """
        error = ROUNDING * (1 if self.axes is None else 1 + (len(self.centre) + 2) * self.width**0.5)
        summing = 1 + ROUNDING * (min(self.width, MOST_UNCODED) + 8)
        fixed = UNDERFLOW + (2 * self.estimate.error[-1] if self.estimate else 0)
        return (1 + error) * summing, (2 * error * lengths + fixed) * summing


class Placed:
    """The chosen rows, in an `order` in which each run of LEAF lies close: by cell, and by a k-d tree.

    Points on a few axes are kept, since they take little room and most of the time. `keeps` asks it of all.
    """

    def __init__(self, frame: Frame, rows: np.ndarray, chosen: np.ndarray, keeps: bool = False) -> None:
        self.frame, self.rows, self.chosen, self.order = frame, rows, chosen, np.arange(len(chosen))
        self._kept: tuple[np.ndarray, np.ndarray] | None = None
        self.cell = np.zeros(len(chosen), np.uint8)
        if len(chosen) <= LEAF and not keeps:
            return
        keeps = frame.axes is not None and (keeps or frame.width == len(frame.axes) <= AXES)
        used = BOXED if frame.centres is None else frame.centres.shape[1]
        made = (frame if keeps else frame.leading(used)).all_points(rows, chosen)
        boxed, self._kept = np.ascontiguousarray(made[0][:, :BOXED]), made if keeps else None
        Kernel("arrange")(boxed, *boxed.shape, self.order)
        if frame.centres is not None:
            self.cell = cells.cell_of(made[0][:, :used], frame.centres)
            self.sort_by(self.cell)

    def sort_by(self, keys: np.ndarray) -> None:
        """Of the chosen rows. Those with one key keep their order."""
        self.order = self.order[np.argsort(keys[self.order], kind="stable")]

    def points(self, places: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As the frame gives them, at these places in the order."""
        own = self.order[places]
        if self._kept:
            return self._kept[0][own], self._kept[1][own]
        return self.frame.points(self.rows, self.chosen[own])


def around(rows: np.ndarray, members: np.ndarray, width: int) -> Frame:
    """Centred on typical values and scaled to a typical spread, whatever a few outliers hold."""
    sample = rows[spaced(members, 64), :width].astype(np.float64)
    centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
    spreads = np.abs(sample / 2 - centre / 2).max(axis=1)
    typical = np.sort(spreads[spreads > 0])[np.count_nonzero(spreads > 0) // 2] if (spreads > 0).any() else 1
    return Frame(centre, 2.0 ** -int(np.clip(np.frexp(typical)[1], -1000, 900)))


def spaced(members: np.ndarray, most: int) -> np.ndarray:
    return members[np.linspace(0, len(members) - 1, min(most, len(members))).astype(np.int64)]
