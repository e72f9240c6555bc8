"""A large table in shares that can be read side by side: ranges of lines, or of row groups.

How a share reads can depend on what came before it. So each is read from an assumed `Start`, and its `Tally`
tells whether that was good enough.
"""

import io
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from dr_dask.options.job import Job
from dr_dask.sources.records import RowBatch
from dr_dask.sources.tables import classes, content
from dr_dask.sources.tables.layout import TableLayout
from dr_dask.sources.tables.lines import Lines
from dr_dask.sources.tables.read import Converter, opened
from dr_dask.sources.tables.table import Batch
from dr_dask.store.location import Location

SHARE_BYTES = 2**26
"""It does not follow the cluster, since the last bits of the columns' means follow it."""
BUFFER_BYTES = 2**20


class Span(NamedTuple):
    """Of a text file's bytes. It may end within quotation marks, and then cannot be read."""

    start: int
    stop: int | None


Share = Span | list[Any] | None
"""Lines, parts of Parquet or Arrow files, or the whole table."""


class Start(NamedTuple):
    """What came before a share: lines, rows, and the decimal marks that these proved."""

    lines: int = 0
    rows: int = 0
    marks: str = ""


class Tally(NamedTuple):
    """What a share held. It is JSON."""

    lines: int
    rows: int
    marks: str
    kept: int
    labels: dict[str, int]
    last: list[Any]

    def holds(self, assumed: Start, true: Start) -> bool:
        """Rows that were dropped are listed with their places. The numbers of the others can be shifted."""
        return assumed == true if self.kept < self.rows else assumed.marks == true.marks

    def after(self, start: Start) -> Start:
        return Start(
            start.lines + self.lines, start.rows + self.rows, "".join(sorted({*start.marks, *self.marks}))
        )


@dataclass(frozen=True)
class TableReader:
    location: Location
    layout: TableLayout
    job: Job

    def rows(self) -> Iterator[RowBatch]:
        """All of them, in order. Some faults show only after the last row, so take them all."""
        self.finish([(yield from self.read(None, Start()))])

    def shares(self) -> Sequence[Share]:
        files = content.parts(self.location, self.job.exclude)
        size = sum(file.entry().size for file in files)
        if size <= SHARE_BYTES or self.layout.transposed:
            return [None]
        if content.suffix_of(files[0].name) in content.COLUMNAR:
            from dr_dask.sources.tables import columnar

            return columnar.cut(self.location, files, SHARE_BYTES)
        if not self._has_lines():
            return [None]
        starts = range(0, size, SHARE_BYTES)
        return list(map(Span, starts, [*starts[1:], None]))

    def read(self, share: Share, start: Start) -> Generator[RowBatch, None, Tally]:
        with ExitStack() as stack:
            batches, separator, lines = self._open(share, start, stack)
            converter = Converter(self.layout, self.job, separator)
            known, converter.seen = set(converter.reader.marks), start.rows
            converter.reader.marks.update(start.marks)
            for batch in batches:
                yield from converter.rows(batch)
        rows, marks = converter.seen - start.rows, "".join(sorted(converter.reader.marks - known))
        count = lines[0].count if lines else rows
        return Tally(count, rows, marks, converter.kept, dict(converter.labels), list(converter.last))

    def finish(self, tallies: Iterable[Tally]) -> None:
        """The checks that need every row."""
        converter = Converter(self.layout, self.job, "")
        for tally in tallies:
            converter.kept += tally.kept
            converter.last.extend(tally.last)
            if len(converter.labels) < classes.MOST_COUNTED:
                converter.labels.update(tally.labels)
        with content.naming(self.location):
            converter.finish()

    def _has_lines(self) -> bool:
        """Whether it is plain delimited text, which can be read from any line on."""
        with content.open_content(self.location) as file:
            is_plain = file.stream is file.stored and file.suffix not in content.WORKBOOKS
            if not (is_plain and file.stream.readline(SHARE_BYTES // 16).endswith(b"\n")):
                return False
        with opened(self.location, self.layout, self.job) as table:
            return table.later is not None

    def _open(self, share: Share, start: Start, stack: ExitStack) -> tuple[Iterator[Batch], str, list[Lines]]:
        """The batches, the separator, and what counts the lines."""
        lines: list[Lines] = []
        if isinstance(share, list):
            from dr_dask.sources.tables import columnar

            stack.enter_context(content.naming(self.location))
            return columnar.batches_of(share, list(self.layout.columns), start.rows), "", lines

        def within(file: IO[bytes]) -> IO[bytes]:
            lines.append(Lines(file, *(share or (0, None))))
            return io.BufferedReader(lines[0], BUFFER_BYTES)

        through = within if share and not share.start else None
        table = stack.enter_context(opened(self.location, self.layout, self.job, through=through))
        if not (share and share.start and table.later):
            return table.batches, table.separator, lines
        text = io.TextIOWrapper(within(stack.enter_context(self.location.open())), "utf-8", newline=None)
        return table.later(text, start.lines + 1), table.separator, lines


def read_table(location: Location, layout: TableLayout, job: Job) -> Iterator[RowBatch]:
    return TableReader(location, layout, job).rows()
