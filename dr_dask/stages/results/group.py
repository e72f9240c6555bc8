"""The results group. The driver creates the arrays that grow with the rows, and tasks fill them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dr_dask.array.blocks import Window
from dr_dask.array.project import projector
from dr_dask.errors import InputError
from dr_dask.planning.costs import MOST_RESULT_TASKS, RESULT_TASK_VALUES
from dr_dask.planning.tiling import block_rows
from dr_dask.progress import log
from dr_dask.stages.answers import Answers
from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.fit import Models
from dr_dask.stages.results.models import Delivered, write_method, write_quantizer
from dr_dask.stages.split import Split
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import METHOD_ARRAYS, RESULT_ARRAYS, Dataset

if TYPE_CHECKING:
    from dr_dask.stages.changes.reuse import Earlier


class ResultsGroup:
    """A results group in the making, named for what goes into it."""

    def __init__(self, ctx: Context, dataset: Dataset, delivered: Delivered, *inputs: Any) -> None:
        self.ctx, self.dataset, self.delivered = ctx, dataset, delivered
        self.entry = ctx.kept("results", name_for(dataset.key, delivered.key, delivered.describe(), *inputs))
        self.location = self.entry / "results.zarr"
        self.is_stored = (self.location / "zarr.json").exists()
        self._steps: list[Step] = []
        log.info("results: %s", "reused" if self.is_stored else "none are stored for these rows and models")

    def add_folds(self, fold: arrays.StoredArray) -> None:
        to, rows = self.location / "fold", self.dataset.rows
        arrays.create_array(to, fold.shape, (arrays.COLUMN_CHUNK,), fold.dtype, RESULT_ARRAYS["fold"])
        for span in spans(rows, _task_rows(rows, 64 * arrays.COLUMN_CHUNK, MOST_RESULT_TASKS)):
            self._add(f"fold-{span[0]}", partial(_copy, fold, slice(*span), to))

    def add_models(self, models: Models) -> None:
        to = self.location / models.method
        self._add(
            f"{models.method}-models",
            partial(write_method, to, models, self.delivered, self.dataset.features),
        )

    def add_neighbors(self, method: str, answers: Answers, split: Split) -> None:
        to, rows = self.location / method / "neighbor", split.queries.rows
        shape = answers.repeats, answers.dims, rows
        chunks = 1, answers.dims, block_rows(answers.dims, answers.k)
        names = METHOD_ARRAYS["neighbor"] if split.fold is not None else ("repeat", "dims", "test_row")
        arrays.create_array(to, shape, chunks, np.int64, names)
        for repeat in range(answers.repeats):
            for span in spans(rows, _task_rows(rows, 2**16, MOST_RESULT_TASKS // 8)):
                queries = slice(*split.queried.searchsorted(span).tolist())
                self._add(
                    f"{method}-{repeat}-{span[0]}",
                    partial(_spread, answers, repeat, split.sample, queries, span, to),
                )

    def add_ranks(self, answers: Answers) -> None:
        """A prediction's neighbours and distances."""
        for name, dtype in (("neighbor", np.int64), ("distance", np.float64)):
            shape, chunks = (answers.queries, answers.ranks), (answers.block, answers.ranks)
            arrays.create_array(self.location / name, shape, chunks, dtype, RESULT_ARRAYS[name])
        for span in answers.spans:
            self._add(f"ranks-{span[0]}", partial(_ranks, answers, span, self.location))

    def finish(self, besides: list[Step], earlier: "Earlier | None" = None) -> None:
        """Add the embedding, and run these steps together with the group's own."""
        if not self.is_stored:
            write_quantizer(self.location, self.delivered)
            self._add_embedding(earlier)
        run_steps(self.ctx, "results", besides + self._steps)
        if not self.is_stored:
            arrays.create_group(self.location, self.delivered.describe())

    def _add_embedding(self, earlier: "Earlier | None") -> None:
        dataset, delivered, to = self.dataset, self.delivered, self.location / "embedding"
        none = delivered.space.coding.stored(np.zeros((0, delivered.dims)), delivered.wide)
        chunk = min(arrays.chunk_rows(delivered.dims, np.float32), 4 * dataset.chunk_rows)
        names = ("row", "byte") if none.dtype == np.uint8 else RESULT_ARRAYS["embedding"]
        width = none.shape[1]
        arrays.create_array(to, (dataset.rows, width), (chunk, width), none.dtype, names, compress=False)
        least = chunk * (1 + (RESULT_TASK_VALUES - 1) // (chunk * dataset.features))
        for span in spans(dataset.rows, _task_rows(dataset.rows, least, MOST_RESULT_TASKS)):
            self._add(f"embedding-{span[0]}", partial(_embed, dataset, delivered, earlier, span, to))

    def _add(self, name: str, work: Callable[[], None]) -> None:
        self._steps.append(Step(self.entry / f"done/{name}", work))


def _task_rows(rows: int, chunk: int, most_tasks: int) -> int:
    return chunk * (1 + (rows - 1) // (chunk * most_tasks))


def _copy(column: arrays.StoredArray, rows: slice, to: Location) -> None:
    arrays.open_array(to, write=True)[rows] = column[rows]


def _spread(
    answers: Answers,
    repeat: int,
    sample: Location | None,
    queries: slice,
    span: tuple[int, int],
    to: Location,
) -> None:
    """Put the answers to these queries at their rows, and -1 at the rows between."""
    array = arrays.open_array(to, write=True)
    queried = arrays.read(sample, queries) if sample else np.arange(*span)
    for start in range(*span, array.chunks[-1]):
        stop = min(start + array.chunks[-1], span[1])
        block, (first, last) = np.full((answers.dims, stop - start), -1), queried.searchsorted([start, stop])
        if first < last:
            found = answers.read("row", queries.start + first, queries.start + last, (slice(None),), repeat)
            block[:, queried[first:last] - start] = found[..., 0]
        array[repeat, :, start:stop] = block


def _ranks(answers: Answers, span: tuple[int, int], group: Location) -> None:
    for name, stored in (("neighbor", "row"), ("distance", "distance")):
        arrays.open_array(group / name, write=True)[slice(*span)] = answers.read(stored, *span, (0,))


def _embed(
    dataset: Dataset, delivered: Delivered, earlier: "Earlier | None", span: tuple[int, int], to: Location
) -> None:
    array, project = arrays.open_array(to, write=True), projector(delivered.space, delivered.wide)
    features = dataset.array("features")
    for start in range(*span, array.chunks[0]):
        rows = range(start, min(start + array.chunks[0], span[1]))
        reduced = earlier.reduced(rows, project) if earlier else project(Window(features, rows))
        if len(beyond := np.flatnonzero(~np.isfinite(reduced).all(axis=1))):
            [name] = dataset.column("id", slice(start + beyond[0], start + beyond[0] + 1))
            raise InputError(
                f"Row {name!r} is too large for {reduced.dtype} once it is reduced. Mend or remove it."
            )
        array[rows.start : rows.stop] = reduced
