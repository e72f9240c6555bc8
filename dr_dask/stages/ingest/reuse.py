"""The rows of shards that have not changed are copied from an earlier data group, not read again."""

from itertools import compress

import numpy as np

from dr_dask.sources import hashes
from dr_dask.sources.arrays.data_group import GroupArray
from dr_dask.sources.arrays.items import Shard
from dr_dask.sources.kinds import ArraySource
from dr_dask.stages.context import Context
from dr_dask.store import folder
from dr_dask.store.location import Location
from dr_dask.store.receipts import save_json


def note_shards(ctx: Context, source: ArraySource, keep: np.ndarray, group: Location) -> None:
    """Notes where each shard that the finished `group` holds in full begins in it."""
    kept, firsts = 0, {}
    for shard, own in zip(source.items.shards, np.split(keep, source.items.starts[1:-1]), strict=True):
        if own.all():
            firsts[_key(source, shard)] = kept
        kept += int(np.count_nonzero(own))
    note = ctx.kept("shards", group.name) / "rows.json"
    if not note.exists():
        save_json(note, firsts)


def take_unchanged(ctx: Context, source: ArraySource, keep: np.ndarray) -> int:
    """Points shards at their stored rows, where there are any. Returns how many of those are to be kept."""
    items, earlier = source.items, dict[str, tuple[Location, int]]()
    for entry in (ctx.out / "cache/shards").entries():
        group = ctx.out / "cache/data" / entry.name
        if (group / "zarr.json").exists():
            firsts = folder.read(ctx.out / "cache/shards" / entry.name / "rows.json")
            earlier |= {key: (group / "features", first) for key, first in firsts.items()}
    found = [earlier.get(_key(source, shard)) for shard in items.shards]
    for shard, place in zip(items.shards, found, strict=True):
        if place:
            shape = (shard.array.shape[0], items.features)
            shard.array = GroupArray(shape, np.dtype(source.shape.dtype), place[0], first=place[1])
            shard.normalized = True
    return int(sum(map(np.count_nonzero, compress(np.split(keep, items.starts[1:-1]), found))))


def _key(source: ArraySource, shard: Shard) -> str:
    fill = source.fill is not None and source.fill.tolist()
    return hashes.key_for(shard.stamp, source.shape.dtype, source.normalize, fill)
