"""Parquet and Arrow, whose columns have types: numbers, text, categories, and lists of numbers."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dr_dask.errors import InputError
from dr_dask.sources.tables import content, headings
from dr_dask.sources.tables.cells import as_text
from dr_dask.sources.tables.table import Batch, Column, Table, batch_rows, width_of
from dr_dask.sources.walking import glob_root
from dr_dask.store.location import Location

BATCH_NUMBERS = 500_000
BYTES_PER_COLUMN = 2_200_000
"""The most that the reader holds for one column: a page and a dictionary, at their usual limits."""
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    location: Location
    schema: Any
    rows: int
    """An estimate for an Arrow file."""
    held_bytes: int
    keys: dict[str, str]
    """The cells that its path gives to all its rows."""
    sizes: Sequence[int]
    """Of each row group. A file that cannot be read from the middle has one."""
    groups: range | None = None
    """The row groups to read, if not all."""


def cut(source: Location, files: list[Location], size: int) -> list[list[Part]]:
    """In runs of files or of row groups that hold about `size` bytes, before any compression."""
    root, runs, held = glob_root(source).url, list[list[Part]](), size
    for file, keys in zip(files, _keys([file.url.removeprefix(root) for file in files]), strict=True):
        whole = _survey(file, keys)
        for group, own in enumerate(whole.sizes):
            if held >= size:
                runs.append([])
                held = 0
            run, held = runs[-1], held + own
            first = (run.pop().groups or [0])[0] if group and run else group
            run.append(whole._replace(groups=range(first, group + 1) if whole.sizes[1:2] else None, sizes=()))
    return runs


def batches_of(parts: list[Part], columns: list[Column], before: int) -> Iterator[Batch]:
    """Of one of those runs, which follows so many rows."""
    return _batches(parts, columns, [f.name for f in parts[0].schema if not _is_nested(f.type)], before)


def table(source: Location, files: list[Location]) -> Table:
    root = glob_root(source).url
    try:
        parts = list(map(_survey, files, _keys([file.url.removeprefix(root) for file in files])))
        schema = parts[0].schema
        keys = [name for name in parts[0].keys if name not in schema.names]
        for part in parts:
            if (part.schema.names, part.keys.keys()) != (schema.names, parts[0].keys.keys()):
                raise InputError(
                    f"{part.location} and {files[0].name} have different columns. "
                    "Give a folder or a glob that holds one table."
                )
        columns = [*map(Column, keys), *(_column(files, field) for field in schema)]
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read this as Parquet or Arrow ({error}). Export it again.") from error

    def positions(names: Collection[Any]) -> frozenset[int]:
        return frozenset(i for i, column in enumerate(columns) if column.name in names)

    read = [field.name for field in schema if not _is_nested(field.type)]
    return Table(
        columns,
        _batches(parts, columns, read),
        lambda _: sum(part.rows for part in parts),
        labels=positions(_class_names(schema)),
        index=positions((schema.pandas_metadata or {}).get("index_columns", [])),
        partitions=positions(keys),
        nested=positions(set(schema.names) - set(read)),
        held_bytes=max(part.held_bytes for part in parts),
    )


def _keys(paths: list[str]) -> list[dict[str, str]]:
    """From folders such as site=north, and from names such as train-00000-of-00002.parquet."""
    splits = list(map(content.split_of, paths))
    found, in_splits = [], all(splits)
    for path, split in zip(paths, splits, strict=True):
        pairs = (folder.partition("=") for folder in path.split("/")[:-1] if "=" in folder)
        keys = {unquote(name): unquote(value).replace(NO_PARTITION, "") for name, _, value in pairs}
        found.append({"split": split} | keys if in_splits else keys)
    return found


def _survey(location: Location, keys: dict[str, str]) -> Part:
    with content.open_content(location) as file:
        if file.suffix in content.PARQUET:
            parquet = pq.ParquetFile(file.stream)
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            sizes = [group.total_byte_size for group in groups]
            held = min(2 * max(sizes, default=0), BYTES_PER_COLUMN * len(parquet.schema_arrow))
            return Part(
                location,
                parquet.schema_arrow,
                parquet.metadata.num_rows,
                held,
                keys,
                sizes if file.stream is file.stored else [sum(sizes)],
            )
        schema, batches = _open_arrow(file)
        rows, size = next(((len(batch), batch.nbytes) for batch in batches), (0, 0))
        return Part(
            location, schema, max(rows, rows * file.size // max(size, 1)), 2 * size, keys, [file.size]
        )


def _open_arrow(file: content.Content) -> tuple[Any, Iterator[Any]]:
    """Feather is Arrow's file format, and Hugging Face writes its stream format."""
    is_stream = file.stream.read(6) != b"ARROW1"
    file.stream.seek(0)
    if is_stream:
        stream = pa.ipc.open_stream(file.stream)
        return stream.schema, iter(stream)
    reader = pa.ipc.open_file(file.stream)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _read(location: Location, names: list[str], rows: int, groups: range | None = None) -> Iterator[Any]:
    with content.open_content(location) as file:
        if file.suffix in content.PARQUET:
            parquet = pq.ParquetFile(file.stream, buffer_size=2**16, pre_buffer=False)
            yield from filter(len, parquet.iter_batches(rows, groups, names, use_threads=False))
        else:
            for batch in _open_arrow(file)[1]:
                yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Of each column that Hugging Face declares a ClassLabel."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    return {
        name: feature.get("names") or []
        for name, feature in info.get("features", {}).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _is_nested(kind: Any) -> bool:
    inner = kind.value_type if _is_list(kind) else kind
    return pa.types.is_nested(inner) or pa.types.is_binary(inner) or pa.types.is_large_binary(inner)


