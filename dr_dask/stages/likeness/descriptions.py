"""A few numbers for every stored row, and the exact search among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from dr_dask.array.tile import Points
from dr_dask.core.audit import looks, miniatures, signatures, sketches
from dr_dask.core.reducers import UNREDUCED
from dr_dask.core.space import Arrays, Saved, Space
from dr_dask.planning import tiling
from dr_dask.stages.answers import Answers, Marking
from dr_dask.stages.checkpoints import Checkpoints, Step, names_in, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.folded import Folded
from dr_dask.stages.rows.passes import for_each
from dr_dask.stages.search import Search, run_searches
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, name_for, save_arrays
from dr_dask.store.schema import Dataset

SAMPLE_VALUES, FEWEST_SAMPLED = 2**22, 20
BLOCK_ROWS, BLOCK_VALUES = 2**14, 2**27
QUERY_BLOCK = 2**16
MOST_STEPS = 2**13


@dataclass(frozen=True)
class Shaped:
    """An array of a data group, whose rows are read in this shape."""

    array: Location
    shape: tuple[int, ...]

    @classmethod
    def pictures(cls, dataset: Dataset) -> "Shaped":
        """The features where they are pixels, and otherwise the thumbnails."""
        if shape := dataset.recipe["image_shape"]:
            return cls(dataset.location / "features", tuple(shape))
        return cls(
            dataset.location / "thumbnail", arrays.open_array(dataset.location / "thumbnail").shape[1:]
        )

    def take(self, rows: np.ndarray, then: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """At least one row, in the order given. Each chunk's share goes through `then` as it is read."""
        array, order = arrays.open_array(self.array), np.argsort(rows, kind="stable")
        step = array.chunks[0]
        made = [
            then(arrays.read_chunk(array, int(some[0]) // step)[some % step].reshape(-1, *self.shape))
            for some in np.split(rows[order], np.flatnonzero(np.diff(rows[order] // step)) + 1)
        ]
        return np.concatenate(made)[np.argsort(order)]


class Descriptor(NamedTuple):
    name: str
    width: int
    fit: Callable[[np.ndarray], tuple[np.ndarray, ...]]
    describe: Callable[..., np.ndarray]
    """(rows, *what was fitted) -> (rows, width) float32."""
    of_pictures: bool = True
    prepare: Callable[[np.ndarray], np.ndarray] = np.asarray
    """What the rows go through before either."""

    def rows_of(self, dataset: Dataset) -> Shaped:
        return (
            Shaped.pictures(dataset)
            if self.of_pictures
            else Shaped(dataset.location / "features", (dataset.features,))
        )


def _basis(sample: np.ndarray) -> tuple[np.ndarray]:
    return (signatures.fit(sample),)


def _looks(pictures: np.ndarray, *fitted: np.ndarray) -> np.ndarray:
    return looks.describe(pictures, looks.Looks(*fitted))


def _sketch(rows: np.ndarray, *fitted: np.ndarray) -> np.ndarray:
    return sketches.describe(rows, sketches.Sketch(*fitted))


SIGNATURES = Descriptor("signatures", signatures.DIMS, _basis, signatures.sign, prepare=miniatures.shrink)


def for_audit(dataset: Dataset) -> Descriptor:
    if dataset.recipe["image_shape"]:
        return Descriptor("looks", looks.DIMS, looks.fit, _looks, prepare=looks.thinned)
    fit = partial(sketches.fit, by_column=dataset.recipe["kind"] == "table")
    return Descriptor("sketches", sketches.width(dataset.features), fit, _sketch, of_pictures=False)


@dataclass(frozen=True)
class Described:
    """One array that is saved in blocks of `step` rows. The engine slices it as it does a stored one."""

    folder: Location
    name: str
    shape: tuple[int, ...]
    step: int
    dtype: str = "float32"

    def file(self, block: int) -> Location:
        return self.folder / f"block-{block}.npz"

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.take(np.arange(rows.start, rows.stop))

    def take(self, rows: np.ndarray) -> np.ndarray:
        taken, block = np.empty((len(rows), *self.shape[1:]), self.dtype), rows // self.step
        for number in np.flatnonzero(np.bincount(block)).tolist():
            values = load_arrays(self.file(number), self.name)[""]
            taken[block == number] = values[rows[block == number] - number * self.step]
        return taken


def describe(ctx: Context, descriptor: Descriptor, dataset: Dataset, fitted_on: Dataset) -> Described:
    fitting = Checkpoints(ctx, ctx.scratch("findings", name_for(descriptor.name, fitted_on.key)))
    [fitted] = fitting.settle("basis", [fitting("sample", partial(_fit, descriptor, fitted_on))])
    tasks = Checkpoints(ctx, ctx.scratch("findings", name_for(descriptor.name, fitted_on.key, dataset.key)))
    rows = descriptor.rows_of(dataset)
    step = min(BLOCK_ROWS, 1 << max(1, BLOCK_VALUES // math.prod(rows.shape)).bit_length() - 1)
    made = Described(tasks.folder, "points", (dataset.rows, descriptor.width), step)
    work, blocks = partial(_describe, descriptor, rows, fitted, made), 1 + (dataset.rows - 1) // step
    runs = starmap(range, spans(blocks, 1 + blocks // MOST_STEPS))
    run_steps(ctx, descriptor.name, [Step(made.file(run[-1]), partial(work, run)) for run in runs])
    return made


def _fit(descriptor: Descriptor, dataset: Dataset) -> Arrays:
    """The sample follows from the ids, so that the order of the rows changes nothing."""
    rows = descriptor.rows_of(dataset)
    values = descriptor.prepare(rows.take(np.zeros(1, int))).size
    count = min(signatures.SAMPLE, max(FEWEST_SAMPLED, SAMPLE_VALUES // values))
    sample = rows.take(arrays.smallest(dataset.location / "id_hash", count), descriptor.prepare)
    return {str(place): part for place, part in enumerate(descriptor.fit(sample))}


def _describe(descriptor: Descriptor, rows: Shaped, saved: Saved, to: Described, blocks: range) -> None:
    fitted = saved.load().values()
    for number in blocks:
        own = np.arange(number * to.step, min((number + 1) * to.step, to.shape[0]))
        points = rows.take(own, lambda some: descriptor.describe(descriptor.prepare(some), *fitted))
        save_arrays(to.file(number), points=points)


@dataclass(frozen=True, eq=False)
class Searchable(Folded):
    """A data group's descriptions, in the place of its features."""

    points: Any = None

    def features(self, held_out: int | None, stored: Any = None) -> Any:
        return stored or self.points


def neighbors(
    ctx: Context,
    place: Location,
    references: Searchable,
    points: Described,
    rows: np.ndarray,
    fold: np.ndarray,
    k: int,
    marking: Marking,
) -> Answers:
    """The k nearest references of these rows of `points`, outside each one's `fold`."""
    width = points.shape[1]
    problem = tiling.Problem(UNREDUCED, references.dataset.rows, width, points.dtype, [len(rows)], k)
    answers = Answers(place.parent / name_for(place.name, "answers"), 1, 1, len(rows), k, k)
    search = Search(problem, [[Space(((0, width),))]], answers, marking)
    if search.is_stored(ctx):
        return answers
    orders, done = [], names_in(place)
    for number, span in enumerate(spans(len(rows), QUERY_BLOCK)):
        if f"block-{number}.npz" not in done:
            save_arrays(place / f"order-{number}.npz", rows=rows[slice(*span)], fold=fold[slice(*span)])
            orders.append(number)
    for_each(ctx, "queries", points.shape[0], partial(_gather, points, place), orders)
    asked = Described(place, "points", (len(rows), width), QUERY_BLOCK)
    folds = Described(place, "fold", (len(rows),), QUERY_BLOCK, "int64")
    run_searches(ctx, [search], Points(asked, folds), references, stage="likeness")
    return answers


def _gather(points: Described, place: Location, number: int) -> None:
    asked = load_arrays(place / f"order-{number}.npz")
    save_arrays(place / f"block-{number}.npz", points=points.take(asked["rows"]), fold=asked["fold"])
