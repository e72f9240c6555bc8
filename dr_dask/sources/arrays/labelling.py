"""The labels of an array's rows. Only a bare array, whose rows have no names, is labelled by position."""

import sqlite3
from array import array as packed
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.arrays import formats
from dr_dask.sources.arrays.formats import Array
from dr_dask.sources.arrays.rows import ArrayRows, blocks
from dr_dask.sources.labels import assign
from dr_dask.sources.labels.assign import Labels
from dr_dask.store.location import Location


def labels_of(items: ArrayRows, given: Any, job: Job, database: sqlite3.Connection) -> Labels:
    """From `given`, an array in memory; else from the job's options; else from the source itself."""
    files, records = list(map(Location.of, job.labels)), None
    if given is not None:
        labels = _of_array(formats.held(np.asarray(given)), "labels")
    elif files and all(map(formats.is_array, files)):
        labels = Labels.joined([_of_array(_alone(file), str(file)) for file in files])
    elif files and items.names is None:
        labels = _of_lists(job, items.rows)
    else:
        records = assign.read_records(job, job.labels) if files else None
        own = items.labels if not files else None
        labels = _of_array(own, f"labels in {items.location}") if own else Labels.absent(items.rows)
    if len(labels.label) != items.rows:
        raise InputError(
            f"There are {len(labels.label):,} labels for {items.rows:,} rows. "
            "An array needs one label for each row, in order."
        )
    if records is None and not job.label_pattern and not job.group_pattern:
        assign.require_groups(labels, job)
        return labels
    groups = (str(group) if group else "" for group in labels.group) if labels.group.any() else repeat("")
    return assign.label_rows(zip(items.ids(), labels.texts(), groups, strict=False), job, database, records)


def _alone(file: Location) -> Array:
    found = formats.open_arrays(file, need_rows=False)
    return found.get("labels") or found["features"]


def _of_array(values: Array, what: str) -> Labels:
    if not values.shape or values.shape[1:] not in ((), (1,)):
        raise InputError(
            f"The array of {what} has the shape {values.shape}, and labels are one value for each row. "
            "If they are one-hot, save labels.argmax(axis=1)."
        )
    return Labels.joined([Labels.of_array(block.ravel()) for _, block in blocks(values, 0, values.shape[0])])


def _of_lists(job: Job, rows: int) -> Labels:
    """In the files' order; or in that of their ids, if these number the rows from 0 or from 1."""
    numbers = packed("q")

    def records() -> Iterator[tuple[str, str]]:
        for id, label, group in assign.read_records(job, job.labels):
            numbers.append(int(id) if id and id.isdecimal() and len(id) < 18 else -1)
            yield label, group

    labels = Labels.of(records())
    order = np.argsort(numbers)
    if not any(np.array_equal(np.asarray(numbers)[order], np.arange(rows) + first) for first in (0, 1)):
        return labels
    return Labels(labels.label[order], labels.classes, labels.group[order])