def _column(files: list[Location], field: Any) -> Column:
    if pa.types.is_dictionary(field.type):
        declared = (value for part in _cells(files, field, 2**16) for value in part.dictionary.to_pylist())
        return Column(field.name, tuple(dict.fromkeys(map(as_text, declared))))
    if (
        _is_list(field.type)
        and _is_numeric(field.type.value_type)
        and headings.meaning(field.name) != "label"
    ):
        lengths = (len(cell) for part in _cells(files, field, 16) for cell in part.to_pylist() if cell)
        return Column(field.name, length=next(lengths, 1))
    return Column(field.name)


def _cells(files: list[Location], field: Any, rows: int) -> Iterator[Any]:
    return (batch[field.name] for file in files for batch in _read(file, [field.name], rows))


def _batches(parts: list[Part], columns: list[Column], read: list[str], first: int = 0) -> Iterator[Batch]:
    rows, stored = batch_rows(max(20, width_of(columns)), BATCH_NUMBERS), set(read)
    try:
        for part in parts:
            class_names = _class_names(part.schema)
            for batch in _read(part.location, read, rows, part.groups):
                cells = [
                    _cells_of(batch[column.name], column, class_names.get(column.name))
                    if column.name in stored
                    else [part.keys.get(column.name, "")] * len(batch)
                    for column in columns
                ]
                yield Batch(cells, range(first + 1, first + len(batch) + 1))
                first += len(batch)
    except pa.ArrowInvalid as error:
        raise InputError(f"the file is damaged after row {first} ({error}). Export it again.") from error


def _cells_of(values: Any, column: Column, class_names: list[str] | None) -> Sequence[str] | np.ndarray:
    """Arrow's own conversion to NumPy would import pandas, which a small worker has no room for."""
    if class_names is not None:
        named = dict(enumerate(class_names)) | {-1: ""}
        return [as_text(named.get(code, code)) for code in values.to_pylist()]
    if column.length and all(cell.is_valid and len(cell) == column.length for cell in values):
        return np.reshape(_numbers(values.flatten()), (len(values), -1))
    if pa.types.is_floating(values.type) or (pa.types.is_integer(values.type) and not values.null_count):
        return _numbers(values)
    return list(map(as_text, values.to_pylist()))


def _numbers(values: Any) -> np.ndarray:
    if values.null_count or pa.types.is_boolean(values.type):
        return np.array(values.to_pylist(), np.float64)
    return np.from_dlpack(values)
