"""Opening a table of any format, with a sample in each row."""

import io
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.tables import arff, content, delimited, headings, json_lines, workbook
from dr_dask.sources.tables.numbers import is_word
from dr_dask.sources.tables.table import Column, Hints, Line, Table, text_batches
from dr_dask.store.location import Location

_GENE = ("gene", "probe", "feature")


def hints_of(job: Job) -> Hints:
    named = (job.label_column, job.id_column, job.group_column, *job.feature_column)
    keys = {headings.key(name) for name in named if name and not name.isdecimal()} - {headings.NO_COLUMN}
    return Hints(job.header, job.delimiter, frozenset(keys), job.transpose, job.exclude, job.sheet)


@contextmanager
def open_rows(
    location: Location, hints: Hints, ignored: Sequence[str] = (), strict: bool = False
) -> Iterator[Table]:
    """`ignored` columns of a transposed file are left out before it is turned."""
    with content.naming(location), ExitStack() as stack:
        table = _open(location, hints, stack)
        if hints.transposed:
            left_out = headings.many(
                [column.name for column in table.columns], ignored, "--ignore-columns", strict
            )
            table = _turn(table, left_out | table.unused, stack.enter_context(tempfile.TemporaryFile()))
        yield table


def _open(location: Location, hints: Hints, stack: ExitStack) -> Table:
    file = stack.enter_context(content.open_content(location)) if content.is_file(location) else None
    if file is None or file.suffix in content.COLUMNAR:
        from dr_dask.sources.tables import columnar  # Arrow is slow to import, and large

        return columnar.table(location, content.parts(location, hints.exclude))
    if file.suffix in content.WORKBOOKS:
        return workbook.table(file, hints)
    stream = hints.through(file.stream) if hints.through else file.stream
    text = stack.enter_context(io.TextIOWrapper(stream, encoding="utf-8-sig", newline=None))
    head = delimited.first_lines(text)
    if file.suffix in content.JSON_LINES:
        table = json_lines.table(json_lines.mappings(chain(head, text)))
    else:
        table = arff.table(chain(head, text)) if arff.is_arff(head) else delimited.table(head, text, hints)
    table.estimate = file.estimate
    return table


def _turn(table: Table, left_out: set[int], spool: IO[bytes]) -> Table:
    """By way of a temporary file. The first column of the result is the file's header: the samples' ids."""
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
        index=frozenset([0]),
        separator=table.separator,
        held_bytes=table.held_bytes,
        notes=table.notes + named_by,
    )


def _split(table: Table, tops: dict[int, list[str]]) -> tuple[int | None, list[int]]:
    """The column of feature names, if any, and those of the samples."""
    text = [position for position, cells in tops.items() if 2 * sum(map(is_word, cells)) > len(cells)]
    first = next(iter(tops), 0)
    heading = table.columns[first].name
    if first not in text and (
        headings.meaning(heading) in ("id", "counter") or headings.key(heading) in _GENE
    ):
        text.insert(0, first)  # genes are often named by numbers
    samples = [position for position in tops if position not in text]
    among = [table.columns[position].name for position in text if samples and position > samples[0]]
    if among and len(text) > 1:
        raise InputError(
            f"columns among the samples hold text: {headings.listed(list(dict.fromkeys(among)))}. "
            "Leave them out with --ignore-columns."
        )
    if not samples:
        raise InputError(
            "no column of numbers is left to be a sample. Check --ignore-columns and --transpose."
        )
    # Several columns may describe a gene. The shortest of the most distinct is its name.
    return min(text, key=lambda i: (-len(set(tops[i])), len("".join(tops[i]))), default=None), samples


def _append(spool: IO[bytes], cells: list[str]) -> int:
    offset = spool.tell()
    spool.write(json.dumps(cells).encode() + b"\n")
    return offset


def _take(spool: IO[bytes], offset: int) -> list[str]:
    spool.seek(offset)
    return json.loads(spool.readline())
