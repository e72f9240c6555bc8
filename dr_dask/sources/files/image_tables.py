"""Listing a Parquet or Arrow file: which column holds the images, and each row's name and note."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import names
from dr_dask.sources.damage import is_damage
from dr_dask.sources.files import cell_reading
from dr_dask.sources.files.archives import Member
from dr_dask.sources.files.cell_reading import ImageTable
from dr_dask.sources.files.companions import Fields
from dr_dask.sources.files.reader import CELL
from dr_dask.sources.images import HEAD_BYTES, is_image
from dr_dask.sources.labels.files import read_labels
from dr_dask.sources.records import LabelRecord
from dr_dask.store.location import Location

CELLS_TRIED = 8


def has_images(location: Location, job: Job) -> bool:
    with _opened(location) as table:
        return _image_column(table, job.image_column, location.name) is not None


def image_rows(location: Location, fields: Fields) -> Iterator[Member]:
    """Nothing for a table without images. Rows are named by their paths if those differ, else by number."""
    with _opened(location) as table:
        column = _image_column(table, fields.job.image_column, location.name)
        if column and isinstance(table, cell_reading.ParquetImages):
            yield Member(location.name, "held", table.held_bytes(column))
        parts = list(table.parts(column)) if column else []
        others = [field for field in table.schema if field.name != column]
    if not any(paths for _, _, paths, _ in parts):
        return
    uses = Counter(_name(path) for _, _, paths, _ in parts for path in paths)
    by_path = "" not in uses and max(uses.values()) == 1
    records = enumerate(_records(location, fields, others))
    for part, size, paths, bare in parts:
        for row, (path, is_bare, (number, record)) in enumerate(zip(paths, bare, records, strict=False)):
            name = _name(path) if by_path else str(number)
            if is_bare and path:
                yield Member(name, "path", path)
            else:
                yield Member(name, "image", (size // len(paths), CELL, row, size, 0, part, column))
            yield fields.note(name, record, "entry")


def _records(location: Location, fields: Fields, others: list[Any]) -> Iterator[LabelRecord]:
    """Shards are often sorted by class, so their only other column is the label even if it has one value."""
    job, is_shard = fields.with_ids("none"), location.name.rpartition(".")[0][-1:].isdigit()
    if is_shard and len(others) == 1 and job.label_column is None and not pa.types.is_nested(others[0].type):
        named = job.model_copy(update={"label_column": others[0].name})
        with suppress(InputError):
            records = list(read_labels(location, named, None, fields.needed))
            if len(records) > 1 and len({record.label for record in records}) == 1:
                return iter(records)
    return read_labels(location, job, None, fields.needed)


def sample_rows(location: Location, fields: Fields) -> Iterator[Member]:
    """The notes of the table that img2dataset writes beside each shard."""
    return fields.of_table(location, "key", "") if has_column(location, "key") else iter(())


def has_column(location: Location, name: str) -> bool:
    with _opened(location) as table:
        return name in table.schema.names


@contextmanager
def _opened(location: Location) -> Iterator[ImageTable]:
    try:
        with cell_reading.opened(location) as table:
            yield table
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and not is_damage(error):
            raise
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise InputError(
            f"{location} cannot be read ({cause}). Download it again, in a Git clone with `git lfs pull`, "
            "or leave it out with --exclude."
        ) from None


def _name(path: str | None) -> str:
    return names.as_path(path or "").lstrip("/")


def _image_column(table: ImageTable, asked: str | None, file: str) -> str | None:
    declared = cell_reading.declared_types(table.schema)
    found = [field.name for field in table.schema if _holds_images(table, field, declared.get(field.name))]
    if asked in found or not found:
        return asked if found else None
    if asked or len(found) > 1:
        listed = ", ".join(map(repr, found))
        raise InputError(f"{file} has images in {listed}. Say which are the rows, with --image-column.")
    vectors = [field.name for field in table.schema if _holds_vectors(field.type)]
    if vectors:
        raise InputError(
            f"{file} has images in {found[0]!r} and lists of numbers in {names.examples(vectors)}. Say which "
            f"are the features: --image-column {found[0]} or --feature-column {vectors[0]}."
        )
    return found[0]


def _holds_images(table: ImageTable, field: Any, declared: str | None) -> bool:
    """By what `datasets` declares or how it lays images out, or else by the first cells."""
    kind = field.type
    if pa.types.is_struct(kind) and "bytes" in kind.names:
        if declared is None and "path" in kind.names:
            return True
        kind = kind.field("bytes").type
    if not (pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)):
        return False
    if declared not in (None, "Value"):
        return declared == "Image"
    filled = (cell.as_py() for cells in table.column(field.name) for cell in cells if cell.is_valid)
    return any(is_image("", content[:HEAD_BYTES]) for content in islice(filled, CELLS_TRIED))


def _holds_vectors(kind: Any) -> bool:
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and pa.types.is_floating(kind.value_type)
