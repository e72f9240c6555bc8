"""Tables with a feature in each row and a sample in each column, turned by way of a temporary file."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.tables import names
from dr_dask.sources.tables.files import open_table
from dr_dask.sources.tables.numbers import is_word
from dr_dask.sources.tables.table import Column, Line, Table, text_batches
from dr_dask.store.location import Location


@contextmanager
def open_upright(
    location: Location, transposed: bool, ignored: Sequence[str], strict: bool
) -> Iterator[Table]:
    """The table with a sample in each row. `ignored` columns of the file are left out before turning."""
    with open_table(location, transposed) as table:
        if transposed:
            with tempfile.TemporaryFile() as spool:
                left_out = names.many([column.name for column in table.columns], ignored, strict)
                yield _turn(table, left_out | table.unused, spool)
        else:
            yield table


def _turn(table: Table, left_out: set[int], spool: IO[bytes]) -> Table:
    """The first column of the result is the file's header: the samples' ids."""
    kept = [position for position in range(len(table.columns)) if position not in left_out]
    features: list[str] = []
    offsets: list[np.ndarray] = []
    naming = None
    for batch in table.batches:
        if not offsets:
            naming, kept = _split(table, {position: batch.text(position)[:200] for position in kept})
        numbered = (f"row {len(features) + row + 1}" for row in range(len(batch)))
        features += list(numbered) if naming is None else batch.text(naming)
        offsets.append(np.array([_append(spool, batch.text(position)) for position in kept]))
    ids = [table.columns[position].name if table.named else str(position + 1) for position in kept]
    lines = (
        Line(position + 1, [ids[i], *(cell for at in offsets for cell in _take(spool, int(at[i])))])
        for i, position in enumerate(kept)
    )
    named_by = () if naming is None else (f"the features are named by {table.columns[naming].name!r}",)
    return Table(
        [Column("id"), *map(Column, features)],
        text_batches(lines, len(features) + 1, "column"),
        lambda _: len(kept),
        named=True,
        index=frozenset([0]),
        separator=table.separator,
        held_bytes=table.held_bytes,
        notes=table.notes + named_by,
    )


def _split(table: Table, tops: dict[int, list[str]]) -> tuple[int | None, list[int]]:
    """The column of feature names, if any, and those of the samples."""
    text = [position for position, cells in tops.items() if 2 * sum(map(is_word, cells)) > len(cells)]
    first = next(iter(tops), 0)
    if table.named and first not in text and _heads_names(table.columns[first].name):
        text.insert(0, first)
    samples = [position for position in tops if position not in text]
    among = [table.columns[position].name for position in text if samples and position > samples[0]]
    if among and len(text) > 1:
        raise InputError(
            f"columns among the samples hold text: {names.listed(list(dict.fromkeys(among)))}. "
            "Leave them out with --ignore-columns."
        )
    if not samples:
        raise InputError(
            "no column of numbers is left to be a sample. Check --ignore-columns and --transpose."
        )
    # Several columns may describe a gene. The shortest of the most distinct is its name.
    return min(text, key=lambda i: (-len(set(tops[i])), len("".join(tops[i]))), default=None), samples


def _heads_names(heading: str) -> bool:
    """Genes are often named by numbers."""
    return (
        not heading or names.means_id(heading) or names.key(heading) in ("gene", "probe", "feature", "index")
    )


def _append(spool: IO[bytes], cells: list[str]) -> int:
    offset = spool.tell()
    spool.write(json.dumps(cells).encode() + b"\n")
    return offset


def _take(spool: IO[bytes], offset: int) -> list[str]:
    spool.seek(offset)
    return json.loads(spool.readline())
