"""Arrays that only the caller has are copied to the store, where every worker can read them."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from dr_dask.sources import hashes
from dr_dask.sources.arrays import ArrayRows
from dr_dask.sources.arrays.data_group import StoredArray
from dr_dask.sources.arrays.lazy import HeldArray
from dr_dask.stages.context import Context
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for


@contextmanager
def within_reach(ctx: Context, items: Any) -> Iterator[None]:
    """Such an array is known by its values: a Dask array's name can stay the same when they change."""
    if not isinstance(items, ArrayRows) or not isinstance(held := items.shards[0].array, HeldArray):
        yield
        return
    copy, step = ctx.scratch("held", uuid.uuid4().hex), held.block_rows
    dtype, axes = held.dtype.newbyteorder("="), tuple(f"axis{n}" for n in range(len(held.shape)))
    try:
        arrays.create_array(copy, held.shape, (step, *held.shape[1:]), dtype, axes, compress=False)
        digests = (
            _copy_lazy(ctx, held, copy, step) if hasattr(held.values, "dask") else _copy(held, copy, step)
        )
        items.shards[0].array = StoredArray.at(copy)
        items.shards[0].stamp = name_for(hashes.of_arrays(digests), held.shape, dtype.str)
        yield
    finally:
        items.shards[0].array = held
        copy.remove()


def _copy(held: HeldArray, copy: Location, step: int) -> np.ndarray:
    starts = enumerate(range(0, held.shape[0], step))
    return np.concatenate([_write(copy, step, held.values[at : at + step], (n,)) for n, at in starts])


def _copy_lazy(ctx: Context, held: HeldArray, copy: Location, step: int) -> np.ndarray:
    blocks = held.values.rechunk((step, *held.shape[1:]))
    inner = list(range(1, blocks.ndim))
    meta = np.empty(0, np.uint64)
    write = partial(_write, copy, step)
    return ctx.compute("copy", blocks.map_blocks(write, drop_axis=inner, chunks=(1,), meta=meta))


def _write(copy: Location, step: int, block: Any, block_id: tuple[int, ...] = (0,)) -> np.ndarray:
    array = arrays.open_array(copy, write=True)
    values = np.ascontiguousarray(block, array.dtype)
    array[block_id[0] * step : block_id[0] * step + len(values)] = values
    return hashes.of_rows(values.reshape(1, -1))
