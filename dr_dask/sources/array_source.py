"""Opening arrays, in files or in the caller's memory."""

from dataclasses import replace
from typing import Any

import numpy as np
import zarr

from dr_dask.errors import DrDaskError, InputError
from dr_dask.sources import names
from dr_dask.sources.arrays import conforming
from dr_dask.sources.arrays.chunked import ChunkedArray
from dr_dask.sources.arrays.data_group import data_group
from dr_dask.sources.arrays.items import ABSENT_REMEDY, ArrayRows
from dr_dask.sources.arrays.ordering import shards_of
from dr_dask.sources.images import axes
from dr_dask.sources.kinds import TASK_BYTES, ArraySource, Source, stored_dtype
from dr_dask.sources.labels import assign
from dr_dask.sources.picture_source import open_pictures
from dr_dask.sources.request import FOR_TABLES, Request
from dr_dask.store.location import Location
from dr_dask.store.schema import Shape


def open_held(request: Request, data: Any, labels: Any) -> Source:
    """A Zarr array on a disk is read in place by the workers."""
    from dr_dask.sources.arrays.given import given_rows

    if isinstance(data, zarr.Array) and isinstance(data.store, zarr.storage.LocalStore):
        location = Location.of(data.store.root / data.path)
        return open_array_files(request, location, [location], labels)
    _require_whole(data, request)
    return _open(request, given_rows(data, request.stored), labels)


def open_array_files(request: Request, location: Location, files: list[Location], labels: Any) -> Source:
    """`files` are the shards that `location` stands for, or it alone."""
    items = data_group(location) if location.exists() and location.entry().is_folder else None
    own_labels = labels is None and not request.job.labels and not request.job.label_pattern
    items = items or ArrayRows(shards_of(location, files, request.job, own_labels), location)
    if request.job.absent_chunks == "reject":
        _find_absent(items, request)
    return _open(request, items, labels)


def _require_whole(given: Any, request: Request) -> None:
    """Of an array in any store, Zarr tells how many chunks are there, but not which."""
    if isinstance(given, zarr.Array) and request.job.absent_chunks == "reject":
        stored = given.nchunks_initialized
        if stored < given.nchunks:
            raise InputError(
                f"A Zarr array has only {stored:,} of its {given.nchunks:,} chunks. {ABSENT_REMEDY}"
            )


def _find_absent(items: ArrayRows, request: Request) -> None:
    for shard, start in zip(items.shards, items.starts, strict=False):
        if (absent := shard.array.absent_rows()).any():  # Zeros that were never written take no memory.
            items.absent[start : start + len(absent)] = absent
    count = int(np.count_nonzero(items.absent))
    if count > request.job.rejects_allowed(items.rows) or count == items.rows:
        examples = names.examples(items.ids.some(items.absent))
        otherwise = "" if count == items.rows else ", or leave those rows out by raising --max-rejects"
        raise DrDaskError(
            f"{count:,} of {items.rows:,} rows of {items.location} have no stored chunk, such as {examples}. "
            f"If it is partly copied or written, finish it{otherwise}.\n"
            "If it is whole, and omits chunks that hold only its fill value, give --absent-chunks fill."
        )


def _open(request: Request, items: ArrayRows, given: Any) -> Source:
    from dr_dask.sources.arrays.labelling import labels_of

    request.refuse(FOR_TABLES, "tables", "an array")
    _require_whole(given, request)
    items.hand_to(request.crew)
    labels = labels_of(items, given, request.job, request.need_labels)
    if _are_pictures(request, items):
        return open_pictures(request, items.location, items, labels)
    if request.stored and request.stored["kind"] == "array" and not request.stored.get("unpacked"):
        items = _as_packed(items)
    keep = assign.rows_to_keep(labels, items.ids, request.job, request.need_labels, "rows")
    normalize = request.normalize or items.recipe.get("normalize", False)
    fill = conforming.fill_values(request.stored)
    dtype = stored_dtype(items.dtype if fill is None else np.float64, normalize)
    rows = int(np.count_nonzero(keep))
    held = max(TASK_BYTES, 2 * max(shard.array.chunk_bytes for shard in items.shards) + TASK_BYTES // 2)
    shape = Shape(rows, items.features, dtype, len(labels.classes), 0, items.source_bytes, held)
    recipe = {
        "kind": "array",
        "image_shape": axes.image_shape(items.item_shape),
        "dtype": items.dtype.name,
        "row_shape": conforming.row_shape(items),
        "unpacked": True,
    }
    recipe = items.recipe if "kind" in items.recipe else recipe | items.recipe
    common: dict[str, Any] = request.common(items.location, shape) | {"normalize": normalize}
    return ArraySource(**common, items=items, recipe=recipe, labels=labels, keep=keep, fill=fill)


def _are_pictures(request: Request, items: ArrayRows) -> bool:
    if request.stored:
        return conforming.are_pictures(items, request.stored)
    asked = request.job.size is not None or request.job.features != "pixels"
    if asked and not items.ragged and not axes.is_picture(items.item_shape):
        raise InputError(
            f"--size and --features need images, and these rows have the shape {items.item_shape}. "
            "Save them as (rows, height, width), with or without channels, or leave the option out."
        )
    return asked or items.ragged


def _as_packed(items: ArrayRows) -> ArrayRows:
    """For a model whose recipe took the stored numbers, whatever their attributes said."""
    for shard in items.shards:
        if isinstance(shard.array, ChunkedArray) and shard.array.packing:
            shard.array = replace(shard.array, dtype=shard.array.packing.stored, packing=None)
            shard.stamp += " packed"
            items.dtype = shard.array.dtype
    return items
