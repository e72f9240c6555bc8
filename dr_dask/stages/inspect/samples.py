"""The few rows that the page draws, read from a bounded number of chunks."""

import math
from collections.abc import Iterable

import numpy as np

from dr_dask.report.checks import Links, spread
from dr_dask.report.findings import Model, Sample
from dr_dask.stages.inspect.distances import Space
from dr_dask.store import arrays
from dr_dask.store.schema import Dataset
from dr_dask.study import Study

SAMPLE_CHUNKS = 12
SAMPLE_ROWS = 1500
SAMPLE_VALUES = 8_000_000
MODEL_VALUES = 16_000_000


def sample(dataset: Dataset) -> Sample:
    """Random rows of evenly spaced chunks: rows are sorted by id, so one chunk may hold a single class."""
    chunks = spread(-(-dataset.rows // dataset.chunk_rows), SAMPLE_CHUNKS)
    chosen = dataset.random_rows(chunks, min(SAMPLE_ROWS, max(3, SAMPLE_VALUES // dataset.features)))
    return Sample(chosen, arrays.take(dataset.location / "features", chosen))


def rows_of(lists: Iterable[Links]) -> np.ndarray:
    return np.unique(np.concatenate([rows for links in lists for rows in (links.row, links.neighbor)]))


def pictures_of(dataset: Dataset) -> Space:
    """The features where they are pixels, and otherwise the thumbnails."""
    if shape := dataset.recipe["image_shape"]:
        return Space(dataset.location / "features", dataset.row_bytes, tuple(shape))
    shape = arrays.open_array(dataset.location / "thumbnail").shape[1:]
    return Space(dataset.location / "thumbnail", math.prod(shape), shape)


def thumbnails(dataset: Dataset, rows: np.ndarray) -> dict[int, np.ndarray]:
    space = pictures_of(dataset)
    pictures = arrays.take(space.array, rows).reshape(-1, *space.shape or ())
    return dict(zip(rows.tolist(), pictures, strict=True))


def pca(study: Study) -> Model | None:
    if study.pca is None:
        return None
    model = study.pca.load()
    leading = model["components"][: max(2, MODEL_VALUES // study.dataset.features)]
    return Model(model["mean"], leading, model["explained_variance"] / (model["total_variance"] or 1))
