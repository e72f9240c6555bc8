"""Two data groups as versions of one collection, and how their rows can be told apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dr_dask.core import changes
from dr_dask.sources import hashes
from dr_dask.sources.tables import TableLayout
from dr_dask.store import arrays, folder
from dr_dask.store.schema import Dataset

FIRST_IDS = 1000


@dataclass(frozen=True)
class Versions:
    old: Dataset
    new: Dataset

    @cached_property
    def remade(self) -> str | None:
        """What differs in the making of the rows, so that their numbers cannot be compared."""
        old, new = _making(self.old), _making(self.new)
        return next((name for name in old if old[name] != new[name]), None)

    @cached_property
    def rounds(self) -> tuple[changes.Round, ...]:
        if self.remade:
            return changes.BY_ID
        if _is_numbered(self.old) and _is_numbered(self.new):
            return changes.BY_CONTENT
        return changes.BY_PATH if "pixels" in self.new.recipe else changes.BY_ID

    @cached_property
    def _have_given_hashes(self) -> bool:
        return all((one.location / "given_hash/zarr.json").exists() for one in (self.old, self.new))

    def marks(self, side: str, start: int, stop: int) -> np.ndarray:
        """The MARKS of these rows of `old` or `new`, but for their numbers."""
        dataset, marks = getattr(self, side), np.zeros(stop - start, changes.MARKS)
        marks["label"] = self.labels(side, np.arange(start, stop))
        for first, some in arrays.stream(dataset.location / "id", start, stop):
            own, ids = marks[first - start :][: len(some)], some.tolist()
            own["id"] = hashes.of_texts(ids)
            if self.rounds == changes.BY_PATH:
                own["name"] = hashes.of_texts(id.rpartition("/")[2] for id in ids)
        if not self.remade:
            marks["content"] = _content(dataset, start, stop, self._have_given_hashes)
        return marks

    def labels(self, side: str, rows: np.ndarray) -> np.ndarray:
        """As the old rows number them. -2 is a class that they lack."""
        dataset = getattr(self, side)
        known = {name: number for number, name in enumerate(self.old.column("classes").tolist())}
        numbers = np.array([*(known.get(name, -2) for name in dataset.column("classes").tolist()), -1])
        return numbers[arrays.take(dataset.location / "label", rows)]


def _making(dataset: Dataset) -> dict[str, Any]:
    recipe = dataset.recipe
    pixels, model, table = (recipe.get(name) or {} for name in ("pixels", "model", "table"))
    return {
        "--features": (model.get("digest"), bool(model.get("mean_of_patches"))),
        "the columns": table and TableLayout.from_json(table).feature_names,
        "the rows' size": dataset.features,
        "--resize": not model and pixels.get("resize", "stretch"),
        "the images' shape": recipe["image_shape"],
        "the range of deep images": recipe.get("range"),
        "--normalize": recipe["normalize"],
        "the numbers' type": dataset.dtype,
    }


def _is_numbered(dataset: Dataset) -> bool:
    """Whether the ids only count the source's rows, of which some may have been left out."""
    if (table := dataset.recipe.get("table")) and table["id_at"] is None:
        return True
    ids = dataset.column("id", slice(min(FIRST_IDS, dataset.rows - 1))).tolist()
    ids += dataset.column("id", slice(-1, None)).tolist()
    counts = folder.read(dataset.location / "zarr.json").get("attributes", {}).get("counts", {})
    most = dataset.rows + counts.get("rejected", 0) + counts.get("unlabeled", 0)
    numbers = [int(id) if id.isdecimal() and len(id) < 19 else most + 1 for id in ids]
    return numbers == sorted(set(numbers)) and numbers[-1] <= most


def _content(dataset: Dataset, start: int, stop: int, is_noted: bool) -> np.ndarray:
    """A missing value is filled with its column's mean, which moves whenever another row does.

    Under --normalize the row's other values move with it, so ingest has noted a hash of what was given.
    """
    content = dataset.column("row_hash", slice(start, stop))
    if (dataset.location / "missing/zarr.json").exists():
        for first, missing in arrays.stream(dataset.location / "missing", start, stop):
            gappy = np.flatnonzero(missing.any(axis=1))
            if len(gappy) and is_noted:
                content[first - start + gappy] = arrays.take(dataset.location / "given_hash", first + gappy)
            elif len(gappy):
                values = arrays.take(dataset.location / "features", first + gappy)
                content[first - start + gappy] = hashes.of_rows(np.where(missing[gappy], np.nan, values))
    return content
