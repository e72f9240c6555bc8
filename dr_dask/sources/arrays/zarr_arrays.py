"""Users' Zarr arrays, of format 2 or 3."""

import io
import math
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import zarr

from dr_dask.sources.arrays.chunked import ChunkedArray, grid
from dr_dask.sources.arrays.lazy import LazyArray, damaged
from dr_dask.sources.arrays.packing import Packing
from dr_dask.store.location import Location

_CHUNK_KEY = re.compile(r"(?:c[/.])?(\d+(?:[/.]\d+)*)")
_NOT_IN_SHARD = 2**64 - 1


@dataclass(frozen=True)
class ZarrArray(ChunkedArray):
    def opened(self) -> AbstractContextManager[Any]:
        return nullcontext(_node(self.location))

    def stored_chunks(self) -> np.ndarray:
        array = _node(self.location)
        unit = array.shards or self.chunks
        files, inner = grid(self.shape, unit), grid(unit, self.chunks)
        found = {}
        for key in filter(None, map(_CHUNK_KEY.fullmatch, self.location.files())):
            place = tuple(map(int, re.split("[/.]", key[1])))
            if len(place) == len(files) and all(at < count for at, count in zip(place, files, strict=True)):
                found[place] = self.location / key[0]
        stored = np.zeros(files + inner, bool)
        if array.shards:
            settings = array.metadata.to_dict()["codecs"][0]["configuration"]
            with ThreadPoolExecutor(16) as pool:
                masks = list(pool.map(partial(_in_shard, inner, settings), found.values()))
        for place, mask in zip(found, masks if array.shards else [True] * len(found), strict=True):
            stored[place] = mask
        interleaved = [axis + shift for axis in range(len(files)) for shift in (0, len(files))]
        stored = stored.transpose(interleaved).reshape(np.multiply(files, inner))
        return stored[tuple(map(slice, grid(self.shape, self.chunks)))]


def is_zarr(folder: Location) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def zarr_arrays(location: Location) -> dict[str, LazyArray]:
    node = _node(location)
    if isinstance(node, zarr.Array):
        return {"": _described(location, node)}
    arrays = ((name, found) for name, found in node.members(max_depth=2) if isinstance(found, zarr.Array))
    return {name: _described(location / name, array) for name, array in arrays}


def _node(location: Location) -> Any:
    try:
        return zarr.open(location.zarr_store(), mode="r")
    except ValueError as error:
        raise damaged(location, error) from None


def packing_of(array: zarr.Array) -> Packing | None:
    attributes: dict[str, Any] = dict(array.attrs)
    if "_ARRAY_DIMENSIONS" in attributes:  # In Zarr 2, xarray keeps the mark of a missing value here.
        attributes.setdefault("_FillValue", array.fill_value)
    return Packing.of(attributes, array.dtype)


def _described(location: Location, array: zarr.Array) -> ZarrArray:
    packing = packing_of(array)
    return ZarrArray(array.shape, packing.dtype if packing else array.dtype, location, array.chunks, packing)


def _in_shard(inner: tuple[int, ...], settings: dict[str, Any], shard: Location) -> np.ndarray:
    """A mask of the chunks that a shard's index lists."""
    size = 16 * math.prod(inner)
    checksum = 4 * sum(codec["name"] == "crc32c" for codec in settings["index_codecs"])
    with shard.open() as file:
        length = file.seek(0, io.SEEK_END)
        if length < size + checksum:
            return np.zeros(inner, bool)
        file.seek(0 if settings.get("index_location") == "start" else length - size - checksum)
        return np.frombuffer(file.read(size), "<u8")[::2].reshape(inner) != _NOT_IN_SHARD
