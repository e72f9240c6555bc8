"""Copies of rows: within one data group, and between test rows and training rows."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dr_dask.core.audit import alignment, copies, repeats
from dr_dask.core.audit.copies import Copies, Sets
from dr_dask.core.audit.miniatures import SIDE, shrink
from dr_dask.core.duplicates import Duplicates
from dr_dask.core.neighbors.index import Neighbors
from dr_dask.core.space import Arrays
from dr_dask.findings import Twins
from dr_dask.sources import hashes
from dr_dask.stages.answers import Marking
from dr_dask.stages.checkpoints import Checkpoints, spans
from dr_dask.stages.context import Context
from dr_dask.stages.likeness.descriptions import (
    SIGNATURES,
    Described,
    Searchable,
    Shaped,
    describe,
    neighbors,
)
from dr_dask.stages.likeness.pairs import digest, for_pairs
from dr_dask.stages.rows.census import label_sizes
from dr_dask.stages.rows.identical import identical_rows, rows_with
from dr_dask.stages.rows.namesakes import namesakes
from dr_dask.stages.rows.passes import take
from dr_dask.stages.rows.sparse import sparse_column
from dr_dask.store import arrays
from dr_dask.store.receipts import Receipt, name_for, save_arrays
from dr_dask.store.schema import Dataset
from dr_dask.study import has_images

ROUND = 2**17
"""Rows whose neighbours the driver holds at once."""
KINDS = ("identical", "near-copy", "same group")
IDENTICAL, NEAR_COPY, SAME_GROUP = range(len(KINDS))


class Leaks(NamedTuple):
    """Test rows, rising, each with a copy or a row of its own group among the training rows."""

    row: np.ndarray
    twin: np.ndarray
    kind: np.ndarray
    """Index into KINDS."""
    doubt: str | None


def find_twins(ctx: Context, dataset: Dataset, rows: np.ndarray | None) -> Twins:
    """All identical rows, and the near-copies of `rows`."""
    identical = identical_rows(ctx, dataset)
    if rows is None or not has_images(dataset):
        return Twins(identical, Sets.none(), bool(identical.sets) and _is_chance(dataset, identical))
    rows = np.unique(identical.firsts_of(rows)) if identical.sets else rows
    found, sizes = _Finder(ctx, dataset, identical).find(rows), label_sizes(ctx, dataset)
    near = copies.sets(found, lambda some: sizes[take(ctx, dataset.location / "label", some)], len(rows))
    return Twins(identical, near)


def find_leaks(ctx: Context, training: Dataset, test: Dataset, rows: np.ndarray) -> Leaks:
    """Among these rows of `test`."""
    identical, own = identical_rows(ctx, training), _hashes(ctx, test, training.dtype, rows)
    twin = rows_with(ctx, training, own)
    is_identical = twin >= 0
    if is_identical.any() and _is_chance(training, identical, len(own), len(np.unique(own[twin < 0]))):
        is_identical[:] = False
    namesake, doubt = namesakes(ctx, training, test, rows)
    twin = np.where(is_identical, twin, namesake)
    kind = np.where(is_identical, np.int8(IDENTICAL), np.int8(SAME_GROUP))
    if has_images(training) and has_images(test):
        finder = _Finder(ctx, training, identical, test)
        found = finder.find(training.rows + rows[~is_identical])
        row, partner = copies.closest(found.pairs[:, None], found.mismatch)
        places = rows.searchsorted(row - training.rows)
        twin[places], kind[places] = partner, NEAR_COPY
    is_leaked = twin >= 0
    return Leaks(rows[is_leaked], twin[is_leaked], kind[is_leaked], doubt)


def _hashes(ctx: Context, test: Dataset, dtype: str, rows: np.ndarray) -> np.ndarray:
    """Of the test rows in the training rows' type, since equal numbers in two types have different bytes."""
    if test.dtype == dtype:
        return take(ctx, test.location / "row_hash", rows)
    tasks = Checkpoints(ctx, ctx.scratch("findings", name_for("hashes", test.key, dtype)))
    cut = spans(test.rows, 16 * test.chunk_rows)
    work = [tasks(f"hashes-{span[0]}", partial(_rehash, test, dtype, span)) for span in cut]
    wanted = np.split(rows, rows.searchsorted([start for start, _ in cut[1:]]))
    parts = zip(tasks.settle("hashes", work), cut, wanted, strict=True)
    return np.concatenate([part.load()["hash"][some - span[0]] for part, span, some in parts])


