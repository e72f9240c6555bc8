"""The one form that every format is read into."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.tables import headings
from dr_dask.sources.tables.cells import Ids, as_label, as_text, list_items
from dr_dask.sources.tables.numbers import MISSING, NumberReader

BATCH_CELLS = 100_000

_NUMBERS = re.compile(r"\[[-+.,\s\deE]+\]")
_LOOSE_NUMBERS = re.compile(r"[(\[]*[-+.\deE]+(,?\s+[-+.\deE]+){3,}\s*[)\]]*")


class Numeric(NamedTuple):
    """The columns that hold the features, where each is a plain number."""

    positions: tuple[int, ...]
    decimal: str


@dataclass(frozen=True)
class Hints:
    """What is known of a file before it is opened."""

    header: bool | None = None
    delimiter: str | None = None
    names: frozenset[str] = frozenset()
    """The keys of the columns that options name."""
    transposed: bool = False
    exclude: tuple[str, ...] = ()
    sheet: str | None = None
    ragged: bool = False
    """A list of labels or paths, whose lines may stop short."""
    ids: Ids | None = None
    """The ids that such a list labels."""
    numeric: Numeric | None = None
    through: Callable[[IO[bytes]], IO[bytes]] | None = None
    """What a text file's bytes are read through, where only the first of them are wanted."""


class Line(NamedTuple):
    """One row of cells, and its number from 1 as an editor or a spreadsheet shows it."""

    number: int
    cells: Sequence[str]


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


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, column by column. A column is text, or an array where the file gives it a type."""

    columns: Sequence[Sequence[str] | np.ndarray]
    rows: Sequence[int]
    """Their numbers in the file."""
    unit: str = "row"
    features: np.ndarray | None = None
    """The columns of `Hints.numeric` side by side, where they were parsed so."""

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, row: int) -> str:
        return f"{self.unit} {self.rows[row]}"

    def text(self, at: int) -> list[str]:
        """Cells without the spaces around them; empty where there is no value."""
        cells = self.columns[at]
        return list(map(as_text, cells.tolist()) if isinstance(cells, np.ndarray) else map(str.strip, cells))

    def values(self, at: int | None) -> list[str]:
        """The cells of a column of labels or splits, if there is one."""
        return [""] * len(self) if at is None else list(map(as_label, self.text(at)))

    def groups(self, at: int | None) -> list[str]:
        """NA names no group. One gap makes pandas write a column's 7 as 7.0."""
        cells = ("" if cell.lower() in MISSING else cell for cell in self.values(at))
        return [cell[:-2] if cell.endswith(".0") and cell[:-2].isdecimal() else cell for cell in cells]

    def numbers(self, positions: Sequence[int], reader: NumberReader) -> np.ndarray:
        """(rows, positions) as NumberReader.read gives them, or integers where they were parsed so."""
        if self.features is not None:
            is_final = self.features.dtype.kind == "i" and not reader.codes
            return self.features if is_final else reader.finish(self.features)
        columns = [self.columns[at] for at in positions]
        texts = [column for column in columns if not isinstance(column, np.ndarray)]
        read = reader.read(list(chain.from_iterable(texts))).reshape(-1, len(self))
        if len(texts) == len(columns):
            return read.T
        rest = iter(read)
        return np.array([reader.finish(c) if isinstance(c, np.ndarray) else next(rest) for c in columns]).T

    def vectors(self, at: int, column: Column, reader: NumberReader) -> np.ndarray:
        """(rows, length) of a list column."""
        cells, absent = self.columns[at], [""] * (column.length or 1)
        if isinstance(cells, np.ndarray):
            return reader.finish(cells)
        lists = [list_items(cell) or absent for cell in self.text(at)]
        for row in (row for row, items in enumerate(lists) if len(items) != column.length):
            raise InputError(
                f"{self.where(row)} has {len(lists[row])} numbers in {column.name!r}, and earlier rows have "
                f"{column.length}. Give every row as many, or use --ignore-columns."
            )
        return reader.read(list(chain.from_iterable(lists))).reshape(len(self), -1)


@dataclass
class Table:
    columns: list[Column]
    batches: Iterator[Batch]
    estimate: Callable[[int], int] = int
    """The rows in all, given how many have been taken from `batches`."""
    named: bool = True
    """Whether the names come from the file."""
    labels: frozenset[int] = frozenset()
    """Columns that the file declares to be labels."""
    index: frozenset[int] = frozenset()
    """Columns that the file declares to name its rows."""
    unused: frozenset[int] = frozenset()
    """Columns that the file itself leaves out."""
    partitions: frozenset[int] = frozenset()
    """Columns that the names of folders give."""
    nested: frozenset[int] = frozenset()
    """Columns of records or bytes, which are not read."""
    separator: str = ""
    held_bytes: int = 0
    """What the open file holds in memory beside one batch."""
    notes: tuple[str, ...] = ()
    """What was decided while opening it, for the log."""
    later: Callable[[io.TextIOBase, int], Iterator[Batch]] | None = None
    """The batches of whole lines from further on, given the first one's number; if they can be read so."""


def column_of(name: str, first: str) -> Column:
    """From its first cell that holds something. A list of labels is no list of features."""
    loose = headings.is_vector(name) and _LOOSE_NUMBERS.fullmatch(first)
    is_list = loose or (_NUMBERS.fullmatch(first) and headings.meaning(name) != "label")
    return Column(name, length=len(list_items(first)) if is_list else None)


def width_of(columns: Iterable[Column]) -> int:
    return sum(column.length or 1 for column in columns)


def batch_rows(width: int, cells: int = BATCH_CELLS) -> int:
    return max(1, cells // max(width, 10))


def text_batches(lines: Iterable[Line], width: int, unit: str = "row") -> Iterator[Batch]:
    lines = iter(lines)
    while taken := list(islice(lines, batch_rows(width))):
        yield Batch(
            list(zip(*(line.cells for line in taken), strict=False)), [line.number for line in taken], unit
        )
