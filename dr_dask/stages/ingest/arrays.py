"""An array that is taken as it is: each task copies a range of its rows."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources import hashes
from dr_dask.sources.arrays.formats import Array, Read
from dr_dask.sources.arrays.rows import block_rows
from dr_dask.sources.kinds import ArraySource
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.blocks import Target
from dr_dask.stages.ingest.group import Columns, Group, Ingested, result, write_rejects
from dr_dask.store.receipts import name_for


class Piece(NamedTuple):
    """The source's rows that make one block."""

    block: int
    start: int
    stop: int
    kept: bytes | None
    """One bit for each row, unless all are kept."""


def ingest_array(ctx: Context, source: ArraySource) -> Ingested:
    items, keep, shape = source.items, source.keep, source.shape
    labels = source.labels.take(keep)
    group = Group(ctx, name_for("array", items.stamp, labels.key(), hashes.of_arrays(keep), source.normalize))
    found = group.finished()
    counts = {"reused" if found else "decoded": shape.rows, "unlabeled": items.rows - shape.rows}
    if not found:
        target = Target(group.location, shape.rows, shape.features, shape.dtype, source.normalize)
        columns = Columns(compress(items.ids(), keep), labels)
        found = group.build(target, partial(_tasks, source, target), columns, source.recipe, {})
    counts["unmatched_labels"] = labels.unmatched
    return result(found[0], found[1] | counts, write_rejects(ctx, "none", []))


def _tasks(source: ArraySource, target: Target, blocks: list[int]) -> Iterator[Callable[[], Any]]:
    rows = np.flatnonzero(source.keep)
    pieces = []
    for block in blocks:
        wanted = rows[target.span(block)]
        start, stop = int(wanted[0]), int(wanted[-1]) + 1
        kept = None if stop - start == len(wanted) else np.packbits(source.keep[start:stop]).tobytes()
        pieces.append(Piece(block, start, stop, kept))
    shares = [pieces] if source.items.is_sequential() else [[piece] for piece in pieces]
    return (partial(_copy, source.items.array, target, share) for share in shares)


def _copy(array: Array, target: Target, pieces: list[Piece]) -> None:
    with array.reading() as read:
        for piece in pieces:
            parts = list(_kept_rows(read, block_rows(array), piece))
            target.write(piece.block, {"features": parts[0] if len(parts) == 1 else np.concatenate(parts)})


def _kept_rows(read: Read, step: int, piece: Piece) -> Iterator[np.ndarray]:
    rows = np.arange(piece.start, piece.stop)
    if piece.kept:
        rows = rows[np.unpackbits(np.frombuffer(piece.kept, np.uint8), count=len(rows)).view(bool)]
    for some in np.split(rows, np.flatnonzero(np.diff((rows - piece.start) // step)) + 1):
        values = read(int(some[0]), int(some[-1]) + 1)
        values = (values[some - some[0]] if piece.kept else values).reshape(len(some), -1)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row, feature = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"The array holds {values[row, feature]} in row {some[row]}, feature {feature}, from 0. "
                "Fill or remove such values, or save the rows as a table and give --missing."
            )
        yield values
