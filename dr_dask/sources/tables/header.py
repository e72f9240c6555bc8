"""Finding the table in a grid of cells: titles above it, and whether it has a header."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from dr_dask.errors import InputError
from dr_dask.sources.tables import names
from dr_dask.sources.tables.numbers import NumberReader, is_number, is_word
from dr_dask.sources.tables.table import Column, Grid, Line, Table, batch_rows, text_batches

SAMPLE_ROWS = 200
EDGE_COLUMNS = 100
"""Only this many columns at each side of a wide table are consulted."""
ORDERED_HEADINGS = 10
"""A row of this many measurements is in order by chance less than once in a million."""


def table(grid: Grid, transposed: bool) -> Table:
    sample = _sample(grid.lines)
    width = _width(sample)
    start, named = _start(sample, width, transposed)
    body = sample[start + named :]
    if not body:
        raise InputError("there is a header but no row of data.")
    headings = _headings(sample[start], body, width) if named else [""] * _data_width(body, width)
    blank = [i for i, name in enumerate(headings) if not name and not any(_cell(line, i) for line in body)]
    unnamed = headings if named else map(names.positional, range(len(headings)))
    skipped = (f"skipped the title above row {sample[start].number}",) if start else ()
    lines = _regular(chain(body, grid.lines), len(headings), blank if named else [])
    return Table(
        [Column(name) for name in unnamed],
        text_batches(lines, len(headings)),
        grid.estimate,
        named,
        unused=frozenset(blank if named else []),
        separator=grid.separator,
        held_bytes=grid.held_bytes,
        notes=grid.notes + skipped,
    )


def _sample(lines: Iterator[Line]) -> list[Line]:
    sample = list(islice(lines, 15))
    if not sample:
        raise InputError("the file is empty.")
    return sample + list(islice(lines, min(SAMPLE_ROWS, batch_rows(len(sample[-1].cells)))))


def _cell(line: Line, position: int) -> str:
    return line.cells[position].strip() if position < len(line.cells) else ""


def _reach(line: Line) -> int:
    """The number of cells up to the last one that holds something."""
    return next(i + 1 for i in reversed(range(len(line.cells))) if line.cells[i].strip())


def _width(sample: Sequence[Line]) -> int:
    """The usual number of cells in a row. Titles are at the top, so ties go to the later rows."""
    return Counter(len(line.cells) for line in reversed(sample)).most_common(1)[0][0]


def _data_width(body: Sequence[Line], width: int) -> int:
    return min(width, max(map(_reach, body)))


def _start(sample: list[Line], width: int, transposed: bool) -> tuple[int, bool]:
    """The table's first line, and whether that is a header."""
    edges = sorted({*range(min(width, EDGE_COLUMNS)), *range(max(0, width - EDGE_COLUMNS), width)})
    lower = sample[len(sample) // 2 :]
    numeric = [i for i in edges if _is_numeric([_cell(line, i) for line in lower])]
    full = max(line.filled for line in lower if len(line.cells) <= width or line is lower[-1])
    best = None
    for at, line in enumerate(sample):
        if _is_title(line, width, full):
            continue
        if _is_header(line, sample[at + 1 :], numeric, transposed):
            after_a_gap = at > 0 and line.number > sample[at - 1].number + 1
            if best is None or (line.filled, after_a_gap) > (sample[best].filled, False):
                best = at
            if numeric:
                continue
        break
    if best is not None:
        return best, True
    return next((at for at, line in enumerate(sample) if not _is_remark(line)), 0), False


def _is_numeric(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) > sum(map(is_word, cells))


def _is_remark(line: Line) -> bool:
    return line.cells[0].startswith(("# ", "% ")) or (line.filled == 1 and is_word(line.cells[0]))


def _is_title(line: Line, width: int, full: int) -> bool:
    """Whether a line above the data is too short, or too long, to be the header."""
    first = next(cell for cell in line.cells if cell.strip())
    short = 2 * line.filled <= full or (line.filled < full - 1 and _reach(line) < width)
    return is_word(first) and (
        short or line.filled > width or (line.filled == 2 < full and is_number(_cell(line, 1)))
    )


def _is_header(line: Line, below: list[Line], numeric: list[int], transposed: bool) -> bool:
    cells = [_cell(line, i) for i in numeric]
    if not numeric or 2 * sum(map(is_word, cells)) >= sum(map(bool, cells)) > 0:
        return True
    words = [i for i, cell in enumerate(line.cells) if is_word(cell)]
    if any(_cell(line, i) == _cell(other, i) for other in below for i in words[-EDGE_COLUMNS:]):
        return False
    # Columns named by numbers: a DataFrame's 0, 1, 2, wavelengths, or the samples of a transposed table.
    numbers = [cell for cell in cells if is_number(cell)]
    if transposed and words and all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers):
        return not below or not all(_cell(below[0], i).isdecimal() for i in numeric) or _counts(numbers, 3)
    if any(names.is_heading(line.cells[i]) for i in {*words[:1], *words[-1:]}) and not _alike(
        line, below, words
    ):
        return True
    if _runs_one_way(cells) and not any(_runs_one_way([_cell(row, i) for i in numeric]) for row in below):
        return True
    counts_below = any(_counts([_cell(other, i) for i in numeric], 3) for other in below[:3])
    return _counts(numbers, 3 if words or numbers[:1] == ["0"] else 5) and not counts_below


def _alike(line: Line, below: list[Line], words: list[int]) -> bool:
    """Whether a word that could be a heading is followed by others of its kind."""
    return any(names.is_heading(_cell(other, i)) for other in below[:1] for i in words if _cell(other, i))


def _counts(cells: list[str], least: int) -> bool:
    """Whether these are whole numbers that rise in equal steps."""
    if len(cells) < least or not all(map(str.isdecimal, cells)):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0


def _runs_one_way(cells: list[str]) -> bool:
    """Whether these are many numbers that only rise or only fall, as the wavelengths of a spectrum do."""
    values = NumberReader(";").read([cell for cell in cells if is_number(cell)])
    return len(values) >= ORDERED_HEADINGS and bool(
        (values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all()
    )


def _headings(header: Line, body: list[Line], width: int) -> list[str]:
    headings = [" ".join(cell.split()) for cell in header.cells]
    headings[0] = headings[0].removeprefix("# ").removeprefix("#") or headings[0]
    reach = _data_width(body, width)
    if reach == len(headings) + 1 and len({_cell(line, 0) for line in body}) == len(body):
        return ["", *headings]  # R gives the column of row names no heading
    return headings[: max(reach, _reach(header))]


def _regular(lines: Iterable[Line], width: int, blank: list[int]) -> Iterator[Line]:
    for line in lines:
        if len(line.cells) < width or (len(line.cells) > width and _reach(line) > width):
            raise InputError(
                f"row {line.number} has {_reach(line)} values where the table has {width} columns: "
                f"{' '.join(line.cells[:6])[:60]!r}. Mend or remove that row."
            )
        for position in blank:
            if line.cells[position].strip():
                raise InputError(
                    f"row {line.number} has a value in column {position + 1}, which has no name."
                )
        yield line
