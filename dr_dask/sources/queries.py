"""New rows, pictures or files as rows like the stored ones, made in the caller's process."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import images
from dr_dask.sources.arrays import conforming
from dr_dask.sources.arrays.given import given_rows
from dr_dask.sources.arrays.items import ArrayRows
from dr_dask.sources.kinds import ArraySource, PictureSource, TableSource, stored_dtype
from dr_dask.sources.scaling import stored_rows
from dr_dask.store.location import Location

if TYPE_CHECKING:
    from dr_dask.sources.picture_recipe import PictureRecipe


class Reader:
    """Makes rows by a data group's `recipe`, with the same bytes as ingest gives them."""

    def __init__(self, recipe: dict[str, Any]) -> None:
        self.recipe, self._fill = recipe, conforming.fill_values(recipe)
        self._dtypes: dict[np.dtype, str] = {}

    def __call__(self, x: Any) -> np.ndarray:
        """Rows, a DataFrame, images, one row or image, a path or several -> (m, features)."""
        features = self.recipe["features"]
        if type(x) is np.ndarray and x.ndim in (1, 2) and x.shape[-1] == features and x.dtype.kind in "biuf":
            return self._finished(x.reshape(-1, features))
        x = [x] if isinstance(x, str | os.PathLike) else x
        if _are_paths(x):
            return self._of_paths([Location.of(path) for path in x])
        items = given_rows(x, self.recipe)
        if conforming.are_pictures(items, self.recipe):
            return self._of_items(items, np.arange(items.rows))
        return self._of_arrays(items)

    def _finished(self, rows: np.ndarray, normalized: bool = False) -> np.ndarray:
        if rows.dtype not in self._dtypes:
            exact = rows.dtype if self._fill is None else np.float64
            self._dtypes[rows.dtype] = stored_dtype(exact, self.recipe["normalize"])
        finite = conforming.finite(rows, self._fill, range(len(rows)))
        return stored_rows(finite, self._dtypes[rows.dtype], self.recipe["normalize"] and not normalized)

    def _of_arrays(self, items: ArrayRows) -> np.ndarray:
        if items.absent.any():
            raise InputError(
                f"Row {items.absent.argmax()} of {items.location} has no stored chunk. Copy it again."
            )
        values = np.concatenate([block for shard in items.shards for block in shard.array.blocks()])
        return self._finished(values.reshape(items.rows, -1), items.recipe.get("normalize", False))

    def _of_paths(self, paths: list[Location]) -> np.ndarray:
        if not all(map(_is_picture_file, paths)):
            return np.concatenate([self._of_source(path) for path in paths])
        return self._of_pictures(lambda: (path.read_bytes() for path in paths), paths)

    def _of_source(self, path: Location) -> np.ndarray:
        """Whatever `predict` takes, in the order in which it would store it."""
        from dr_dask.sources.source import open_source

        if _is_picture_file(path):
            return self._of_paths([path])
        with open_source(Job(source=path.url), recipe=self.recipe, need_labels=False) as source:
            if isinstance(source, PictureSource):
                return self._of_items(source.items, np.flatnonzero(source.keep))
            if isinstance(source, ArraySource):
                return self._of_arrays(source.items)
            assert isinstance(source, TableSource)
            return self._finished(np.concatenate([batch.features for batch in source.reader.rows()]))

    def _of_items(self, items: Any, rows: np.ndarray) -> np.ndarray:
        from dr_dask.sources.files.reader import Unread, files_at

        order, files = zip(*files_at(items.ids, rows), strict=True)  # as they are quickest to read
        ids = list(items.ids())
        try:
            with items.reader() as reader:
                made = self._of_pictures(lambda: map(reader.read, files), [ids[row] for row in order])
        except (Unread, images.Unreadable) as error:
            raise InputError(f"One of the new images is unreadable: {error}. Mend or remove it.") from None
        return made[np.argsort(order)]

    def _of_pictures(self, contents: Callable[[], Iterable[Any]], ids: list[Any]) -> np.ndarray:
        """`contents()` gives each file's bytes or each image's array; again, if deep images need a range."""
        recipe = self._pictures
        made = list(recipe.make(contents()))
        if deep := [
            row.decoded for row in made if not isinstance(row, images.Unreadable) and row.awaits_range
        ]:
            span = images.shared_range(min(one.low or 0 for one in deep), max(one.high or 0 for one in deep))
            made = list(replace(recipe, span=span).make(contents()))
        content = []
        for id, row in zip(ids, made, strict=True):
            if isinstance(row, images.Unreadable):
                raise InputError(f"The image '{id}' is unreadable: {row.reason}. Mend or remove it.")
            content.append(row.row)
        return self._finished(np.frombuffer(bytearray().join(content), recipe.record)["features"])

    @cached_property
    def _pictures(self) -> "PictureRecipe":
        from dr_dask.sources.picture_recipe import PictureRecipe

        return PictureRecipe.from_stored(self.recipe, Job())


def _are_paths(x: Any) -> bool:
    is_list = isinstance(x, list | tuple) or getattr(x, "ndim", 0) == 1
    return is_list and len(x) > 0 and all(isinstance(path, str | os.PathLike) for path in x)


def _is_picture_file(path: Location) -> bool:
    if not path.exists() or path.entry().is_folder:
        return False
    if images.is_image(path.name):
        return True
    with path.open() as file:
        return images.is_image(path.name, file.read(images.HEAD_BYTES))
