"""The names in the two Zarr groups. docs/format.md describes them for users."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_dask.core.reducers import reducer
from dr_dask.store import arrays
from dr_dask.store.location import Location

SAMPLE_CHUNKS, SAMPLE_VALUES = 6, 5_000_000

DATA_ARRAYS = {
    "features": ("row", "feature"),  # uint8 pixels, float32 model features, or a table's or array's numbers
    "id": ("row",),  # text
    "label": ("row",),  # int32 index into classes; -1 where there is none
    "classes": ("class",),  # text, sorted
    "id_hash": ("row",),  # uint64 hash of the id, which orders the folds
    "row_hash": ("row",),  # uint64 hash of the features; equal for identical rows
    "group": ("row",),  # int64: the lowest row of the same patient or group; the row itself where none
    "split": ("row",),  # int16 index into splits, or -1; only where the source names splits
    "splits": ("part",),  # text, sorted
    "missing": ("row", "feature"),  # bool; only where --missing mean filled something in
    "length": ("row",),  # float64, before --normalize; only beside `missing`
    "given_hash": ("row",),  # uint64 hash of the values before filling and --normalize; only beside `length`
    "thumbnail": ("row", "y", "x", "channel"),  # uint8; only where the features are not the pixels
}

RESULT_ARRAYS = {
    "fold": ("row",),
    "embedding": ("row", "component"),  # float32, at the recommended or requested setting
    "neighbor": ("row", "rank"),  # of `predict` only: int64 rows of the model's data group, nearest first
    "distance": ("row", "rank"),
}

METHOD_ARRAYS = {
    "dims": ("dims",),
    "used_dims": ("dims",),
    "neighbor": ("repeat", "dims", "row"),
    "mean": ("feature",),
    "components": ("fitted_component", "feature"),  # xarray needs another name than the embedding's
    "scale": ("fitted_component",),
    "explained_variance": ("fitted_component",),
}

MODEL_ARRAYS = ("mean", "components", "explained_variance")


@dataclass(frozen=True)
class Dataset:
    """A finished data group. Small enough to go with every task."""

    location: Location
    key: str
    """Changes when any array of the group does."""
    rows: int
    features: int
    dtype: str
    classes: int
    recipe: dict[str, Any]
    """How rows were made, in enough detail to make more. JSON, stored as the group's `recipe` attribute.

    Always: `kind` (pixels, model, array or table), `image_shape` ([height, width, channels] where the
    features are pixels, else null), `normalize`, and `dicom` (whether any row came from a DICOM file).
    """

    def column(self, name: str, selection: Any = ...) -> np.ndarray:
        return arrays.read(self.location / name, selection)

    def tie_order(self) -> np.ndarray:
        """The classes' numbers, in the order in which they win ties: that of the labels' own type."""
        classes = self.column("classes").tolist()
        if self.recipe["kind"] == "table" or self.recipe.get("label_dtype", "str") != "str":
            with suppress(ValueError):
                return np.argsort(np.array(classes, np.float64), kind="stable")
        return np.arange(len(classes))

    def array(self, name: str) -> arrays.StoredArray:
        """`features` or `label`, for the engine."""
        shape, dtype = (
            ((self.rows, self.features), self.dtype) if name == "features" else ((self.rows,), "int32")
        )
        return arrays.StoredArray(self.location / name, shape, dtype)

    def random_rows(self, chunks: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` row numbers from these chunks of `features`, shuffled the same way every time."""
        step = self.chunk_rows
        rows = (chunks[:, None] * step + np.arange(min(step, self.rows))).ravel()
        return np.random.default_rng(0).permutation(rows[rows < self.rows])[:count]

    def sample(self, count: int) -> np.ndarray:
        """Features from a few chunks spread over the rows, since neighbouring rows tend to be alike."""
        chunks = np.unique(np.linspace(0, (self.rows - 1) // self.chunk_rows, SAMPLE_CHUNKS).astype(int))
        count = min(count, max(2, SAMPLE_VALUES // self.features))
        return arrays.take(self.location / "features", self.random_rows(chunks, count))

    @property
    def row_bytes(self) -> int:
        return self.features * np.dtype(self.dtype).itemsize

    @property
    def chunk_rows(self) -> int:
        return arrays.chunk_rows(self.features, self.dtype)


@dataclass(frozen=True)
class Shape:
    """What a source will become, as far as is known before it is read."""

    rows: int
    features: int
    dtype: str
    classes: int
    files: int = 0
    """Image files to decode."""
    source_bytes: int = 0
    worker_bytes: int = 0
    """The most that one ingest task holds, a pretrained model included."""


def place_of(group: Location, method: str, dims: int) -> Location:
    return group if reducer(method).nested else group / str(dims)
