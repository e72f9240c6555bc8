"""Parquet, whose columns have types: numbers, text, categories, and lists of numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dr_dask.errors import InputError
from dr_dask.sources.tables.numbers import NumberReader
from dr_dask.sources.tables.table import Batch, Column, Table, batch_rows

Files = Callable[[], Iterator[Any]]

BATCH_NUMBERS = 500_000
BYTES_PER_COLUMN = 2_200_000
"""The most that the reader holds for one column: a page and a dictionary, at their usual limits."""


def table(streams: Callable[[], Iterator[IO[bytes]]]) -> Table:
    """`streams` gives the table's parts in order, anew at each call. A single file is one part."""

    def files() -> Iterator[Any]:
        return (pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False) for stream in streams())

    try:
        schema, rows, largest = _survey(files())
        columns = [_column(files, field) for field in schema]
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read this as Parquet ({error}). Export it again.") from error
    stored_index = (schema.pandas_metadata or {}).get("index_columns", [])
    return Table(
        columns,
        _batches(files, columns),
        lambda _: rows,
        index=frozenset(i for i, column in enumerate(columns) if column.name in stored_index),
        held_bytes=min(2 * largest, BYTES_PER_COLUMN * len(columns)),
    )


def _survey(files: Iterator[Any]) -> tuple[Any, int, int]:
    """The schema, the number of rows, and the bytes of the largest row group."""
    schema, rows, largest = None, 0, 0
    for file in files:
        schema = file.schema_arrow if schema is None else schema
        if file.schema_arrow.names != schema.names:
            raise InputError("its Parquet files have different columns. Keep one table to a folder.")
        rows += file.metadata.num_rows
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        largest = max([largest, *(group.total_byte_size for group in groups)])
    return schema, rows, largest


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and _is_numeric(
        kind.value_type
    )


def _is_numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _column(files: Files, field: Any) -> Column:
    if pa.types.is_dictionary(field.type):
        declared = (value for part in _cells(files, field, 2**16) for value in part.dictionary.to_pylist())
        return Column(field.name, tuple(dict.fromkeys(map(_text, declared))))
    if _is_list(field.type):
        lengths = (len(cell) for part in _cells(files, field, 16) for cell in part.to_pylist() if cell)
        return Column(field.name, length=next(lengths, 1))
    return Column(field.name)


def _cells(files: Files, field: Any, rows: int) -> Iterator[Any]:
    for file in files():
        for batch in file.iter_batches(rows, columns=[field.name], use_threads=False):
            yield batch.column(0)


def _batches(files: Files, columns: list[Column]) -> Iterator[Batch]:
    rows = batch_rows(max(20, sum(column.length or 1 for column in columns)), BATCH_NUMBERS)
    first = 0
    try:
        for file in files():
            for batch in filter(len, file.iter_batches(rows, use_threads=False)):
                yield ArrowBatch(batch, columns, first)
                first += len(batch)
    except pa.ArrowInvalid as error:
        raise InputError(f"the file is damaged after row {first} ({error}). Export it again.") from error


def _text(value: Any) -> str:
    return "" if value is None or value != value else str(value).strip()


def _floats(values: Any) -> np.ndarray:
    """Arrow's own conversion to NumPy would import pandas, which a small worker has no room for."""
    if values.null_count or pa.types.is_boolean(values.type):
        return np.array(values.to_pylist(), np.float64)
    return np.from_dlpack(values).astype(np.float64)


@dataclass(frozen=True)
class ArrowBatch:
    batch: Any
    columns: list[Column]
    first: int

    def __len__(self) -> int:
        return len(self.batch)

    def where(self, row: int) -> str:
        return f"row {self.first + row + 1}"

    def text(self, column: int) -> list[str]:
        return list(map(_text, self.batch.column(column).to_pylist()))

    def numbers(self, columns: Sequence[int], reader: NumberReader) -> np.ndarray:
        return np.column_stack([self._numbers(column, reader) for column in columns])

    def _numbers(self, column: int, reader: NumberReader) -> np.ndarray:
        values = self.batch.column(column)
        if _is_list(values.type):
            return reader.finish(self._lists(values, self.columns[column]))
        return reader.finish(_floats(values)) if _is_numeric(values.type) else reader.read(self.text(column))

    def _lists(self, values: Any, column: Column) -> np.ndarray:
        lengths = np.array([len(cell) if cell.is_valid else 0 for cell in values])
        for row in np.flatnonzero((lengths != column.length) & (lengths > 0))[:1]:
            raise InputError(
                f"{self.where(row)} has {lengths[row]} numbers in {column.name!r}, and earlier rows have "
                f"{column.length}. Give every row as many, or use --ignore-columns."
            )
        numbers = np.full((len(values), column.length or 1), np.nan)
        numbers[lengths > 0] = _floats(values.flatten()).reshape(-1, numbers.shape[1])
        return numbers
