"""The first rows of a table, from which its columns' roles are decided."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.tables import headings
from dr_dask.sources.tables.cells import is_image_name
from dr_dask.sources.tables.classes import FLAGS
from dr_dask.sources.tables.numbers import NumberReader, is_number, is_word
from dr_dask.sources.tables.table import Batch, Table, width_of

HEAD_CELLS = 400_000
HEAD_ROWS = 20
"""The fewest that can show a column to number the rows."""


class Head:
    def __init__(self, table: Table, na_values: Sequence[str] = (), cells: int = HEAD_CELLS) -> None:
        self.table, self.columns, self.na_values = table, table.columns, na_values
        self.names = [column.name for column in table.columns]
        self.meanings = headings.meanings(self.names)
        self.batches: list[Batch] = []
        self.rows, self.complete = 0, False
        enough = max(HEAD_ROWS, cells // max(10, width_of(table.columns)))
        for batch in table.batches:
            self.batches.append(batch)
            self.rows += len(batch)
            if self.rows >= enough:
                break
        else:
            self.complete = True
        if not self.rows:
            raise InputError("there is no row of data.")
        self.estimated_rows = self.rows if self.complete else max(self.rows, table.estimate(self.rows))

    def scalars(self, positions: Iterable[int]) -> list[int]:
        """Those of these columns that have one value to a cell."""
        return [i for i in positions if self.columns[i].length is None and i not in self.table.nested]

    def text(self, position: int) -> list[str]:
        return [cell for batch in self.batches for cell in batch.text(position)]

    def counts(self, position: int) -> Counter[str]:
        return Counter(cell for cell in self.text(position) if cell not in ("", "?"))

    def numbers(self, positions: Sequence[int]) -> np.ndarray:
        reader = NumberReader(separator=self.table.separator)
        return np.vstack([batch.numbers(positions, reader) for batch in self.batches])

    def _first(self, position: int, count: int) -> list[str]:
        cells = (cell for batch in self.batches for cell in batch.text(position))
        return list(islice((cell for cell in cells if cell and cell not in self.na_values), count))

    def is_text(self, position: int) -> bool:
        return position in self._texts

    @cached_property
    def _texts(self) -> set[int]:
        """Most columns show by their first cells that they hold numbers, and a table may have very many."""
        tops = {i: self.batches[0].columns[i][:2] for i in self.scalars(range(len(self.names)))}
        cells = {i: self._first(i, 500) for i, top in tops.items() if not all(map(is_number, map(str, top)))}
        return {i for i, some in cells.items() if 2 * sum(map(is_word, some)) > len(some)}

    def has_images(self, position: int) -> bool:
        cells = self._first(position, 9) if self.is_text(position) else []
        return 2 * sum(map(is_image_name, cells)) > len(cells)

    def is_embedding(self, position: int) -> bool:
        """A list of numbers that is not a box or a size."""
        length = self.columns[position].length or 0
        return length > (4 if self.meanings[position] == "detail" else 0)

    def is_flags(self, position: int) -> bool:
        cells = self.counts(position)
        return bool(cells) and all(cell.lower() in FLAGS for cell in cells)

    def is_distinct(self, position: int) -> bool:
        return len(self.counts(position)) == self.rows

    def decides(self, one: int, other: int) -> bool:
        """Whether rows that agree in one column agree in the other."""
        return len(set(zip(self.text(one), self.text(other), strict=True))) == len(set(self.text(one)))

    def are_alike(self, one: int, other: int) -> bool:
        """Whether two columns sort the rows into the same classes, as a class's number and its name do."""
        return len(self.counts(one)) > 1 and self.decides(one, other) and self.decides(other, one)

    def title(self, position: int) -> str:
        """As an option would name it."""
        return repr(self.names[position]) if self.table.named and self.names[position] else str(position + 1)

    def unclear(self, role: str, flag: str, candidates: Sequence[int], more: str = "") -> InputError:
        """The way to stop where a file can be read in several ways."""

        def sample(position: int) -> str:
            length = self.columns[position].length
            return f"{length} numbers" if length else headings.listed(list(self.counts(position)), 3)

        shown = "".join(f"\n  {self.title(i)}: {sample(i)}" for i in candidates[:12])
        rest = f"\n  and {len(candidates) - 12:,} more" if len(candidates) > 12 else ""
        return InputError(
            f"it is not clear which column holds {role}. Name it with {flag}{more}:{shown}{rest}"
        )


def has_fraction(cells: Iterable[str]) -> bool:
    numbers = NumberReader().read([cell for cell in cells if is_number(cell)])
    return bool((numbers != np.floor(numbers)).any() or np.isinf(numbers).any())


def may_be_classes(counts: Counter[str]) -> bool:
    """Classes repeat, and have no fractions."""
    once = sum(count == 1 for count in counts.values())
    return (once < 10 or once < 0.9 * counts.total()) and not (_are_numbers(counts) and has_fraction(counts))


def are_classes(counts: Counter[str]) -> bool:
    """Among features more is asked of numbers: a measurement has a long tail of values that occur once."""
    distinct, once = len(counts), sum(count == 1 for count in counts.values())
    few = once <= 3 or (4 * once <= distinct or distinct <= 10) and 2 * distinct <= counts.total()
    return may_be_classes(counts) and (few or not _are_numbers(counts))


def _are_numbers(counts: Counter[str]) -> bool:
    return 2 * sum(map(is_number, counts)) > len(counts)
