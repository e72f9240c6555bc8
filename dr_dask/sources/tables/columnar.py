"""Parquet, whose columns have types: numbers, text, categories, and lists of numbers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dr_dask.errors import InputError
from dr_dask.sources.tables import content, headings
from dr_dask.sources.tables.cells import as_text
from dr_dask.sources.tables.table import Batch, Column, Table, batch_rows, width_of
from dr_dask.store.location import Location

BATCH_NUMBERS = 500_000
BYTES_PER_COLUMN = 2_200_000
"""The most that the reader holds for one column: a page and a dictionary, at their usual limits."""


def table(location: Location) -> Table:
    parts = content.parts(location)
    try:
        schema, rows, largest = _survey(parts)
        columns = [_column(parts, field) for field in schema]
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read this as Parquet ({error}). Export it again.") from error
    stored_index = (schema.pandas_metadata or {}).get("index_columns", [])
    nested = frozenset(i for i, field in enumerate(schema) if _is_nested(field.type))
    return Table(
        columns,
        _batches(parts, columns, nested),
        lambda _: rows,
        index=frozenset(i for i, column in enumerate(columns) if column.name in stored_index),
        nested=nested,
        held_bytes=min(2 * largest, BYTES_PER_COLUMN * len(columns)),
    )


def _files(parts: list[Location]) -> Iterator[Any]:
    for part in parts:
        with content.open_content(part) as file:
            yield pq.ParquetFile(file.stream, buffer_size=2**16, pre_buffer=False)


def _survey(parts: list[Location]) -> tuple[Any, int, int]:
    """The schema, the number of rows, and the bytes of the largest row group."""
    schema, rows, largest = None, 0, 0
    for file in _files(parts):
        schema = file.schema_arrow if schema is None else schema
        if file.schema_arrow.names != schema.names:
            raise InputError("its Parquet files have different columns. Keep one table to a folder.")
        rows += file.metadata.num_rows
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        largest = max([largest, *(group.total_byte_size for group in groups)])
    return schema, rows, largest


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _is_nested(kind: Any) -> bool:
    inner = kind.value_type if _is_list(kind) else kind
    return pa.types.is_nested(inner) or pa.types.is_binary(inner) or pa.types.is_large_binary(inner)


def _column(parts: list[Location], field: Any) -> Column:
    if pa.types.is_dictionary(field.type):
        declared = (value for part in _cells(parts, field, 2**16) for value in part.dictionary.to_pylist())
        return Column(field.name, tuple(dict.fromkeys(map(as_text, declared))))
    if (
        _is_list(field.type)
        and _is_numeric(field.type.value_type)
        and headings.meaning(field.name) != "label"
    ):
        lengths = (len(cell) for part in _cells(parts, field, 16) for cell in part.to_pylist() if cell)
        return Column(field.name, length=next(lengths, 1))
    return Column(field.name)


def _cells(parts: list[Location], field: Any, rows: int) -> Iterator[Any]:
    for file in _files(parts):
        for batch in file.iter_batches(rows, columns=[field.name], use_threads=False):
            yield batch.column(0)


def _batches(parts: list[Location], columns: list[Column], nested: frozenset[int]) -> Iterator[Batch]:
    rows, first = batch_rows(max(20, width_of(columns)), BATCH_NUMBERS), 0
    names = [column.name for i, column in enumerate(columns) if i not in nested]
    try:
        for file in _files(parts):
            for batch in filter(len, file.iter_batches(rows, columns=names, use_threads=False)):
                cells = [
                    [""] * len(batch) if i in nested else cells_of(batch[column.name], column)
                    for i, column in enumerate(columns)
                ]
                yield Batch(cells, range(first + 1, first + len(batch) + 1))
                first += len(batch)
    except pa.ArrowInvalid as error:
        raise InputError(f"the file is damaged after row {first} ({error}). Export it again.") from error


def cells_of(values: Any, column: Column) -> Sequence[str] | np.ndarray:
    """Arrow's own conversion to NumPy would import pandas, which a small worker has no room for."""
    if column.length and all(cell.is_valid and len(cell) == column.length for cell in values):
        return np.reshape(_numbers(values.flatten()), (len(values), -1))
    if pa.types.is_floating(values.type) or (pa.types.is_integer(values.type) and not values.null_count):
        return _numbers(values)
    return list(map(as_text, values.to_pylist()))


def _numbers(values: Any) -> np.ndarray:
    if values.null_count or pa.types.is_boolean(values.type):
        return np.array(values.to_pylist(), np.float64)
    return np.from_dlpack(values)
