"""Plain copies, in the store, of arrays whose rows the workers cannot read where they are."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dr_dask.sources import hashes
from dr_dask.sources.arrays.chunked import ChunkedArray, is_by_column
from dr_dask.sources.arrays.items import ArrayRows, Shard
from dr_dask.sources.arrays.lazy import HeldArray
from dr_dask.sources.arrays.raw import RawArray
from dr_dask.sources.arrays.tiled import Place, TiledArray
from dr_dask.sources.kinds import ArraySource, PictureSource
from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context


@contextmanager
def within_reach(ctx: Context, source: ArraySource | PictureSource) -> Iterator[None]:
    shards = source.items.shards if isinstance(source.items, ArrayRows) else []
    if shards and isinstance(shards[0].array, HeldArray):
        with _copied(ctx, shards[0], shards[0].array):
            yield
    elif isinstance(source, PictureSource) and (awkward := list(filter(_is_awkward, shards))):
        done = (
            ctx.kept("decoded", hashes.key_for([shard.stamp for shard in awkward], source.recipe.key()))
            / "done"
        )
        with by_rows(ctx, [] if done.exists() else awkward):
            yield
        done.write_bytes(b"")
    else:
        yield


@contextmanager
def by_rows(ctx: Context, shards: list[Shard]) -> Iterator[None]:
    """Arrays that are compressed by column are decoded once, and not for every block of rows."""
    steps, folders = [], []
    for shard in filter(_is_awkward, shards):
        array, folder = shard.array, ctx.scratch("tiles", hashes.key_for(shard.stamp))
        if isinstance(array, ChunkedArray):
            shard.array = copy = TiledArray.like(array, folder, array.chunks)
            steps += [Step(copy.file(place), partial(_decode, array, copy, place)) for place in copy.places()]
        elif isinstance(array, RawArray):
            shard.array = plain = replace(array, location=folder / "plain", compressed=False)
            steps.append(Step(plain.location, partial(_decompress, array, plain)))
        folders.append(folder)
    run_steps(ctx, "copy", steps)
    yield
    for folder in folders:
        folder.remove()


def _is_awkward(shard: Shard) -> bool:
    array = shard.array
    if isinstance(array, RawArray):
        return array.compressed and array.fortran and array.shape[0] > min(array.block_rows, 2**16)
    return isinstance(array, ChunkedArray) and is_by_column(array, array.chunks)


def _decode(array: ChunkedArray, copy: TiledArray, place: Place) -> None:
    with array.opened() as opened:
        copy.write(place, array.values(opened, copy.selection(place)))


def _decompress(array: RawArray, plain: RawArray) -> None:
    with array.stream() as stream, plain.location.writer() as file:
        shutil.copyfileobj(stream, file)


@contextmanager
def _copied(ctx: Context, shard: Shard, held: HeldArray) -> Iterator[None]:
    """The caller's array is known by its values: a Dask array's name can stay the same when they change."""
    is_lazy = hasattr(held.values, "dask")
    chunks = held.values.chunksize if is_lazy else getattr(held.values, "chunks", None)
    chunks = chunks if chunks and is_by_column(held, chunks) else (1, *held.shape[1:])
    copy = TiledArray.like(held, ctx.scratch("held", uuid.uuid4().hex), chunks)
    try:
        if is_lazy:
            tiles, marks = held.values.rechunk(copy.tile), (1,) * len(chunks)
            ctx.compute(
                "copy", tiles.map_blocks(partial(_write, copy), chunks=marks, meta=np.empty(marks, bool))
            )
        else:
            for place in copy.places():
                copy.write(place, held.values[copy.selection(place)])
        digests = ctx.map("digest", partial(_digest, copy), spans(held.shape[0], held.block_rows))
        shard.array, shard.stamp = copy, hashes.key_for(digests, held.shape, copy.dtype.str)
        yield
    finally:
        shard.array = held
        copy.folder.remove()


def _write(copy: TiledArray, tile: Any, block_id: Place = ()) -> np.ndarray:
    copy.write(block_id, tile)
    return np.ones((1,) * tile.ndim, bool)


def _digest(copy: TiledArray, span: tuple[int, int]) -> str:
    return hashes.of_arrays(copy.rows(*span))
