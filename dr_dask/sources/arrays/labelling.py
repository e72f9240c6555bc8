"""The labels, groups and splits of an array's rows."""

import sqlite3
from array import array as packed
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import hashes
from dr_dask.sources.arrays import formats, members
from dr_dask.sources.arrays.given import as_array, held
from dr_dask.sources.arrays.lazy import LazyArray
from dr_dask.sources.arrays.shards import ArrayRows
from dr_dask.sources.labels import assign
from dr_dask.sources.labels.assign import Labels
from dr_dask.sources.records import LabelRecord


def labels_of(items: ArrayRows, given: Any, job: Job, database: sqlite3.Connection, needed: bool) -> Labels:
    """From `given`, an array in memory; else from the job's options; else from the source itself."""
    records = None
    if given is not None:
        labels = _of_arrays([held(np.asarray(as_array(given)))], "labels=")
    elif job.labels:
        labels, records = _of_files(items, job, needed)
    elif items.has("label"):
        labels = _of_arrays([shard.columns["label"] for shard in items.shards], str(items.location))
        labels = replace(labels, dtype=items.recipe.get("label_dtype", labels.dtype))
    else:
        labels = Labels.absent(items.rows)
    if len(labels.label) != items.rows:
        raise InputError(
            f"There are {len(labels.label):,} labels for {items.rows:,} rows. "
            "An array needs one label for each row, in order."
        )
    if items.has("group") and not labels.group.any():
        groups = (hashes.of_text(group) if group else 0 for group in items.texts("group"))
        labels = replace(labels, group=np.fromiter(groups, np.uint64, items.rows))
    if records is not None or job.label_pattern or job.group_pattern:
        labels = _by_id(labels, items, job, database, records)
    assign.require_groups(labels, job)
    return replace(labels, splits=labels.splits or _splits(items))


def _by_id(
    own: Labels,
    items: ArrayRows,
    job: Job,
    database: sqlite3.Connection,
    records: Iterable[LabelRecord] | None,
) -> Labels:
    groups = (str(group) if group else "" for group in own.group) if own.group.any() else repeat("")
    labels = assign.label_rows(zip(items.ids(), own.texts(), groups, strict=False), job, database, records)
    return replace(
        labels, dtype="str" if job.label_pattern else own.dtype, splits=labels.splits or own.splits
    )


def _splits(items: ArrayRows) -> Labels | None:
    if items.has("split"):
        return _of_arrays([shard.columns["split"] for shard in items.shards], "splits")
    few = Labels.of((shard.split, "") for shard in items.shards)
    label = np.repeat(few.label, np.diff(items.starts)) if few.classes else None
    return None if label is None else Labels(label, few.classes, np.zeros(items.rows, np.uint64))


def _of_files(items: ArrayRows, job: Job, needed: bool) -> tuple[Labels, Iterable[LabelRecord] | None]:
    """Labels by position; or none, and the records that are to be joined by id."""
    from dr_dask.sources.labels.files import label_files, read_label_files

    files = label_files(job)
    if all(map(formats.is_array, files)):
        arrays = [array for file in files for array in members.labels_in(file, job)]
        return _of_arrays(arrays, ", ".join(job.labels)), None
    records = read_label_files(job, items.ids if items.has("id") else None, needed)
    first = next(records, None)
    records = chain([first] if first else [], records)
    if items.has("id") and first and first.id is not None:
        return Labels.absent(items.rows), records
    return _of_lists(records, items.rows), None


def _of_arrays(arrays: list[LazyArray], origin: str) -> Labels:
    parts, types = [], set()
    for array in arrays:
        if not array.shape or array.row_bytes != array.dtype.itemsize:
            raise InputError(
                f"The labels in {origin} have the shape {array.shape}, not one value for each row. "
                "If they are one-hot, save labels.argmax(axis=1)."
            )
        for block in array.blocks():
            parts.append(Labels.of_array(block.ravel()))
            types |= _types(block.ravel())
    are_numbers = types and all(dtype.kind in "biuf" for dtype in types)
    return replace(Labels.joined(parts), dtype=np.result_type(*types).name if are_numbers else "str")


def _types(values: np.ndarray) -> set[np.dtype]:
    if values.dtype != object:
        return {values.dtype}
    return {np.dtype(kind) for kind in {type(value) for value in values if assign.as_text(value)}}


def _of_lists(records: Iterable[LabelRecord], rows: int) -> Labels:
    """In the files' order; or in that of their ids, if these number the rows from 0 or from 1."""
    numbers, splits, codes = packed("q"), packed("i"), {"": assign.NO_LABEL}

    def pairs() -> Iterator[tuple[str, str]]:
        for record in records:
            id = record.id or ""
            numbers.append(int(id) if id.isdecimal() and len(id) < 18 else -1)
            splits.append(codes.setdefault(record.split, len(codes) - 1))
            yield record.label, record.group

    labels = Labels.of(pairs())
    order = np.argsort(numbers)
    if not any(np.array_equal(np.asarray(numbers)[order], np.arange(rows) + first) for first in (0, 1)):
        order = np.arange(len(numbers))
    split = Labels(np.asarray(splits, np.int32)[order], list(codes)[1:], np.zeros(len(order), np.uint64))
    return Labels(
        labels.label[order], labels.classes, labels.group[order], 0, split if split.classes else None
    )
