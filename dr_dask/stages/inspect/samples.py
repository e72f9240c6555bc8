"""The few rows that the page draws, read from a bounded number of chunks."""

import math

import numpy as np

from dr_dask.core import views
from dr_dask.core.space import Saved
from dr_dask.findings import Patterns, Views
from dr_dask.store import arrays
from dr_dask.store.schema import Dataset

SAMPLE_CHUNKS = 12
SAMPLE_ROWS = 1500
SAMPLE_VALUES = 8_000_000
MODEL_VALUES = 16_000_000
COMPONENTS, ORIGINALS = 11, 5


def views_of(dataset: Dataset, pca: Saved | None, recommended: int | None) -> Views:
    """Of random rows of evenly spaced chunks: rows are sorted by id, so one chunk may hold a single class."""
    chunks = views.spread(math.ceil(dataset.rows / dataset.chunk_rows), SAMPLE_CHUNKS)
    chosen = dataset.random_rows(chunks, min(SAMPLE_ROWS, max(3, SAMPLE_VALUES // dataset.features)))
    rows = arrays.take(dataset.location / "features", chosen)
    label = arrays.take(dataset.location / "label", chosen)
    if pca is None:
        return Views(views.plane(rows, None), label, None, None)
    model, patterns = pca.load(), None
    mean, leading = model["mean"], model["components"][: max(2, MODEL_VALUES // dataset.features)]
    if shape := dataset.recipe["image_shape"]:
        steps, originals = views.steps(len(leading), recommended), rows[:ORIGINALS]
        parts = mean, leading[:COMPONENTS], originals, views.rebuilt(originals, mean, leading, steps)
        mean, components, originals, rebuilt = (part.reshape(*part.shape[:-1], *shape) for part in parts)
        patterns = Patterns(mean, components, originals, rebuilt, steps)
    total = model["total_variance"]
    variance = model["explained_variance"] / total if 0 < total < np.inf else None
    return Views(views.plane(rows, leading), label, variance, patterns)
