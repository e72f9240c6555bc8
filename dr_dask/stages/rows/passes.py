"""Passes over blocks of a data group's rows, and the records that one pass deals to the next."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from dr_dask.core.space import Arrays
from dr_dask.planning import costs
from dr_dask.stages.checkpoints import names_in, spans
from dr_dask.stages.context import Context
from dr_dask.store import arrays
from dr_dask.store.arrays import StoredArray
from dr_dask.store.location import Location
from dr_dask.store.receipts import Receipt, save_arrays

FEW_ROWS = 2**17
"""Up to so many, a pass takes less time than handing it to a worker would."""
DENSE = 64
"""Where one row in so many is wanted, reading all of them costs no more than is spent on those anyway."""


class Block(NamedTuple):
    number: int
    rows: slice
    step: int
    """The rows of every block but the last."""
    blocks: int

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.rows.start, self.rows.stop)


def deal(to: np.ndarray, dtype: np.dtype, *columns: np.ndarray) -> Arrays:
    """Records for a pass to return, each for the block of that number."""
    order = np.argsort(to.astype(np.min_scalar_type(to.max(initial=0))), kind="stable")
    records = np.empty(len(order), dtype)
    for name, column in zip(dtype.names or (), columns, strict=True):
        records[name] = column[order]
    parts = np.split(records, np.cumsum(np.bincount(to)))
    return {f"{number}/": part for number, part in enumerate(parts) if len(part)}


@dataclass(frozen=True)
class Pass:
    """What each block returned. It is small enough for any task."""

    folder: Location
    name: str
    blocks: int

    def of(self, number: int) -> Receipt:
        return Receipt(self.folder / f"{self.name}-{number}.npz")

    def each(self, prefix: str = "") -> Iterator[Arrays]:
        return (self.of(number).load(prefix) for number in range(self.blocks))

    def joined(self, name: str) -> np.ndarray:
        return np.concatenate([part[""] for part in self.each(name)])

    def total(self, name: str) -> np.ndarray:
        return reduce(np.add, (part[""] for part in self.each(name)))

    def at(self, rows: np.ndarray, step: int) -> np.ndarray:
        """Where each block of `step` rows returned `values` for its own, those of these rows."""
        owner, place = np.divmod(rows, step)
        order = np.argsort(owner, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(owner[order])) + 1)
        ordered = np.concatenate([self.of(owner[some[0]]).load()["values"][place[some]] for some in parts])
        values = np.empty_like(ordered)
        values[order] = ordered
        return values

    def parts_for(self, block: Block) -> Iterator[np.ndarray]:
        """The records that were dealt to it, in the order of the rows that they came from."""
        return (part[""] for part in self.each(f"{block.number}/") if part)

    def records_for(self, block: Block, dtype: np.dtype) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *self.parts_for(block)])


@dataclass(frozen=True)
class Passes:
    """Over so many rows. Blocks that an earlier attempt finished in `folder` are not done again."""

    ctx: Context
    folder: Location
    rows: int

    def __call__(self, name: str, work: Callable[..., Arrays], *arguments: Any) -> Pass:
        """`work(*arguments, block)` for each block."""
        return self.apart(name, [partial(work, *arguments)] * len(blocks_of(self.rows)))

    def apart(self, name: str, works: list[Callable[[Block], Arrays]]) -> Pass:
        """The same where each block has work of its own."""
        done, made = names_in(self.folder), Pass(self.folder, name, len(works))
        missing = [
            (works[block.number], block)
            for block in blocks_of(self.rows)
            if made.of(block.number).location.name not in done
        ]
        for_each(self.ctx, name, self.rows, partial(_save, made), missing)
        return made

    def shared(self, name: str, **values: np.ndarray) -> Receipt:
        """Arrays that every task needs, which would else travel with each."""
        save_arrays(file := self.folder / f"{name}.npz", **values)
        return Receipt(file)


def blocks_of(rows: int) -> list[Block]:
    cut = spans(rows, costs.PASS_ROWS)
    return [Block(number, slice(*span), costs.PASS_ROWS, len(cut)) for number, span in enumerate(cut)]


def for_each(ctx: Context, stage: str, rows: int, work: Callable[[Any], Any], items: Iterable[Any]) -> list:
    """`ctx.map`, for work on the columns of so many rows."""
    return ctx.map(stage, work, items) if rows > FEW_ROWS else list(map(work, items))


def remembered(ctx: Context, kind: str, key: str, rows: int, make: Callable[[Passes], Arrays]) -> Arrays:
    """What `make` finds, which later runs reuse. It may write a column beside that: see `write_column`."""
    if (file := ctx.kept(kind, key) / "found.npz").exists():
        return Receipt(file).load()
    found = make(passes := Passes(ctx, ctx.scratch(kind, key), rows))
    save_arrays(file, **found)
    passes.folder.remove()
    return found


def write_column(ctx: Context, name: str, to: StoredArray, values: Callable[[Block], np.ndarray]) -> None:
    """The blocks' receipts lie beside the column, so that they go when it does."""
    arrays.create_array(
        to.location, to.shape, (min(arrays.COLUMN_CHUNK, costs.PASS_ROWS),), to.dtype, ("row",)
    )
    Passes(ctx, to.location.parent / "done", to.shape[0])(name, _write, to.location, values)


def take(ctx: Context, column: Location, rows: np.ndarray) -> np.ndarray:
    """These rows' values, in the order given. A few rows lie in every chunk, so workers read those."""
    count = arrays.open_array(column).shape[0]
    if not len(rows) or count <= max(FEW_ROWS, DENSE * len(rows)):
        return arrays.take(column, rows)
    wanted, places = np.unique(rows, return_inverse=True)
    parts = np.split(wanted, np.flatnonzero(np.diff(wanted // costs.PASS_ROWS)) + 1)
    return np.concatenate(ctx.map("look-up", partial(arrays.take, column), parts))[places]


def _save(made: Pass, item: tuple[Callable[[Block], Arrays], Block]) -> None:
    work, block = item
    save_arrays(made.of(block.number).location, **work(block))


def _write(column: Location, values: Callable[[Block], np.ndarray], block: Block) -> Arrays:
    arrays.open_array(column, write=True)[block.rows] = values(block)
    return {}
