"""A data group that dr-dask stored, as a source."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from dr_dask.sources.arrays.formats import stamp_of
from dr_dask.sources.arrays.items import ArrayRows, Shard
from dr_dask.sources.arrays.lazy import LazyArray, Read
from dr_dask.store import arrays, folder
from dr_dask.store.location import Location

_NAMES = {"label": "classes", "split": "splits"}


@dataclass(frozen=True)
class GroupArray(LazyArray):
    """One of ours, which has every chunk and is read with checks."""

    location: Location
    names: Location | None = None
    """The texts that its numbers stand for."""
    first: int = 0
    """The row at which it begins."""

    @classmethod
    def at(cls, location: Location, names: Location | None = None) -> "GroupArray":
        array = arrays.open_array(location)
        return cls(array.shape, array.dtype, location, names)

    def reading(self) -> AbstractContextManager[Read]:
        array = arrays.open_array(self.location)
        texts = np.append(arrays.read(self.names), "") if self.names else None

        def read(start: int, stop: int) -> np.ndarray:
            values = np.asarray(array[self.first + start : self.first + stop])
            return values if texts is None else texts[values]

        return nullcontext(read)


def data_group(location: Location) -> ArrayRows | None:
    """None for anything else."""
    attributes = folder.read(location / "zarr.json").get("attributes", {})
    if not attributes.keys() >= {"format", "recipe", "sizes"}:
        return None
    roles = ["id", "label", "group", "split"]
    if attributes["recipe"]["kind"] == "model":
        roles += ["thumbnail", "row_hash"]
    columns: dict[str, LazyArray] = {
        role: GroupArray.at(location / role, location / _NAMES[role] if role in _NAMES else None)
        for role in roles
        if role != "split" or attributes["recipe"].get("splits")
    }
    shard = Shard(GroupArray.at(location / "features"), str(location), stamp_of(location), columns)
    shard.normalized = attributes["recipe"]["normalize"]
    return ArrayRows([shard], location, attributes["recipe"])
