"""The labels, groups and splits of an array's rows."""

from array import array as packed
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import overhearing
from dr_dask.sources import names
from dr_dask.sources.arrays import formats, members
from dr_dask.sources.arrays.given import as_array, held
from dr_dask.sources.arrays.items import ABSENT_REMEDY, ArrayRows
from dr_dask.sources.arrays.lazy import LazyArray
from dr_dask.sources.ids import Ids
from dr_dask.sources.labels import assign, spellings
from dr_dask.sources.labels.assign import Labels
from dr_dask.sources.labels.by_id import BareLabels, LabelFiles, label_rows
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.records import LabelRecord
from dr_dask.store.location import Location


def labels_of(items: ArrayRows, given: Any, job: Job, needed: bool) -> Labels:
    """From `given`, an array in memory; else from the job's options; else from the source itself."""
    by_id = None
    if given is not None:
        labels = _of_arrays([held(np.asarray(as_array(given)))], "labels=")
    elif job.labels:
        by_id = _by_id(items, job, needed) if items.has("id") else None
        labels = by_id or _by_position(items, job, needed)
    else:
        if "kind" not in items.recipe:  # a data group is whole once it is published
            _require_chunks(
                [shard.columns["label"] for shard in items.shards if "label" in shard.columns], job
            )
        labels = _of_shards(items)
    if len(labels.label) != items.rows:
        raise InputError(
            f"There are {len(labels.label):,} labels for {items.rows:,} rows. "
            "An array needs one label for each row, in order."
        )
    if not by_id:
        labels = replace(labels, group=labels.group or items.groups())
        if job.label_pattern or job.group_pattern:
            dtype = "str" if job.label_pattern else labels.dtype
            labels = replace(label_rows(labels, items.ids, job, None), dtype=dtype, splits=labels.splits)
    assign.require_groups(labels, job)
    if "kind" not in items.recipe or given is not None or job.labels:  # a data group's own are settled
        labels = spellings.settled(labels, job.similar_labels)
    return replace(labels, splits=labels.splits or _splits(items))


def _by_id(items: ArrayRows, job: Job, needed: bool) -> Labels | None:
    """None for label files without ids."""
    files = LabelFiles.given(job, items.ids, needed)
    if not all(map(formats.is_array, files.files)):
        with suppress(BareLabels):
            return label_rows(replace(Labels.absent(items.rows), group=items.groups()), items.ids, job, files)
    return None


def _of_shards(items: ArrayRows) -> Labels:
    parts = [
        _of_arrays([shard.columns["label"]], shard.name)
        if "label" in shard.columns
        else Labels.absent(shard.array.shape[0])
        for shard in items.shards
    ]
    dtype = _common([np.dtype(part.dtype) for part in parts if part.classes])
    return replace(Labels.joined(parts, items.rows), dtype=items.recipe.get("label_dtype", dtype))


def _splits(items: ArrayRows) -> Labels | None:
    if items.has("split"):
        own = _of_arrays([shard.columns["split"] for shard in items.shards], "splits")
        return own.renamed({name: names.split_name(name) for name in own.classes})
    few = Labels.of(shard.split for shard in items.shards)
    label = np.repeat(few.label, np.diff(items.starts)) if few.classes else None
    return None if label is None else Labels(label, few.classes)


def _by_position(items: ArrayRows, job: Job, needed: bool) -> Labels:
    from dr_dask.sources.labels.files import label_files, read_label_files

    files = label_files(job)
    if all(map(formats.is_array, files)):
        arrays = [array for file in files for array in members.labels_in(file, job)]
        _require_pairs(items, files, [array.shape[:1] for array in arrays])
        _require_chunks(arrays, job)
        return _of_arrays(arrays, ", ".join(job.labels))
    _require_pairs(items, files, [shard.array.shape[:1] for shard in items.shards])
    with overhearing() if items.has("id") else nullcontext():  # What the files hold has been told.
        return _of_lists(read_label_files(job, items.ids if items.has("id") else None, needed), items.ids)


