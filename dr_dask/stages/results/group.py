"""The results group. The driver writes metadata and models; tasks write whatever grows with the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dr_dask.progress import log
from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.coordinates import reducing, scale_of, scaled
from dr_dask.stages.results.models import Delivery
from dr_dask.stages.search import Answers
from dr_dask.stages.split import Split
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import METHOD_ARRAYS, RESULT_ARRAYS, Dataset

TASK_VALUES = 2**24
MOST_TASKS = 1024


class Group:
    """A results group in the making, named for what goes into it."""

    def __init__(self, ctx: Context, dataset: Dataset, delivery: Delivery, *inputs: Any) -> None:
        self.ctx, self.dataset, self.delivery = ctx, dataset, delivery
        self.entry = ctx.kept("results", name_for(dataset.key, delivery.key, *inputs))
        self.location = self.entry / "results.zarr"
        self.is_stored = (self.location / "zarr.json").exists()
        self._steps: list[Step] = []
        log.info("results: %s", "reused" if self.is_stored else "none are stored for these rows and models")

    def add_folds(self, split: Split) -> None:
        arrays.write_array(self.location / "fold", split.fold, RESULT_ARRAYS["fold"])

    def add_neighbors(self, answers: Answers, split: Split) -> None:
        to, rows = self.location / answers.method / "neighbor", self.dataset.rows
        shape, chunks = (answers.repeats, answers.dims, rows), (1, answers.dims, answers.block)
        arrays.create_array(to, shape, chunks, np.int64, METHOD_ARRAYS["neighbor"])
        for repeat in range(answers.repeats):
            for span in spans(rows, _task_rows(rows, answers.block, MOST_TASKS // 8)):
                queries = slice(*split.queried.searchsorted(span).tolist())
                work = partial(_spread, answers, repeat, split.sample, queries, span, to)
                self._add(f"{answers.method}-{repeat}-{span[0]}", work)

    def add_ranks(self, answers: Answers) -> None:
        """A prediction's neighbours and distances."""
        for name, dtype in (("neighbor", np.int64), ("distance", np.float64)):
            shape, chunks = (answers.queries, answers.neighbors), (answers.block, answers.neighbors)
            arrays.create_array(self.location / name, shape, chunks, dtype, RESULT_ARRAYS[name])
        for span in answers.spans:
            self._add(f"ranks-{span[0]}", partial(_ranks, answers, span, self.location))

    def finish(self, besides: list[Step]) -> None:
        """Add the embedding, and run these steps together with the group's own."""
        if not self.is_stored:
            self._add_embedding()
        run_steps(self.ctx, "results", besides + self._steps)
        if not self.is_stored:
            arrays.create_group(self.location, {"method": self.delivery.method, "dims": self.delivery.dims})

    def _add_embedding(self) -> None:
        dataset, dims, to = self.dataset, self.delivery.dims, self.location / "embedding"
        chunk = min(arrays.chunk_rows(dims, np.float32), 4 * dataset.chunk_rows)
        names = RESULT_ARRAYS["embedding"]
        arrays.create_array(to, (dataset.rows, dims), (chunk, dims), np.float32, names, compress=False)
        least = chunk * -(-TASK_VALUES // (chunk * dataset.features))
        for span in spans(dataset.rows, _task_rows(dataset.rows, least, MOST_TASKS)):
            self._add(
                f"embedding-{span[0]}",
                partial(_embed, dataset.location / "features", self.delivery, span, to),
            )

    def _add(self, name: str, work: Callable[[], None]) -> None:
        self._steps.append(Step(self.entry / f"done/{name}", work))


def _task_rows(rows: int, chunk: int, most_tasks: int) -> int:
    return chunk * -(-rows // (chunk * most_tasks))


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
    for start in range(*span, answers.block):
        stop = min(start + answers.block, span[1])
        block, (first, last) = np.full((answers.dims, stop - start), -1), queried.searchsorted([start, stop])
        if first < last:
            found = answers.read("row", queries.start + first, queries.start + last, repeat)
            block[:, queried[first:last] - start] = found[..., 0]
        array[repeat, :, start:stop] = block


def _ranks(answers: Answers, span: tuple[int, int], group: Location) -> None:
    for name, stored in (("neighbor", "row"), ("distance", "distance")):
        arrays.open_array(group / name, write=True)[slice(*span)] = answers.read(stored, *span, position=0)


def _embed(features: Location, delivery: Delivery, span: tuple[int, int], to: Location) -> None:
    array, source = arrays.open_array(to, write=True), arrays.open_array(features)
    reduce, scale = reducing(delivery.model, delivery.dims), scale_of(delivery.ranges, None, delivery.dims)
    for start in range(*span, array.chunks[0]):
        stop = min(start + array.chunks[0], span[1])
        reduced = scaled(reduce(arrays.read_rows(source, start, stop), None), scale)
        array[start:stop] = (reduced / delivery.unit).astype(np.float32)
