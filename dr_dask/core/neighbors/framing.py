"""Choosing a frame from a sample of the rows: which axes and cells will repay their cost."""

from itertools import pairwise, starmap

import numpy as np

from dr_dask.core.neighbors import cells, quantizers
from dr_dask.core.neighbors.estimates import estimate_of
from dr_dask.core.neighbors.frames import Frame, around, spaced
from dr_dask.core.neighbors.sizes import ALL_AXES, AXES, ESTIMATED, WIDEST_ROTATION
from dr_dask.core.neighbors.structs import BOXED

SAMPLE_VALUES = 2**22
PAIRS_PER_FIT, PAIRS_PER_ROW = 8_000_000, 700
"""Finding a few principal axes, and turning one row to them, cost as much as searching so many pairs."""
PAIRS_PER_AXIS = 36
"""For each row that is turned. With so many, it pays to keep every axis."""
ROWS_PER_RUN = 16_000
"""With fewer queries or references, one more index costs more than it saves."""
ROWS_FOR_CELLS = 16_000
"""References, with at least an eighth as many queries."""
SAMPLE, PROBES = 1024, 64
LEAST_SHARE = 0.2
"""Of the spread, that the BOXED coordinates must hold for their boxes to prune."""
PASSING = 0.008
"""The share of a sample that may seem nearer to a probe than its nearest, on the kept axes."""
PASSING_WIDE = 0.08
"""The same for bytes too wide to keep every axis, which would otherwise not be pruned. Floats cost more."""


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
            axes = _few_axes(plain.centred(rows, spaced(members, sampled)), rows.itemsize)
        if axes is not None and rows.dtype == np.uint8 and width == rows.shape[1] in ESTIMATED:
            return plain._replace(
                axes=axes, estimate=estimate_of(plain.centre, plain.scale * axes.astype(float))
            )
        if axes is None and pairs >= PAIRS_PER_AXIS * width * turned and width <= ALL_AXES:
            axes = _all_axes(plain, rows, members)
    return _with_cells(plain._replace(axes=axes), rows, members, queries)


def _with_cells(frame: Frame, rows: np.ndarray, members: np.ndarray, queries: int) -> Frame:
    """Where boxes cannot prune, and there are enough pairs to repay them."""
    if min(queries * 8, len(members)) < ROWS_FOR_CELLS or frame.width < 2 * cells.CLUSTERED:
        return frame
    if _share(frame.points(rows, spaced(members, SAMPLE // 4))[0], BOXED) > 2 * LEAST_SHARE:
        return frame
    count = cells.cell_count(len(members))
    sample = frame.leading(cells.CLUSTERED).all_points(rows, spaced(members, count * cells.SAMPLED_PER_CELL))
    return frame._replace(centres=cells.fit_centres(sample[0], count))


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
    return plain._replace(axes=_fitted_axes(plain.leading(int(dims[0])), rows, spaced(members, 4 * SAMPLE)))


def prunes_badly(sample: np.ndarray) -> bool:
    """Whether rows like these hundreds or thousands are told apart only by most of their features."""
    members = spaced(np.arange(len(sample)), 2 * SAMPLE)
    centred = around(sample, members, sample.shape[1]).centred(sample, members)
    return _share(centred, BOXED) <= LEAST_SHARE and _few_axes(centred, sample.itemsize) is None


def _few_axes(sample: np.ndarray, itemsize: int) -> np.ndarray | None:
    """Enough principal axes to tell neighbours from the rest, if few suffice and they prune better."""
    fitting, others = sample[::2], sample[1::2]
    if _share(others, _principal_axes(fitting[::4], BOXED)) <= max(LEAST_SHARE, 2 * _share(others, BOXED)):
        return None
    nearest = _apart(others).min(axis=1, keepdims=True)
    at_last = PASSING_WIDE / itemsize if sample.shape[1] > ALL_AXES else PASSING
    for count, passing in ((AXES // 2, PASSING / itemsize), (AXES, at_last)):
        axes = _principal_axes(fitting, count)
        if count >= sample.shape[1] or (_apart(others @ axes.T) < nearest).mean() <= passing:
            return axes
    return None


def _all_axes(plain: Frame, rows: np.ndarray, members: np.ndarray) -> np.ndarray | None:
    """If a pair's distance is then mostly known halfway through its coordinates."""
    sampled = spaced(members, max(4 * SAMPLE, min(len(members) // 4, 32 * plain.width)))
    apart = slice(None, None, 4 * len(sampled) // SAMPLE)
    axes, half = _fitted_axes(plain, rows, np.delete(sampled, apart)), plain.width // 2
    others = plain.centred(rows, sampled[apart].copy())
    if _share(others, axes[:half]) <= 0.12 + _share(others, half):
        return None
    if _share(others, axes[:BOXED]) <= quantizers.EARLY_SHARE:
        # These share one step, which the widest decides. Mixed, they are all as wide, and the step is finer.
        count = quantizers.first_segment(plain.width)
        axes[:count] = np.linalg.qr(np.random.default_rng(0).normal(size=(count, count)))[0] @ axes[:count]
    return axes


def _fitted_axes(plain: Frame, rows: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    scatter = np.zeros((plain.width, plain.width))
    for part in np.array_split(sampled, 1 + len(sampled) // SAMPLE):
        points = _tamed(plain.centred(rows, part))
        scatter += points.T @ points
    return np.ascontiguousarray(_falling_eigenvectors(scatter).T, np.float32)


def _share(points: np.ndarray, kept: np.ndarray | int) -> float:
    """Of their spread, along these axes or in so many leading coordinates."""
    part = points[:, :kept] if isinstance(kept, int) else points @ kept.T
    return float(np.square(part).sum() / max(np.square(points).sum(), 1e-30))


def _principal_axes(sample: np.ndarray, count: int) -> np.ndarray:
    """Roughly: by one step of subspace iteration."""
    sample = _tamed(sample)
    basis = np.linalg.qr((sample.T @ (sample @ sample[:count].T)).astype(np.float64))[0]
    within = sample @ basis.astype(np.float32)
    return np.ascontiguousarray((basis @ _falling_eigenvectors(within.T @ within)).T, np.float32)


def _tamed(sample: np.ndarray) -> np.ndarray:
    """With outliers drawn in, so that they claim no axis and overflow no product."""
    lengths = np.linalg.norm(sample, axis=1, keepdims=True)
    return sample / np.maximum(lengths, max(np.median(lengths), 1e-6))


def _falling_eigenvectors(scatter: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(scatter.astype(np.float64))[1][:, ::-1]


def _apart(points: np.ndarray) -> np.ndarray:
    """Squared distances from the first PROBES points to the others."""
    norms = np.einsum("ij,ij->i", points, points)
    return norms[:PROBES, None] + norms[PROBES:] - 2 * points[:PROBES] @ points[PROBES:].T
