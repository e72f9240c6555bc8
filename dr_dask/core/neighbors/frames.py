"""Float32 points whose distances, give or take a known margin, never exceed the true ones.

Centring, clipping and an orthonormal projection can only keep or shorten a distance. A frame decides how fast
a search is, never what it finds.
"""

from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors.estimates import Estimate, estimate_of
from dr_dask.core.neighbors.native import Kernel
from dr_dask.core.neighbors.sizes import ALL_AXES, AXES, ESTIMATED, WIDEST_ROTATION
from dr_dask.core.neighbors.structs import BOXED, LEAF, MOST_UNCODED, matrix

ROUNDING = 2.0**-23
"""Twice float32's unit roundoff, which leaves room for second-order terms."""
UNDERFLOW = 1e-16
BLOCK_VALUES, SAMPLE_VALUES = 2**18, 2**22
PAIRS_PER_FIT, PAIRS_PER_ROW = 8_000_000, 700
"""Finding a few principal axes, and turning one row to them, cost as much as searching so many pairs."""
PAIRS_PER_AXIS = 36
"""For each row that is turned. With so many, it pays to keep every axis."""
ROWS_PER_RUN = 16_000
"""With fewer queries or references, one more index costs more than it saves."""
SAMPLE, PROBES = 1024, 64
LEAST_SHARE = 0.2
"""Of the spread, that the BOXED coordinates must hold for their boxes to prune."""
PASSING = 0.008
"""The share of a sample that may seem nearer to a probe than its nearest, on the kept axes."""