def _rehash(test: Dataset, dtype: str, span: tuple[int, int]) -> Arrays:
    found = []
    for _, rows in arrays.stream(test.location / "features", *span):
        with np.errstate(invalid="ignore", over="ignore"):
            cast = rows.astype(dtype)
        is_same = np.isclose(cast, rows, rtol=1e-6, atol=0).all(axis=1)
        found.append(np.where(is_same, hashes.of_rows(cast), hashes.of_rows(rows)))
    return {"hash": np.concatenate(found)}


def _is_chance(dataset: Dataset, identical: Duplicates, others: int = 0, new: int = 0) -> bool:
    """Of its rows and so many others, which have so many `new` hashes."""
    distinct = dataset.rows - len(identical.row) + identical.sets + new
    return dataset.recipe["kind"] == "table" and not repeats.are_copies(
        dataset.rows + others, distinct, dataset.sample(repeats.SAMPLE)
    )


class _Finder:
    """Near-copies among a data group's rows. The rows of `test` are numbered after them, and only ask."""

    def __init__(
        self, ctx: Context, dataset: Dataset, identical: Duplicates, test: Dataset | None = None
    ) -> None:
        self.ctx, self.dataset, self.identical, self.test = ctx, dataset, identical, test
        self.key = name_for(dataset.key, test and test.key)

    def find(self, rows: np.ndarray) -> Copies:
        kept = Checkpoints(self.ctx, self.ctx.kept("findings", name_for("copies", self.key, digest(rows))))
        stored, rounds = kept.names(), []
        for start, stop in spans(len(rows), ROUND) or [(0, 0)]:
            rounds.append(kept.receipt(str(start)))
            if str(start) not in stored:
                save_arrays(
                    rounds[-1].location, **copies.find(rows[start:stop], self._search, self._judge)._asdict()
                )
        pairs, mismatch = (np.concatenate([one.load(n)[""] for one in rounds]) for n in ("pairs", "mismatch"))
        return Copies(pairs, mismatch, np.concatenate([_lookalikes(one, pairs) for one in rounds]))

    @cached_property
    def _references(self) -> Searchable:
        """Repeats would fill the neighbours, so they are put in the queries' fold."""
        place, is_repeat = self.ctx.scratch("findings", name_for("copies", self.key)), None
        if self.identical.sets:
            rows = np.sort(self.identical.row[self.identical.row != self.identical.first])
            is_repeat = sparse_column(
                place / "repeats.npz", self.dataset.rows, rows, np.ones(len(rows), "i1")
            )
        points = describe(self.ctx, SIGNATURES, self.dataset, self.dataset)
        return Searchable(self.dataset, is_repeat, points=points)

    @cached_property
    def _queries(self) -> Described:
        return (
            describe(self.ctx, SIGNATURES, self.test, self.dataset) if self.test else self._references.points
        )

    def _search(self, rows: np.ndarray, k: int) -> Neighbors:
        place = self.ctx.scratch("findings", name_for("copies", self.key, digest(rows), k))
        own, fold = rows - self.dataset.rows if self.test else rows, np.ones(len(rows), np.int8)
        answers = neighbors(
            self.ctx, place, self._references, self._queries, own, fold, k, Marking(self.dataset)
        )
        distance, found = (answers.read(name, 0, len(rows), (slice(None),)) for name in ("distance", "row"))
        return Neighbors(np.square(distance), found)

    def _judge(self, pairs: np.ndarray, crowding: np.ndarray) -> np.ndarray:
        work = partial(_mismatch, self.dataset, self.test)
        return for_pairs(self.ctx, "align", self.key, work, 2 * SIDE**2, pairs, crowding)


def _lookalikes(saved: Receipt, pairs: np.ndarray) -> np.ndarray:
    """Only those of rows that have a copy matter, and most rows have none."""
    found = saved.load("lookalikes")[""]
    return found[np.isin(found[:, 0], pairs)]


def _mismatch(dataset: Dataset, test: Dataset | None, pairs: np.ndarray, crowding: np.ndarray) -> np.ndarray:
    rows, places = np.unique(pairs, return_inverse=True)
    small = Shaped.pictures(dataset).take(rows[rows < dataset.rows], shrink)
    if test:
        small = np.concatenate(
            [small, Shaped.pictures(test).take(rows[rows >= dataset.rows] - dataset.rows, shrink)]
        )
    return alignment.mismatch(small, places.reshape(pairs.shape), crowding)
