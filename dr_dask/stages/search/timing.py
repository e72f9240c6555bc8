"""Search time per query at each dimension, measured at that dimension alone on a sample of rows."""

import time
from collections.abc import Sequence

import numpy as np

from dr_dask.fitted import Sweep
from dr_dask.stages.coordinates import reducing, scale_of, scaled
from dr_dask.stages.ranges import Ranges
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import save_json
from dr_dask.store.schema import Dataset

QUERIES, REFERENCES = 768, 4096
MOST_VALUES = 5_000_000
MOST_CHUNKS = 6


def measure(
    dataset: Dataset, sweeps: Sequence[Sweep], ranges: Ranges, wanted: Sequence[int], to: Location
) -> None:
    """Stores the sample's size and [dimensions, seconds] pairs. Each is timed with the nearest model."""
    rows = _sample(dataset)
    seconds: dict[int, float] = {}
    queries = max(1, min(QUERIES, len(rows) // 6))
    for sweep in sweeps:
        own = [dims for dims in wanted if sweep == min(sweeps, key=lambda other: _gap(other, dims))]
        if own:
            scale = scale_of(ranges.get(sweep.model), None, max(own))
            points = scaled(reducing(sweep.model, max(own))(rows, None), scale)
            seconds |= {dims: _seconds(points[:, :dims], queries) / queries for dims in own}
    save_json(to, {"references": len(rows) - queries, "seconds": sorted(seconds.items())})


def _gap(sweep: Sweep, dims: int) -> int:
    return min(abs(used - dims) for _, used in sweep.used)


def _sample(dataset: Dataset) -> np.ndarray:
    """From chunks spread over the collection, since neighbouring rows tend to share a class."""
    chunks = np.unique(np.linspace(0, (dataset.rows - 1) // dataset.chunk_rows, MOST_CHUNKS).astype(int))
    count = min(QUERIES + REFERENCES, max(2, MOST_VALUES // dataset.features))
    return arrays.take(dataset.location / "features", dataset.random_rows(chunks, count))


def _seconds(points: np.ndarray, queries: int) -> float:
    """Processor time, which other work on the machine does not inflate."""
    from dr_dask.core.neighbors.search import Search

    points = np.ascontiguousarray(points)
    search, numbers = Search(points[:queries], [points.shape[1]]), np.arange(len(points))
    Search(points[:1], [points.shape[1]]).add(points[:65].repeat(2, axis=0), np.arange(2 * len(points[:65])))
    started = time.thread_time()
    search.add(points[queries:], numbers[queries:])
    return time.thread_time() - started
