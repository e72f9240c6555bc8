"""A folder's delivered model in the caller's process, for look-ups without a cluster or a write."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import psutil

from dr_dask.array import blocks
from dr_dask.array.checks import ArrayError, is_lazy
from dr_dask.array.nearest import on_all_cores
from dr_dask.core import votes
from dr_dask.core.neighbors.index import Index
from dr_dask.core.space import Held, Space, reducing
from dr_dask.errors import InputError
from dr_dask.labels import in_own_type
from dr_dask.pipeline.saved import SavedModel
from dr_dask.planning.tiling import PIECES
from dr_dask.sources.queries import Reader

MEMORY_SHARE = 0.25
"""Of the free memory. Reduced rows that would take more are streamed by every look-up, and not kept."""


class Lookup:
    """`x` is rows, a DataFrame, images, one row or image, or paths. They are read as the stored ones were."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._dataset, self._setting = saved, saved.dataset, saved.setting
        self.method, self.dims, arrays = saved.method, saved.dims, saved.model()
        self._space = Space(((0, saved.dims),), Held(arrays) if arrays else None, coding=saved.coding())
        self._read, self._reduce = Reader(self._dataset.recipe), reducing(self._space.model, saved.dims)

    def transform(self, x: Any) -> Any:
        """(m, dims): the reduced rows, with the same bits as in `embedding`. Lazy for a Dask array."""
        if not is_lazy(x):
            return self._space.coding.stored(
                self._reduce(self._read(x)), self._setting["precision"] == "float64"
            )
        none = self.transform(np.zeros((1, self._dataset.features)))
        x = x.rechunk(dict.fromkeys(range(1, x.ndim), -1))
        chunks, images = (x.chunks[0], none.shape[1:]), list(range(2, x.ndim))
        return x.map_blocks(self.transform, chunks=chunks, drop_axis=images, meta=none[:0, :0])

    def kneighbors(self, x: Any, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """(distances, rows), each (m, k), nearest first. `ids[rows]` names the rows."""
        if not isinstance(k, int | np.integer) or not 1 <= k <= self._dataset.rows:
            raise ArrayError(f"k must be from 1 to the {self._dataset.rows:,} stored rows, not {k!r}.")
        queries = self._space.coding.points(self._reduce(self._read(x)))
        if self._index:
            found = on_all_cores(self._index, queries, k)
        else:
            best = None
            for places, points in self._pieces():
                index = Index(points, rows=np.arange(places.start, places.stop), queries=len(queries))
                best = found = index.search(queries, k, best=best)
        return self._space.coding.distances(found.distances[0], self.dims), found.rows[0]

    def predict(self, x: Any) -> np.ndarray:
        """(m,) labels, by the vote that the model remembers, in the type in which they were given."""
        if not self._dataset.classes:
            raise InputError(f"The rows in {self._saved.folder} have no labels to predict. Use kneighbors.")
        (classes, labels), setting = self._voters, self._setting
        distances, rows = self.kneighbors(x, min(setting["vote"], self._dataset.rows))
        winners, _ = votes.Ballot(setting["weights"], setting["temperature"]).winners(labels[rows], distances)
        if (winners >= 0).all():
            return classes[winners]
        return np.where(winners >= 0, classes[winners].astype(object), np.array(None))

    @cached_property
    def ids(self) -> np.ndarray:
        """Of the stored rows."""
        return self._dataset.column("id")

    @cached_property
    def _voters(self) -> tuple[np.ndarray, np.ndarray]:
        names = self._dataset.column("classes").tolist()
        order = votes.tie_order(names)
        labels = np.append(np.argsort(order), -1).astype(np.int32)[self._dataset.column("label")]
        return in_own_type(names, self._dataset.recipe.get("label_dtype", "str"))[order], labels

    @cached_property
    def _index(self) -> Index | None:
        none = self._space.coding.points(
            self._reduce(np.zeros((0, self._dataset.features), self._dataset.dtype))
        )
        if self._dataset.rows * self.dims * none.itemsize > MEMORY_SHARE * psutil.virtual_memory().available:
            return None
        points = np.empty((self._dataset.rows, self.dims), none.dtype)
        for places, piece in self._pieces(self._dataset.chunk_rows):
            points[places] = piece
        return Index(points)

    def _pieces(self, step: int = PIECES[0]) -> Iterator[tuple[slice, np.ndarray]]:
        features = blocks.Window(self._dataset.array("features"), range(self._dataset.rows))
        for places, rows in blocks.pieces(features, step):
            yield places, self._space.coding.points(self._reduce(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self._saved,)

    def __repr__(self) -> str:
        return f"<{self.method} at {self.dims:,} dimensions, with {self._dataset.rows:,} stored rows>"