class Frame(NamedTuple):
    centre: np.ndarray
    """One value for each leading coordinate that is used."""
    scale: float
    axes: np.ndarray | None = None
    """Orthonormal rows, the widest first. Any coordinates beyond their length follow them unturned."""
    estimate: Estimate | None = None
    """Of the points, where the references are bytes."""

    @property
    def width(self) -> int:
        return len(self.centre) + (0 if self.axes is None else len(self.axes) - self.axes.shape[1])

    @property
    def block(self) -> int:
        """Rows to handle at once: whole leaves."""
        return 64 * max(1, BLOCK_VALUES // 64 // len(self.centre))

    def centred(self, rows: np.ndarray, chosen: np.ndarray, width: int | None = None) -> np.ndarray:
        return self._centred(rows, chosen, width or len(self.centre))[0]

    def _centred(self, rows: np.ndarray, chosen: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        made = np.empty((len(chosen), width), np.float32), np.empty(len(chosen))
        Kernel("centre_rows")(matrix(rows), chosen, len(chosen), self.centre, self.scale, width, *made)
        return made

    def points(self, rows: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And their lengths before they were turned, as far as their rounding depends on those."""
        if self.estimate and rows.dtype == np.uint8 and rows.shape[1] == len(self.centre):
            return self.estimate(rows, chosen), np.zeros(len(chosen))
        centred, squares = self._centred(rows, chosen, len(self.centre))
        if self.axes is None:
            return centred, np.sqrt(squares)
        head, tail = np.hsplit(centred, self.axes.shape[1:])
        return np.hstack([head @ self.axes.T, tail]) if tail.size else head @ self.axes.T, np.sqrt(squares)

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
    """The chosen rows, in an `order` in which each run of LEAF is a cell of a k-d tree.

    Points on a few axes are kept, since they take little room and most of the time.
    """

    def __init__(self, frame: Frame, rows: np.ndarray, chosen: np.ndarray) -> None:
        self.frame, self.rows, self.chosen, self.order = frame, rows, chosen, np.arange(len(chosen))
        self._kept: tuple[np.ndarray, np.ndarray] | None = None
        if len(chosen) <= LEAF:
            return
        if frame.axes is None:
            leading = frame.centred(rows, chosen, min(BOXED, frame.width))
        else:
            keeps = frame.width == len(frame.axes) <= AXES
            boxed = Frame(frame.centre[: frame.axes.shape[1]], frame.scale, frame.axes[:BOXED])
            turned = self._turned(frame if keeps else boxed)
            leading, self._kept = turned[0][:, :BOXED].copy(), turned if keeps else None
        Kernel("arrange")(leading, *leading.shape, self.order)

    def points(self, places: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As the frame gives them, at these places in the order."""
        own = self.order[places]
        if self._kept:
            return self._kept[0][own], self._kept[1][own]
        return self.frame.points(self.rows, self.chosen[own])

    def _turned(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        points, lengths = np.empty((len(self.chosen), frame.width), np.float32), np.empty(len(self.chosen))
        for start in range(0, len(points), frame.block):
            own = slice(start, start + frame.block)
            points[own], lengths[own] = frame.points(self.rows, self.chosen[own])
        return points, lengths


def frame_for(rows: np.ndarray, members: np.ndarray, dims: np.ndarray, queries: int) -> Frame:
    """A frame that suits these members among the rows, for so many queries.

    Pruning wants the spread in the first coordinates, where PCA has it but pixels and embeddings do not.
    Turning them to principal axes keeps the distances at the whole length alone.
    """
    width = int(dims[-1])
    plain, axes = around(rows, members, width), None
    if len(dims) == 1 and width > 2 * BOXED and len(members) >= 2 * SAMPLE:
        pairs, turned = queries * len(members), queries + len(members)
        if pairs >= PAIRS_PER_FIT + PAIRS_PER_ROW * turned and width <= WIDEST_ROTATION:
            sampled = min(2 * SAMPLE, max(2 * AXES, SAMPLE_VALUES // width))
            axes = _few_axes(plain.centred(rows, spaced(members, sampled)))
        if axes is not None and rows.dtype == np.uint8 and width == rows.shape[1] in ESTIMATED:
            return plain._replace(
                axes=axes, estimate=estimate_of(plain.centre, plain.scale * axes.astype(float))
            )
        if axes is None and pairs >= PAIRS_PER_AXIS * width * turned and width <= ALL_AXES:
            axes = _all_axes(plain.centred(rows, spaced(members, 4 * SAMPLE)))
    return plain._replace(axes=axes)


def runs_of(rows: np.ndarray, members: np.ndarray, dims: np.ndarray, queries: int) -> list[slice]:
    """The prefix lengths, in runs that each have a sweep. Several pay where `turned_head` can prune.

    That is so for random projections of pixels, whose spread lies in few directions but in every coordinate.
    """
    if len(dims) == 1 or dims[-1] > ALL_AXES or min(queries, len(members)) < ROWS_PER_RUN:
        return [slice(None)]
    sample = around(rows, members, int(dims[-1])).centred(rows, spaced(members, SAMPLE))
    if _share(sample[1::2], _principal_axes(sample[::2], BOXED)) <= max(0.5, 2 * _share(sample, BOXED)):
        return [slice(None)]
    edges = [len(dims)]
    while edges[0]:
        longest = dims[edges[0] - 1]
        edges.insert(0, int(dims.searchsorted(longest / 2)) if longest > 2 * BOXED else 0)
    return list(starmap(slice, pairwise(edges)))


def turned_head(rows: np.ndarray, members: np.ndarray, dims: np.ndarray) -> Frame:
    """With the shortest prefix turned to its principal axes, which keeps the distances at every length."""
    plain = around(rows, members, int(dims[-1]))
    if dims[0] <= BOXED:
        return plain
    sample = _tamed(plain.centred(rows, spaced(members, 4 * SAMPLE), int(dims[0])))
    return plain._replace(axes=np.ascontiguousarray(_falling_eigenvectors(sample).T, np.float32))


def around(rows: np.ndarray, members: np.ndarray, width: int) -> Frame:
    """Centred on typical values and scaled to a typical spread, whatever a few outliers hold."""
    sample = rows[spaced(members, 64), :width].astype(np.float64)
    centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
    spreads = np.abs(sample / 2 - centre / 2).max(axis=1)
    typical = np.sort(spreads[spreads > 0])[np.count_nonzero(spreads > 0) // 2] if (spreads > 0).any() else 1
    return Frame(centre, 2.0 ** -int(np.clip(np.frexp(typical)[1], -1000, 900)))


def prunes_badly(sample: np.ndarray) -> bool:
    """Whether rows like these hundreds or thousands are told apart only by most of their features."""
    members = spaced(np.arange(len(sample)), 2 * SAMPLE)
    centred = around(sample, members, sample.shape[1]).centred(sample, members)
    return _share(centred, BOXED) <= LEAST_SHARE and _few_axes(centred) is None


def _few_axes(sample: np.ndarray) -> np.ndarray | None:
    """Enough principal axes to tell neighbours from the rest, if few suffice and they prune better."""
    fitting, others = sample[::2], sample[1::2]
    if _share(others, _principal_axes(fitting[::4], BOXED)) <= max(LEAST_SHARE, 2 * _share(others, BOXED)):
        return None
    nearest = _apart(others).min(axis=1, keepdims=True)
    for count in (AXES // 2, AXES):
        axes = _principal_axes(fitting, count)
        if count >= sample.shape[1] or (_apart(others @ axes.T) < nearest).mean() <= PASSING:
            return axes
    return None


def _all_axes(sample: np.ndarray) -> np.ndarray | None:
    """If a pair's distance is then mostly known halfway through its coordinates."""
    fitting, others, half = _tamed(sample[SAMPLE // 4 :]), sample[: SAMPLE // 4], sample.shape[1] // 2
    axes = np.ascontiguousarray(_falling_eigenvectors(fitting).T, np.float32)
    return axes if _share(others, axes[:half]) > 0.12 + _share(others, half) else None


def _share(points: np.ndarray, kept: np.ndarray | int) -> float:
    """Of their spread, along these axes or in so many leading coordinates."""
    part = points[:, :kept] if isinstance(kept, int) else points @ kept.T
    return float(np.square(part).sum() / max(np.square(points).sum(), 1e-30))


def spaced(members: np.ndarray, most: int) -> np.ndarray:
    return members[np.linspace(0, len(members) - 1, min(most, len(members))).astype(np.int64)]


def _principal_axes(sample: np.ndarray, count: int) -> np.ndarray:
    """Roughly: by one step of subspace iteration."""
    sample = _tamed(sample)
    basis = np.linalg.qr((sample.T @ (sample @ sample[:count].T)).astype(np.float64))[0]
    return np.ascontiguousarray(
        (basis @ _falling_eigenvectors(sample @ basis.astype(np.float32))).T, np.float32
    )


def _tamed(sample: np.ndarray) -> np.ndarray:
    """With outliers drawn in, so that they claim no axis and overflow no product."""
    lengths = np.linalg.norm(sample, axis=1, keepdims=True)
    return sample / np.maximum(lengths, max(np.median(lengths), 1e-6))


def _falling_eigenvectors(sample: np.ndarray) -> np.ndarray:
    return np.linalg.eigh((sample.T @ sample).astype(np.float64))[1][:, ::-1]


def _apart(points: np.ndarray) -> np.ndarray:
    """Squared distances from the first PROBES points to the others."""
    norms = np.einsum("ij,ij->i", points, points)
    return norms[:PROBES, None] + norms[PROBES:] - 2 * points[:PROBES] @ points[PROBES:].T
