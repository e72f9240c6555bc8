"""Text whose cells lie between commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from dr_dask.errors import InputError
from dr_dask.sources.tables import header
from dr_dask.sources.tables.cells import IMAGE_SUFFIX, matched
from dr_dask.sources.tables.table import Batch, Hints, Line, Numeric, Table

SAMPLE_LINES = 100
SAMPLE_CHARACTERS = 500_000
SEPARATORS = "\t;|,"
"""In order of preference: a file of semicolons may also have a decimal comma in every cell."""

_CELL = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_NAME_OR_CELL = re.compile(rf"""^([^"'#]*?{IMAGE_SUFFIX})(?!\S)|{_CELL.pattern}""", re.I)
_NEEDS_CARE = re.compile(r"""["']|\.[A-Za-z]""")


def first_lines(lines: Iterator[str]) -> list[str]:
    """Enough lines to tell the format by."""
    head, size, filled = [], 0, 0
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise InputError(f"line {number} holds a NUL character. Save the file as UTF-8 text or xlsx.")
        head.append(line)
        if _counts(line):
            size, filled = size + len(line), filled + 1
        if filled == SAMPLE_LINES or (size > SAMPLE_CHARACTERS and filled > 10):
            break
    return head


def _counts(line: str) -> bool:
    return bool(line.strip()) and not line.startswith(("%", "# ", "##"))


def table(head: list[str], rest: io.TextIOBase, hints: Hints) -> Table:
    sample = list(filter(_counts, head))
    separator = hints.delimiter or _separator(sample)
    if separator == " ":
        lines = _split_at_spaces(chain(head, rest), _cell_pattern(sample, hints))
        return header.table(filter(_is_row, lines), hints, separator)
    at_once = hints.numeric is None or "".join(head).count('"') % 2
    found = header.table(_split(chain(head, rest) if at_once else head, separator), hints, separator)
    found.later = partial(_later_batches, found, hints.numeric)
    if not at_once:
        found.batches = chain(found.batches, found.later(rest, len(head) + 1))
    return found


def _later_batches(table: Table, numeric: Numeric | None, text: io.TextIOBase, first: int) -> Iterator[Batch]:
    def by_cell(lines: Iterable[str], first: int) -> Iterator[Batch]:
        return header.batches(_split(lines, table.separator, first), table.columns, table.unused)

    if table.unused or numeric is None:
        return by_cell(text, first)
    from dr_dask.sources.tables import arrow_csv  # Arrow is slow to import, and large

    return arrow_csv.batches(text, first, table, numeric, by_cell)


def _is_row(line: Line) -> bool:
    return any(map(str.strip, line.cells)) and not line.cells[0].startswith("```")


def _separator(sample: list[str]) -> str:
    """The one that gives the most lines the same number of cells; spaces where none serves most lines."""
    agreeing = {separator: _agreement(sample, separator) for separator in SEPARATORS}
    best = max(agreeing, key=agreeing.__getitem__)
    in_the_last = best in "".join(sample[-2:-1]) and best in sample[-1]
    return best if agreeing[best] and (2 * agreeing[best] > len(sample) or in_the_last) else " "


def _agreement(sample: list[str], separator: str) -> int:
    widths = Counter(map(len, _reader((line for line in sample if separator in line), separator)))
    return max((lines for width, lines in widths.items() if width > 1), default=0)


def _reader(lines: Iterable[str], separator: str):  # type: ignore[no-untyped-def]
    csv.field_size_limit(max(csv.field_size_limit(), 2**22))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(lines: Iterable[str], separator: str, first: int = 1) -> Iterator[Line]:
    reader = _reader(chain(lines, ["\n"]), separator)
    number = first
    for cells in reader:
        if cells and cells[-1].endswith("\n\n") and not next(reader, None):
            raise InputError(f"row {number} opens a quotation mark that is never closed. Mend that row.")
        if _is_row(line := Line(number, cells)):
            yield line
        number = reader.line_num + first


def _cell_pattern(sample: list[str], hints: Hints) -> re.Pattern[str]:
    """In a list of images a name runs to its suffix, spaces and all, unless something else comes first."""
    if hints.ids and not any(" " in id for id in hints.ids()):
        return _CELL
    leading = [line.split()[0] for line in sample[1:]]
    numbered = all(map(str.isdecimal, leading)) and len(set(leading)) == len(leading) > 1
    names = (_NAME_OR_CELL.findall(line.strip())[0][0] for line in sample)
    in_names = hints.ids and matched((name for name in names if " " in name and "/" not in name), hints.ids)
    return _CELL if numbered and not in_names else _NAME_OR_CELL


def _split_at_spaces(lines: Iterable[str], cell: re.Pattern[str]) -> Iterator[Line]:
    for number, line in enumerate(lines, 1):
        careful = _NEEDS_CARE.search(line)
        yield Line(number, list(map("".join, cell.findall(line.strip()))) if careful else line.split())
