"""One split's rows, and the labels and groups that they have as a data group of their own."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from dr_dask.core.space import Arrays, Saved
from dr_dask.stages.context import Context
from dr_dask.stages.rows.passes import Block, Pass, Passes, deal, remembered, write_column
from dr_dask.store import arrays
from dr_dask.store.arrays import StoredArray
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

_MEMBER = np.dtype([("at", "u4"), ("row", "i8")])


@dataclass(frozen=True)
class Part:
    dataset: Dataset
    split: int

    def counted(self, ctx: Context) -> Arrays:
        """Its `classes`, rising, and how many of its rows lie `before` each block and before the end."""

        def count(passes: Passes) -> Arrays:
            found = passes("count", self._count)
            classes = reduce(np.union1d, (part["classes"] for part in found.each()))
            return {"classes": classes[classes >= 0], "before": np.cumsum([0, *found.joined("rows")])}

        return remembered(ctx, "census", name_for(self.dataset.key, self.split), self.dataset.rows, count)

    def write(self, ctx: Context, scratch: Location, to: Location) -> Location:
        """Writes `label` and `group`. Returns a column of its rows' numbers among all the rows."""
        passes, counted = Passes(ctx, scratch, self.dataset.rows), self.counted(ctx)
        shared, shape = passes.shared("counted", **counted), (int(counted["before"][-1]),)
        chosen = StoredArray(scratch / "rows", shape, "int64")
        write_column(ctx, "rows", chosen, partial(self._rows, shared))
        lowest = passes("lowest", _lowest, passes("members", self._members, shared))
        write_column(
            ctx, "label", StoredArray(to / "label", shape, "int32"), partial(self._label, chosen, shared)
        )
        write_column(
            ctx, "group", StoredArray(to / "group", shape, "int64"), partial(self._group, chosen, lowest)
        )
        return chosen.location

    def write_names(self, ctx: Context, names: Location | None, to: Location) -> None:
        """Its rows' values of that column, or else a number above 0 for each of the source's groups."""
        passes, counted = (
            Passes(ctx, ctx.scratch("subset", to.parent.name), self.dataset.rows),
            self.counted(ctx),
        )
        column = StoredArray(to, (int(counted["before"][-1]),), "uint64")
        write_column(ctx, "names", column, partial(self._names, names, passes.shared("counted", **counted)))

    def _names(self, names: Location | None, counted: Saved, block: Block) -> np.ndarray:
        rows = self._rows(counted, block)
        return arrays.take(names, rows) if names else arrays.take(self.dataset.location / "group", rows) + 1

    def _mask(self, rows: slice) -> np.ndarray:
        return self.dataset.column("split", rows) == self.split

    def _count(self, block: Block) -> Arrays:
        label = self.dataset.column("label", block.rows)[self._mask(block.rows)]
        return {"rows": np.array([len(label)]), "classes": np.unique(label)}

    def _rows(self, counted: Saved, block: Block) -> np.ndarray:
        before, step = counted.load()["before"], block.step
        first, end = before.searchsorted(block.rows.start, "right") - 1, before.searchsorted(block.rows.stop)
        found = [
            n * step + np.flatnonzero(self._mask(slice(n * step, (n + 1) * step))) for n in range(first, end)
        ]
        return np.concatenate(found)[block.numbers - before[first]]

    def _members(self, counted: Saved, block: Block) -> Arrays:
        to, at = np.divmod(self.dataset.column("group", block.rows)[self._mask(block.rows)], block.step)
        return deal(to, _MEMBER, at, counted.load()["before"][block.number] + np.arange(len(at)))

    def _label(self, chosen: StoredArray, counted: Saved, block: Block) -> np.ndarray:
        label = arrays.take(self.dataset.location / "label", chosen[block.rows])
        return np.where(label < 0, -1, counted.load()["classes"].searchsorted(label))

    def _group(self, chosen: StoredArray, lowest: Pass, block: Block) -> np.ndarray:
        return lowest.at(arrays.take(self.dataset.location / "group", chosen[block.rows]), block.step)


def _lowest(members: Pass, block: Block) -> Arrays:
    """At each group's lowest row of all, the lowest that it has in the split."""
    lowest = np.full(block.rows.stop - block.rows.start, np.iinfo(np.int64).max)
    for part in members.parts_for(block):
        np.minimum.at(lowest, part["at"], part["row"])
    return {"values": lowest}
