"""A text file with a line for each of many rows: tasks write its parts, which are then joined as they are."""

import shutil
from collections.abc import Callable, Iterable
from functools import partial

from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.store.arrays import COLUMN_CHUNK
from dr_dask.store.location import Location

FEW_PARTS, MOST_CHUNKS = 64, 16

Lines = Callable[[slice], Iterable[bytes]]
"""Gives the text of at most one chunk of the columns."""


def write_lines(
    ctx: Context, file: Location, place: Location, header: bytes, rows: int, lines: Lines
) -> None:
    """The parts lie in `place`, where they outlast a kill."""
    step = COLUMN_CHUNK * min(MOST_CHUNKS, 1 + rows // (FEW_PARTS * COLUMN_CHUNK))
    parts = {place / f"{start}-{stop}.csv": (start, stop) for start, stop in spans(rows, step)}
    steps = [Step(part, partial(_write_part, lines, *span, part)) for part, span in parts.items()]
    run_steps(ctx, file.name.partition(".")[0], steps)
    join(file, header, parts)


def join(file: Location, header: bytes, parts: Iterable[Location]) -> None:
    with file.writer() as whole:
        whole.write(header)
        for part in parts:
            with part.open() as stream:
                shutil.copyfileobj(stream, whole, 2**20)


def _write_part(lines: Lines, start: int, stop: int, part: Location) -> None:
    with part.writer() as file:
        for first in range(start, stop, COLUMN_CHUNK):
            file.writelines(lines(slice(first, min(first + COLUMN_CHUNK, stop))))
