"""The one form that every format is read into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple, Protocol

import numpy as np

from dr_dask.sources.tables.numbers import NumberReader

BATCH_CELLS = 100_000


class Line(NamedTuple):
    """One row of cells, and its number from 1 as an editor or a spreadsheet shows it."""

    number: int
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


@dataclass(frozen=True)
class Grid:
    """Rows of cells, before it is known which is the header. Blank rows are left out."""

    lines: Iterator[Line]
    estimate: Callable[[int], int]
    separator: str = ""
    """Empty in a workbook, and a space for any run of spaces."""
    held_bytes: int = 0
    notes: tuple[str, ...] = ()


class Column(NamedTuple):
    name: str
    values: tuple[str, ...] | None = None
    """The declared values of a nominal column."""
    length: int | None = None
    """How many numbers each cell of a list column holds."""

    @property
    def is_plain(self) -> bool:
        return self.values is None and self.length is None

    @property
    def feature_names(self) -> list[str]:
        if self.values is not None:
            return [f"{self.name}={value}" for value in self.values]
        return [self.name] if self.length is None else [f"{self.name}[{i}]" for i in range(self.length)]


class Batch(Protocol):
    """Consecutive rows."""

    def __len__(self) -> int: ...

    def where(self, row: int) -> str:
        """How a message names this row."""

    def text(self, column: int) -> list[str]:
        """Cells without the spaces around them; empty where there is no value."""

    def numbers(self, columns: Sequence[int], reader: NumberReader) -> np.ndarray:
        """(rows, numbers) as NumberReader.read gives them. A list column gives all of its numbers."""


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    batches: Iterator[Batch]
    estimate: Callable[[int], int]
    """The rows in all, given how many have been taken from `batches`."""
    named: bool = True
    """Whether the names come from the file."""
    label: int | None = None
    """The column that the file declares to be the label."""
    unused: frozenset[int] = frozenset()
    """Columns that the file itself leaves out."""
    index: frozenset[int] = frozenset()
    """Columns that the file declares to name its rows."""
    separator: str = ""
    held_bytes: int = 0
    """What the open file holds in memory beside one batch."""
    notes: tuple[str, ...] = ()
    """What was decided while opening it, for the log."""

    def as_grid(self) -> Grid:
        """The names and then the rows as text, without list columns."""
        kept = [i for i, column in enumerate(self.columns) if column.length is None]
        rows = (cells for batch in self.batches for cells in zip(*map(batch.text, kept), strict=True))
        cells = chain([[self.columns[i].name for i in kept]], rows)
        return Grid((Line(number, row) for number, row in enumerate(cells) if any(row)), self.estimate)


@dataclass(frozen=True)
class TextBatch:
    lines: list[Line]
    unit: str = "row"

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return f"{self.unit} {self.lines[row].number}"

    def text(self, column: int) -> list[str]:
        return [line.cells[column].strip() for line in self.lines]

    def numbers(self, columns: Sequence[int], reader: NumberReader) -> np.ndarray:
        picked = map(itemgetter(*columns), (line.cells for line in self.lines))
        cells = list(chain.from_iterable(picked) if len(columns) > 1 else picked)
        return reader.read(cells).reshape(len(self), len(columns))


def batch_rows(width: int, cells: int = BATCH_CELLS) -> int:
    return max(1, cells // max(width, 10))


def text_batches(lines: Iterable[Line], width: int, unit: str = "row") -> Iterator[Batch]:
    lines = iter(lines)
    while taken := list(islice(lines, batch_rows(width))):
        yield TextBatch(taken, unit)
