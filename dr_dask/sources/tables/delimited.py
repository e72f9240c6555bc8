"""Text whose cells lie between commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from dr_dask.errors import InputError
from dr_dask.sources.tables.files import Content
from dr_dask.sources.tables.table import Grid, Line

SAMPLE_LINES = 100
SAMPLE_CHARACTERS = 500_000
SEPARATORS = "\t;|,"
"""In order of preference: a file of semicolons may also have a decimal comma in every cell."""

IMAGE_SUFFIX = r"\.(?:jpe?g|jfif|png|tiff?|bmp|gif|webp|avif|jp2|j2k|p[bgpn]m|ras|dcm|dicom|hei[cf])"
# In a list of images, a name runs to its suffix, spaces and all.
_SPACED = re.compile(rf"""^([^"']*?{IMAGE_SUFFIX})(?!\S)|"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""", re.I)
_NEEDS_CARE = re.compile(r"""["']|\.[A-Za-z]""")


def first_lines(content: Content) -> tuple[list[str], Iterator[str]]:
    """Enough lines to tell the format by, and the rest."""
    lines, head, size, filled = content.lines(), [], 0, 0
    for line in lines:
        head.append(line)
        if line.strip() and not line.startswith(("%", "#")):
            size, filled = size + len(line), filled + 1
        if filled == SAMPLE_LINES or (size > SAMPLE_CHARACTERS and filled > 10):
            break
    for number, line in enumerate(head, 1):
        if "\0" in line:
            raise InputError(f"line {number} holds a NUL character. Save the file as UTF-8 text or xlsx.")
    return head, lines


def grid(content: Content, head: list[str], rest: Iterator[str]) -> Grid:
    separator = _separator([line for line in head if line.strip() and not line.startswith(("%", "#"))])
    lines = chain(head, rest)
    split = _split_at_spaces(lines) if separator == " " else _split(lines, separator)
    return Grid(filter(_has_content, split), content.estimate, separator)


def _has_content(line: Line) -> bool:
    return any(map(str.strip, line.cells)) and not line.cells[0].startswith("```")


def _separator(sample: list[str]) -> str:
    """The one that gives the most lines the same number of cells; spaces where none serves most lines."""
    agreeing = {separator: _agreement(sample, separator) for separator in SEPARATORS}
    best = max(agreeing, key=agreeing.__getitem__)
    in_the_last = best in "".join(sample[-2:-1]) and best in sample[-1]
    return best if agreeing[best] and (2 * agreeing[best] > len(sample) or in_the_last) else " "


def _agreement(sample: list[str], separator: str) -> int:
    widths = Counter(
        len(cells) for cells in _reader(filter(lambda line: separator in line, sample), separator)
    )
    return max((lines for width, lines in widths.items() if width > 1), default=0)


def _reader(lines: Iterable[str], separator: str):  # type: ignore[no-untyped-def]
    csv.field_size_limit(max(csv.field_size_limit(), 2**22))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(lines: Iterable[str], separator: str) -> Iterator[Line]:
    reader = _reader(chain(lines, ["\n"]), separator)
    number = 1
    for cells in reader:
        if cells and cells[-1].endswith("\n\n") and not next(reader, None):
            raise InputError(f"row {number} opens a quotation mark that is never closed. Mend that row.")
        yield Line(number, cells)
        number = reader.line_num + 1


def _split_at_spaces(lines: Iterable[str]) -> Iterator[Line]:
    for number, line in enumerate(lines, 1):
        careful = _NEEDS_CARE.search(line)
        yield Line(number, list(map("".join, _SPACED.findall(line.strip()))) if careful else line.split())
