"""Samples of the new and the old rows, each measured against old rows and placed in the stored model."""

import math
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from dr_dask.array.tasks import prefixed
from dr_dask.core import drift, views
from dr_dask.core.drift import Drift
from dr_dask.core.neighbors.found import Neighbors, merge
from dr_dask.core.neighbors.index import Index
from dr_dask.core.space import Arrays, Saved, reducing
from dr_dask.stages.changes.matching import Matching
from dr_dask.stages.checkpoints import Checkpoints, spans
from dr_dask.stages.context import Context
from dr_dask.stages.inspect.lists import class_names, write_columns
from dr_dask.store import arrays
from dr_dask.store.location import Location

OLD_ROWS, SAMPLE_BYTES = (50, 1000), 2**23
"""The sample of old rows, and its size where they are wide. That of new rows is up to twice as large."""
REFERENCE_CHUNKS, CHUNKS_PER_TASK, ROWS_PER_TASK = 64, 4, 512
NEIGHBORS = 8
"""So many are found, to get past a row's copies."""
FOLDS = 10
COORDINATES, PLAIN_FEATURES = 64, 256
"""The most that are taken from a model, and from the features where there is none."""


class Unfamiliar(NamedTuple):
    """The sampled new rows, the least like the old first."""

    row: np.ndarray
    distance: np.ndarray
    """To the nearest old row, as a multiple of what is usual."""


@dataclass(frozen=True)
class Probe:
    matching: Matching
    model: Saved | None
    fold: Location | None
    """The old rows' folds. A row's group and near-copies would vouch for it, as none do for a new row."""

    def run(self, ctx: Context, name: str, fresh: int, file: Location) -> tuple[Drift, Unfamiliar]:
        """Also lists the unfamiliar rows in `file`."""
        tasks, old = Checkpoints(ctx, self.matching.listed.folder / name), self.matching.versions.old
        most = int(np.clip(SAMPLE_BYTES // old.row_bytes, *OLD_ROWS))
        sizes = {"old": min(most, old.rows), "new": min(2 * most, fresh)}
        drawn = [
            tasks(f"draw-{span[0]}", partial(self._draw, span, sizes["new"]))
            for span in spans(self.matching.versions.new.rows, self.matching.step)
        ]
        chosen = tasks("choose", partial(self._choose, sizes), *drawn)
        rows = [
            tasks(f"read-{side}-{span[0]}", partial(self._read, side, slice(*span)), chosen)
            for side, size in sizes.items()
            for span in spans(size, ROWS_PER_TASK)
        ]
        sample = tasks("sample", _joined, *rows)
        chunks = views.spread(math.ceil(old.rows / old.chunk_rows), REFERENCE_CHUNKS)
        near = [
            tasks(f"search-{span[0]}", partial(self._search, chunks[slice(*span)]), sample)
            for span in spans(len(chunks), CHUNKS_PER_TASK)
        ]
        [judged] = tasks.settle("drift", [tasks("judge", partial(self._judge, tasks.folder), sample, *near)])
        (tasks.folder / "unfamiliar.csv").copy_to(file)
        found = {name: value.item() for name, value in judged.load("drift/").items()}
        return Drift(**found), Unfamiliar(**judged.load("unfamiliar/"))

    def _draw(self, span: tuple[int, int], count: int) -> Arrays:
        rows = span[0] + np.flatnonzero(self.matching.sources(np.arange(*span)) < 0)
        return _lowest_lots(count, {"row": rows, "lot": np.random.default_rng(span[0]).random(len(rows))})

    def _choose(self, sizes: dict[str, int], *drawn: Saved) -> Arrays:
        old = np.random.default_rng(0).choice(self.matching.versions.old.rows, sizes["old"], replace=False)
        return {"old": np.sort(old), "new": np.sort(_lowest_lots(sizes["new"], _joined(*drawn))["row"])}

    def _read(self, side: str, some: slice, chosen: Saved) -> Arrays:
        versions, both = self.matching.versions, chosen.load()
        group, rows = getattr(versions, side).location, both[side][some]
        # A new row is denied as many neighbours as an old one is.
        like = rows if side == "old" else np.random.default_rng(some.start).choice(both["old"], len(rows))
        return {name: arrays.take(group / name, rows) for name in ("features", "group")} | {
            "row": rows,
            "is_new": np.full(len(rows), side == "new"),
            "label": versions.labels(side, rows),
            "fold": self._folds(like),
        }

    def _folds(self, rows: np.ndarray) -> np.ndarray:
        if self.fold:
            return arrays.take(self.fold, rows)
        return arrays.take(self.matching.versions.old.location / "group", rows) % FOLDS

    def _search(self, chunks: np.ndarray, sample: Saved) -> Arrays:
        old, asked = self.matching.versions.old, sample.load()
        rows = (chunks[:, None] * old.chunk_rows + np.arange(old.chunk_rows)).ravel()
        rows = rows[rows < old.rows]
        references = arrays.take(old.location / "features", rows)
        index = Index(references, fold=self._folds(rows), rows=rows, queries=len(asked["row"]))
        return index.search(asked["features"], NEIGHBORS, asked["fold"])._asdict()

    def _judge(self, place: Location, sample: Saved, *near: Saved) -> Arrays:
        rows, new = sample.load(), self.matching.versions.new
        is_new, places = rows["is_new"], self._places(rows["features"])
        nearest = reduce(merge, (Neighbors(**part.load()) for part in near))
        apart = drift.in_usual_distances(drift.apartness(nearest.distances[0]), is_new)
        one_of_each = np.unique(2 * rows["group"] + is_new, return_index=True)[1]
        found = drift.judge(*(values[one_of_each] for values in (apart, places, rows["label"], is_new)))
        order = drift.least_alike(apart, places, is_new, found)
        far = Unfamiliar(rows["row"][order], apart[order].round(4))
        id, label = (arrays.take(new.location / name, far.row) for name in ("id", "label"))
        write_columns(
            place / "unfamiliar.csv", {"id": id, "label": class_names(new)[label], "distance": far.distance}
        )
        return prefixed("drift/", found._asdict()) | prefixed("unfamiliar/", far._asdict())

    def _places(self, features: np.ndarray) -> np.ndarray:
        if self.model:
            return reducing(self.model, COORDINATES)(features)
        return features[:, views.spread(features.shape[1], PLAIN_FEATURES)]


def _joined(*parts: Saved) -> Arrays:
    loaded = [part.load() for part in parts]
    return {name: np.concatenate([part[name] for part in loaded]) for name in loaded[0]}


def _lowest_lots(count: int, drawn: Arrays) -> Arrays:
    order = np.argsort(drawn["lot"], kind="stable")[:count]
    return {name: values[order] for name, values in drawn.items()}
