"""A folder's delivered model in the caller's process, for look-ups without a cluster or a write."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import dask.array as da
import numpy as np
import psutil
from dask.delayed import delayed

from dr_dask.array import blocks, delivered
from dr_dask.array.checks import ArrayError, is_lazy, is_lazy_frame, with_known_shape
from dr_dask.array.nearest import on_all_cores
from dr_dask.core import votes
from dr_dask.core.neighbors.index import Index
from dr_dask.core.space import Held, Space, reducing
from dr_dask.errors import InputError
from dr_dask.labels import in_own_type
from dr_dask.pipeline import scales
from dr_dask.pipeline.saved import SavedModel
from dr_dask.planning.tiling import PIECES
from dr_dask.sources.queries import Reader

MEMORY_SHARE = 0.25
"""Of the free memory. Reduced rows that would take more are streamed by every look-up, and not kept."""


class Lookup:
    """`x` is rows, a DataFrame, images, one row or image, or paths. They are read as the stored ones were.

    A Dask array or DataFrame gives lazy answers.
    """

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._dataset, self._setting = saved, saved.dataset, saved.setting
        self.method, self.dims, arrays = saved.method, saved.dims, saved.model()
        self._space = Space(((0, saved.dims),), Held(arrays) if arrays else None, coding=saved.coding())
        self._features = blocks.Window(self._dataset.array("features"), range(self._dataset.rows))
        self._read, self._reduce = Reader(self._dataset.recipe), reducing(self._space.model, saved.dims)

    def transform(self, x: Any) -> Any:
        """(m, dims): the reduced rows, with the same bits as in `embedding`."""
        if _is_lazy(x):
            return _by_block(self.transform, x, self.transform(np.zeros((1, self._dataset.features))))
        wide = self._setting["precision"] == "float64"
        return self._space.coding.stored(self._reduced(x), wide)

    def kneighbors(self, x: Any, k: int = 1) -> tuple[Any, Any]:
        """(distances, rows), each (m, k), nearest first. `ids[rows]` names the rows."""
        if not isinstance(k, int | np.integer) or not 1 <= k <= self._dataset.rows:
            raise ArrayError(f"k must be from 1 to the {self._dataset.rows:,} stored rows, not {k!r}.")
        if _is_lazy(x):
            both = _by_block(partial(self._side_by_side, k), x, np.zeros((0, 2 * k)))
            return both[:, :k], both[:, k:].astype(np.int64)
        queries = self._space.coding.points(self._reduced(x))
        if self._index:
            found = on_all_cores(self._index, queries, k)
        else:
            best, step = None, PIECES[0]
            few = delivered.shortlisted(self._stored(), self._reduce, self._features, queries, k, step)
            for rows, points in few or self._projected(step):
                best = found = Index(points, rows=rows, queries=len(queries)).search(queries, k, best=best)
        return self._space.coding.distances(found.distances[0], self.dims), found.rows[0]

    def predict(self, x: Any) -> Any:
        """(m,) labels, by the vote that the model remembers, in the type in which they were given."""
        if not self._dataset.classes:
            raise InputError(f"The rows in {self._saved.folder} have no labels to predict. Use kneighbors.")
        (classes, labels), setting = self._voters, self._setting
        if _is_lazy(x):
            return _by_block(self.predict, x, classes if (labels >= 0).all() else classes.astype(object))
        distances, rows = self.kneighbors(x, min(setting["vote"], self._dataset.rows))
        winners, _ = votes.Ballot(setting["weights"], setting["temperature"]).winners(labels[rows], distances)
        if (winners >= 0).all():
            return classes[winners]
        return np.where(winners >= 0, classes[winners].astype(object), np.array(None))

    def _reduced(self, x: Any) -> np.ndarray:
        if scales.is_recast(self._saved, rows := self._read(x)):
            scales.check_new(self._saved, rows)
        return self._reduce(rows)

    def _side_by_side(self, k: int, x: Any) -> np.ndarray:
        return np.hstack(self.kneighbors(x, k))

    @cached_property
    def ids(self) -> np.ndarray:
        """Of the stored rows."""
        return self._dataset.column("id")

    @cached_property
    def _voters(self) -> tuple[np.ndarray, np.ndarray]:
        names = self._dataset.column("classes").tolist()
        order = self._dataset.tie_order()
        labels = np.append(np.argsort(order), -1).astype(np.int32)[self._dataset.column("label")]
        return in_own_type(names, self._dataset.recipe.get("label_dtype", "str"))[order], labels

    @cached_property
    def _index(self) -> Index | None:
        none = self._space.coding.points(
            self._reduce(np.zeros((0, self._dataset.features), self._dataset.dtype))
        )
        if self._dataset.rows * self.dims * none.itemsize > MEMORY_SHARE * psutil.virtual_memory().available:
            return None
        points, step = np.empty((self._dataset.rows, self.dims), none.dtype), self._dataset.chunk_rows
        pieces = delivered.restored(self._stored(), self._features.rows, step) or self._projected(step)
        for rows, piece in pieces:
            points[rows] = piece
        return Index(points)

    def _stored(self) -> Space:
        return replace(self._space, delivered=self._saved.delivered())

    def _projected(self, step: int) -> delivered.Pieces:
        for places, rows in blocks.pieces(self._features, step):
            yield np.arange(places.start, places.stop), self._space.coding.points(self._reduce(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self._saved,)

    def __repr__(self) -> str:
        return f"<{self.method} at {self.dims:,} dimensions, with {self._dataset.rows:,} stored rows>"


def _is_lazy(x: Any) -> bool:
    return is_lazy(x) or is_lazy_frame(x)


def _by_block(answer: Callable[[Any], np.ndarray], x: Any, like: np.ndarray) -> da.Array:
    """`like` has the type and the trailing shape of an answer."""
    if is_lazy_frame(x):
        sizes, parts = x.map_partitions(len).compute().tolist(), x.to_delayed()
    else:
        x = with_known_shape(x[None] if x.ndim == 1 else x)
        sizes = x.chunks[0]
        parts = blocks.in_blocks(x, sizes).to_delayed().ravel()
    task = delayed(answer, name=f"lookup-{uuid.uuid4().hex}")
    answers = [
        da.from_delayed(task(part), (size, *like.shape[1:]), like.dtype)
        for size, part in zip(sizes, parts, strict=True)
        if size
    ]
    return da.concatenate(answers) if answers else da.from_array(like[:0])
