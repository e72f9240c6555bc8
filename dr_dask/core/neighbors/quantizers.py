"""Choosing the segments and steps of the 8-bit codes. Any choice is exact, and a good one is fast."""

import numpy as np

from dr_dask.core.neighbors.structs import BOXED, CODE, FULL, MOST_UNCODED, UNCODED, Quantizer

EARLY_EDGES = (8, 16, 32, 64)
EARLY_SHARE = 0.25
"""Of the spread. Where the BOXED coordinates hold more, short segments at the start prune."""
LONGEST_SEGMENT = 64
STRIDE, FARTHEST_STRIDDEN = 1.35, 40
"""The lengths within a stride are at most about so many times its start, and so many coordinates from it."""
FEWEST_STEPS = 4
"""Near references differ by at least so many steps in a coordinate, even if far ones must be reflected."""
DOUBT = 1.0
"""In steps: two and a half deviations of the error that rounding two points gives their distance."""
HEADROOM = 8
"""Running sums hold this many times the squared distance of near references."""
WILD = 0.03
"""Where more of the near references are too far for those sums, as with heavy tails, floats do their work."""


def fit_quantizer(points: np.ndarray, near: np.ndarray, dims: np.ndarray) -> Quantizer:
    """points (n, dims[-1]) are spread over the references, and each has its `near` in the same leaf."""
    close = np.square(points - near, dtype=np.float64)
    far = np.square(points - np.roll(points, len(points) // 3, axis=0), dtype=np.float64)
    edges = _edges(dims, far[:, :BOXED].sum() > EARLY_SHARE * far.sum())
    lasts = _strides(edges, dims)
    spans = np.diff(lasts, prepend=-1)
    starts = edges[lasts - spans + 1]
    sizes = edges[lasts + 1] - starts
    widest = _seldom_passed(np.maximum.reduceat(np.abs(points, dtype=np.float64), starts, axis=1), 2)
    farthest = _seldom_passed(np.add.reduceat(far, starts, axis=1), 4)
    roomy = np.maximum(farthest / (2 * FULL), (widest / CODE) ** 2)
    local = _quantile(np.add.reduceat(close, starts, axis=1), 0.5)
    crowded = (local > 0) & (local < sizes * roomy * FEWEST_STEPS**2)
    squares = np.where(crowded, local / sizes / (3 * FEWEST_STEPS) ** 2, roomy)
    typical = _quantile(close.sum(axis=1), 0.5)
    unit = float(max(2 * squares.max(), HEADROOM * typical / FULL, 1e-30))
    weight = np.ceil(2 * squares / unit * 65536).clip(1, FULL).repeat(spans)
    step = np.sqrt(weight / 65536 * unit / 2)
    is_wild = np.mean(close.sum(axis=1) > 2 * unit * FULL) > WILD
    return Quantizer(
        segments=len(step),
        edges=edges,
        pairs=np.append(0, np.cumsum((np.diff(edges) + 1) // 2)),
        length=np.where(np.isin(edges[1:], dims), dims.searchsorted(edges[1:]), -1),
        end=edges[1:].searchsorted(dims),
        stride=lasts.repeat(spans),
        step=step,
        weight=weight.astype(np.uint16),
        unit=unit,
        uncoded=min(points.shape[1], MOST_UNCODED if is_wild else UNCODED),
        doubt=float(DOUBT * step.max()),
    )


def first_segment(width: int) -> int:
    """Its length, in points of one length whose leading coordinates do not prune."""
    return int(_edges(np.array([width]), prunes_early=False)[1])


def _edges(dims: np.ndarray, prunes_early: bool) -> np.ndarray:
    early = [edge for edge in EARLY_EDGES if edge < dims[-1] and np.abs(dims - edge).min() > edge // 2]
    edges = [0]
    for edge in sorted({*dims.tolist(), *(early if prunes_early else [])}):
        start = edges[-1]
        parts = (edge - start + LONGEST_SEGMENT - 1) // LONGEST_SEGMENT
        edges += [start + (edge - start) * part // parts for part in range(1, parts + 1)]
    return np.array(edges, np.int64)


def _strides(edges: np.ndarray, dims: np.ndarray) -> np.ndarray:
    """Each one's last segment. Most pairs are too far at a stride's start to win at a length within it."""
    lasts, start = [], 0
    for segment, edge in enumerate(edges[1:].tolist()):
        if edge not in dims[:-1] or not start or edge > min(STRIDE * start + 2, start + FARTHEST_STRIDDEN):
            lasts.append(segment)
            start = edge
    return np.array(lasts)


def _seldom_passed(values: np.ndarray, reach: float) -> np.ndarray:
    middle = _quantile(values, 0.5)
    return middle + reach * (_quantile(values, 0.97) - middle)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    return np.sort(values, axis=0)[int(share * len(values))]
