"""The first rows of a table, from which its layout is decided."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.tables.numbers import NumberReader, is_word
from dr_dask.sources.tables.suspects import Labels
from dr_dask.sources.tables.table import Batch, Table

HEAD_CELLS = 400_000


class Head:
    def __init__(self, table: Table, na_values: Sequence[str]) -> None:
        self.table = table
        self.names = [column.name for column in table.columns]
        self.na_values = na_values
        self.batches: list[Batch] = []
        self.rows = 0
        self.complete = False
        width = max(10, sum(column.length or 1 for column in table.columns))
        for batch in table.batches:
            self.batches.append(batch)
            self.rows += len(batch)
            if self.rows * width >= HEAD_CELLS:
                break
        else:
            self.complete = True
        if not self.rows:
            raise InputError("there is no row of data.")
        self.estimated_rows = self.rows if self.complete else max(self.rows, table.estimate(self.rows))

    def text(self, position: int) -> list[str]:
        return [cell for batch in self.batches for cell in batch.text(position)]

    def labels(self, position: int) -> Labels:
        return Labels().see(self.text(position))

    def is_text(self, position: int) -> bool:
        cells = [cell for cell in self.text(position)[:500] if cell and cell not in self.na_values]
        return self.table.columns[position].length is None and 2 * sum(map(is_word, cells)) > len(cells)

    def is_distinct(self, position: int) -> bool:
        return len(set(self.text(position))) == self.rows

    def are_alike(self, one: int, other: int | None) -> bool:
        """Whether two columns sort the rows into the same classes, as a class's number and its name do."""
        if other is None or one == other or self.table.columns[one].length is not None:
            return False
        pairs = set(zip(self.text(one), self.text(other), strict=True))
        return all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True))

    def numbers(self, positions: Sequence[int]) -> np.ndarray:
        """(rows, positions), for plain columns."""
        reader = NumberReader(self.table.separator)
        return np.vstack([batch.numbers(positions, reader) for batch in self.batches])

    def is_whole(self, position: int) -> bool:
        values = self.numbers([position])
        return bool((values == np.floor(values))[np.isfinite(values)].all())

    @cached_property
    def likely_labels(self) -> list[str]:
        """Names of the columns at either edge that hold a few classes, the fewest first."""
        count = len(self.names)
        edges = {*range(min(count, 30)), *range(max(0, count - 30), count)}
        found = [(i, self.labels(i)) for i in sorted(edges) if self.table.columns[i].length is None]
        fit = [(len(seen.counts), i) for i, seen in found if len(seen.counts) > 1 and seen.are_classes()]
        return [self.names[position] for _, position in sorted(fit)]