def _require_chunks(arrays: list[LazyArray], job: Job) -> None:
    """A lost chunk of labels would put its rows in the class of the fill value."""
    if job.absent_chunks == "reject" and (
        count := sum(int(a.absent_rows().sum()) for a in arrays if a.shape)
    ):
        raise InputError(f"The labels of {count:,} rows have no stored chunk. {ABSENT_REMEDY}")


def _require_pairs(items: ArrayRows, files: list[Location], lengths: list[tuple[int, ...]]) -> None:
    """Where each shard has a file of labels, the two lists must be in one order."""
    if not 1 < len(files) == len(lengths) == len(items.shards):
        return
    for shard, file, length in zip(items.shards, files, lengths, strict=True):
        splits = {shard.split, names.split_in(file.name)} - {""}
        if length != shard.array.shape[:1] or len(splits) > 1:
            order = names.examples(shard.name for shard in items.shards)
            raise InputError(
                f"The labels in {file} would go with {shard.name}, which has other rows. "
                f"Give --labels once for each shard, in their order: {order}."
            )


def _of_arrays(arrays: list[LazyArray], origin: str) -> Labels:
    if not all(array.shape for array in arrays):
        raise InputError(f"{origin} holds a single value. Give one label for each row.")
    types: set[np.dtype] = set()

    def parts() -> Iterator[Labels]:
        for block in chain.from_iterable(array.blocks(assign.AT_ONCE) for array in arrays):
            values = block.ravel() if block.size == len(block) else _hot_columns(block, origin)
            types.update(_types(values))
            yield Labels.of_array(values)

    labels = Labels.joined(parts(), sum(array.shape[0] for array in arrays))
    return replace(labels, dtype=_common(types))


def _hot_columns(block: np.ndarray, origin: str) -> np.ndarray:
    """(n, classes) of 0 and 1 -> each row's column, or None."""
    if block.ndim > 2 or block.dtype.kind not in "biuf" or not np.isin(block, (0, 1)).all():
        raise InputError(
            f"Each row's label in {origin} has the shape {block.shape[1:]}. Give one value for each row, "
            "or a 0/1 column for each class. Of scores, save labels.argmax(axis=1)."
        )
    if (block.sum(axis=1) > 1).any():
        raise InputError(
            f"Rows in {origin} have several labels, and a row can have only one class. "
            "Save one of the columns, such as labels[:, 0], and give it as --labels."
        )
    return np.where(block.any(axis=1), block.argmax(axis=1), np.array(None))


def _common(types: Collection[np.dtype]) -> str:
    are_numbers = types and all(dtype.kind in "biuf" for dtype in types)
    return np.result_type(*types).name if are_numbers else "str"


def _types(values: np.ndarray) -> set[np.dtype]:
    if values.dtype != object:
        return {values.dtype}
    return {np.dtype(kind) for kind in {type(value) for value in values if assign.as_text(value)}}


def _of_lists(records: Iterable[LabelRecord], ids: Ids) -> Labels:
    """In the files' order; or in that of their ids, if these number the rows from 0 or from 1."""
    numbers, splits, groups, codes = packed("q"), packed("i"), packed("Q"), {"": assign.NO_LABEL}

    def labels(pseudonyms: Pseudonyms) -> Iterator[str]:
        for record in records:
            id = record.id or ""
            numbers.append(int(id) if id.isdecimal() and len(id) < 18 else -1)
            splits.append(codes.setdefault(record.split, len(codes) - 1))
            groups.append(pseudonyms(record.group))
            yield record.label

    own = Labels.of(labels(ids.crew.pseudonyms))
    order = np.argsort(numbers)
    if not any(np.array_equal(np.asarray(numbers)[order], np.arange(ids.rows) + first) for first in (0, 1)):
        order = np.arange(len(numbers))
    split = Labels(np.asarray(splits, np.int32)[order], list(codes)[1:])
    group = ids.cut(np.asarray(groups, np.uint64)[order]) if any(groups) else None
    return Labels(own.label[order], own.classes, group, 0, split if split.classes else None)
