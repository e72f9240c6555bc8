"""Finding the table in lines of cells: the titles above it, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.tables import headings
from dr_dask.sources.tables.cells import is_image_name, matched
from dr_dask.sources.tables.numbers import MISSING, NumberReader, is_word
from dr_dask.sources.tables.table import (
    Batch,
    Column,
    Hints,
    Line,
    Table,
    batch_rows,
    column_of,
    text_batches,
    width_of,
)

SAMPLE_ROWS = 200
EDGE_COLUMNS = 100
"""Only this many columns at each side of a wide table are consulted."""
ORDERED_HEADINGS = 10
"""A row of this many measurements is in order by chance less than once in a million."""

_DATAFRAME = (["", "0"], ["", "0", "1"])
"""How pandas heads an index and columns that have no names."""
_COMMENT = re.compile(r"\s*[#%]+(\s|$)")


def table(lines: Iterator[Line], hints: Hints, separator: str = "") -> Table:
    lines = (line for line in lines if any(map(str.strip, line.cells)))
    sample = _sample(lines)
    spaced = hints.ragged and separator == " "
    if spaced and not hints.ids and not hints.names and _is_one_column(sample):
        return table((Line(n, [" ".join(cells)]) for n, cells in chain(sample, lines)), hints)
    top = _Top(sample, hints)
    start, names = top.header()
    body = sample[start + bool(names) :]
    if not body:
        raise InputError("there is a header but no row of data.")
    width = max(len(names), top.width) if names else _spaced_width(body) if spaced else top.width
    blank = [i for i, name in enumerate(names) if not name and not any(_cell(line, i) for line in body)]
    titles = [*names, *map(headings.positional, range(len(names), width))]
    firsts = (next(filter(None, (_cell(line, i) for line in body)), "") for i in range(width))
    columns = list(map(column_of, titles, firsts))
    rows: Iterable[Line] = chain(body, lines)
    if hints.ragged:
        rows = (_fitted(line, width, spaced) for line in rows if not _is_comment(line))
    return Table(
        columns,
        batches(rows, columns, blank),
        named=bool(names),
        unused=frozenset(blank),
        separator=separator,
        notes=(f"skipped the title above row {sample[start].number}",) if start else (),
    )


def batches(lines: Iterable[Line], columns: list[Column], blank: Collection[int]) -> Iterator[Batch]:
    return text_batches(_regular(lines, len(columns), blank), width_of(columns))


def _sample(lines: Iterator[Line]) -> list[Line]:
    sample = list(islice(lines, 15))
    if not sample:
        raise InputError("the file is empty.")
    while _is_comment(sample[-1]) and (line := next(lines, None)):
        sample.append(line)
    return sample + list(islice(lines, min(SAMPLE_ROWS, batch_rows(len(sample[-1].cells)))))


def _cell(line: Line, position: int) -> str:
    return line.cells[position].strip() if position < len(line.cells) else ""


def _filled(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _reach(line: Line) -> int:
    """The number of cells up to the last one that holds something."""
    return next(i + 1 for i in reversed(range(len(line.cells))) if line.cells[i].strip())


def _is_comment(line: Line) -> bool:
    return _COMMENT.match(line.cells[0]) is not None


def _kind(cell: str) -> str:
    if cell.lower() in MISSING:
        return ""
    if not is_word(cell):
        return "number"
    return "image" if is_image_name(cell) else "code" if any(map(str.isdigit, cell)) else "word"


class _Top:
    """The first lines. The lower half of them shows what rows of data are like."""

    def __init__(self, sample: list[Line], hints: Hints) -> None:
        self.sample, self.hints = sample, hints
        rows = [line for line in sample if not _is_comment(line)] or sample
        lower = rows[len(rows) // 2 :]
        self.cells = Counter(len(line.cells) for line in reversed(lower)).most_common(1)[0][0]
        self.full = max(_filled(line.cells[: self.cells]) for line in lower)
        edges = {*range(self.cells)[:EDGE_COLUMNS], *range(self.cells)[-EDGE_COLUMNS:]}
        self.kinds = {i: _column_kind([_cell(line, i) for line in lower]) for i in sorted(edges)}
        self.first = next((at for at in range(len(sample)) if not self._is_above_data(at)), len(sample))
        self.width = min(self.cells, max(map(_reach, sample[self.first :] or sample)))

    def header(self) -> tuple[int, list[str]]:
        """The table's first line, and its names if that is a header."""
        fitting = [at for at in range(self.first) if self._fits(at)]
        if fitting and self.hints.header is not False:
            # Of lines alike the first is taken, so that a row of units is refused, not lost.
            best = max(fitting, key=self._rank)
            return best, self._names(best)
        start = next((at for at in range(self.first) if not self._is_remark(at)), self.first)
        if start == len(self.sample):
            raise InputError("there is no row of data.")
        named = self._heads_numbers(start) if self.hints.header is None else self.hints.header
        return start, self._names(start) if named else []

    def _is_lone(self, line: Line) -> bool:
        """A title, or the count that some lists begin with."""
        return _filled(line.cells) == 1 < self.full and (
            len(line.cells) == 1 or any(map(is_word, line.cells))
        )

    def _is_remark(self, at: int) -> bool:
        line = self.sample[at]
        return _is_comment(line) or self._is_lone(line) or len(line.cells) != self.cells

    def _is_above_data(self, at: int) -> bool:
        line = self.sample[at]
        own = {i: _kind(_cell(line, i)) for i in self.kinds}
        if _is_comment(line) or any(own[i] == kind == "image" for i, kind in self.kinds.items()):
            return _is_comment(line)
        short = 2 * _filled(line.cells) <= self.full and own[0] == "word"
        if short or self._is_lone(line) or list(line.cells[:3]) in _DATAFRAME:
            return True
        typed = [i for i, kind in self.kinds.items() if kind != "word" and own[i]]
        measured = sum(own[i] == "number" and not _cell(line, i).isdecimal() for i in typed)
        if not self.hints.ragged and 2 * measured >= len(typed) > 0:
            return False
        return self._headings(at) > 0 or self._is_unlike_data(at, {i: own[i] for i in typed})

    def _is_unlike_data(self, at: int, own: dict[int, str]) -> bool:
        """`own` has the line's kinds of cell, in the columns that hold other things than words."""
        unlike = [
            i
            for i, kind in own.items()
            if kind != self.kinds[i] and (kind, self.kinds[i]) != ("number", "code")
        ]
        if len(unlike) == 1 and self._recurs(at, unlike[0]):
            return False
        if any(self.kinds[i] == "image" and own[i] != "code" for i in unlike):
            return True
        odd, cells = 2 * len(unlike) >= len(own) > 0, self.sample[at].cells
        if self.hints.ids and (odd or (not own and at == 0)):
            return not matched(filter(None, cells[:1] if own else cells), self.hints.ids)
        return odd

    def _recurs(self, at: int, position: int) -> bool:
        cell = _cell(self.sample[at], position)
        # A header that joined files repeat is no sign of data.
        others = (
            line for line in self.sample[at + 1 :] if self.cells < 4 or line.cells != self.sample[at].cells
        )
        return any(_cell(line, position) == cell for line in others)

    def _headings(self, at: int) -> int:
        """How many cells are words such as `label`, which the rows below do not have."""
        cells = {i: _cell(self.sample[at], i) for i in self.kinds}
        return sum(
            not self._recurs(at, i)
            for i, cell in cells.items()
            if headings.meaning(cell) in ("label", "unit", "id", "file")
            or headings.key(cell) in self.hints.names
        )

    def _fits(self, at: int) -> bool:
        """Whether a line above the data has a name for most columns, and none to spare."""
        line, names = self.sample[at], self._names(at)
        if _is_comment(line):
            return at + 1 == self.first and len(names) == self.width
        if len(names) < self.width or (self._is_lone(line) and self.width > 2):
            return False
        if self._is_lone(line) and len(line.cells) == 1:
            return self._headings(at) > 0
        spare = _filled(names) > self.cells and not (self.hints.ragged and self._headings(at))
        return 2 * _filled(names) >= self.full and not spare

    def _rank(self, at: int) -> tuple[int, int, bool]:
        after_a_gap = at > 0 and self.sample[at].number > self.sample[at - 1].number + 1
        return _filled(self._names(at)), self._headings(at), after_a_gap

    def _names(self, at: int) -> list[str]:
        line, body = self.sample[at], self.sample[max(at + 1, self.first) :]
        names = [" ".join(cell.split()) for cell in line.cells[: _reach(line)]]
        if names[0] == "#" and len(names) > self.width:
            del names[0]
        names[0] = names[0].removeprefix("#").strip() or names[0]
        unnamed = [""] * (self.width - len(names))
        # R and CelebA give the column of row names no heading. Measurements are no row names.
        if len(unnamed) == 1 and self.kinds[0] == "image":
            return names + unnamed if headings.meaning(names[0]) in ("file", "id") else unnamed + names
        if len(line.cells) >= self.width:
            return names + unnamed
        leading = {cell for row in body if is_word(cell := _cell(row, 0)) or cell.isdecimal()}
        return unnamed + names if len(unnamed) == 1 and len(leading) == len(body) else names

    def _heads_numbers(self, at: int) -> bool:
        """Whether a line with numbers names the columns, as a DataFrame's 0, 1, 2 or wavelengths do."""
        line, below = self.sample[at], self.sample[at + 1 :]
        words = [i for i in self.kinds if is_word(_cell(line, i))]
        numeric = [i for i, kind in self.kinds.items() if kind == "number" == _kind(_cell(line, i))]
        if self.hints.ids or not below or len(numeric) < 2 or any(self._recurs(at, i) for i in words):
            return False
        cells = [_cell(row, i) for row in (line, *below) for i in numeric]
        values = NumberReader().read(cells).reshape(-1, len(numeric))
        distinct = len(set(values[0])) == len(numeric) and _whole(values[0]).all()
        regular, foreign, headed = _is_regular(values), _is_foreign(values), self._headings(at) > 0
        # The samples of a transposed table are often named by numbers.
        samples = self.hints.transposed and distinct and bool(words)
        classes = [len({_cell(row, i) for row in below}) for i in words]
        strangers = sum(2 * count <= len(below) for count in classes)
        corner = not _cell(line, 0) and all(_cell(row, 0) for row in below)
        if (regular or samples) and (foreign or corner or headed or strangers > 1) or (regular and samples):
            return True
        lone_class = distinct and any(10 * count <= len(below) for count in classes)
        if (regular and len(numeric) > 2) or samples or headed or lone_class or (strangers and foreign):
            raise InputError(
                f"row {line.number}, {' '.join(line.cells[:8])[:60]!r}, may be a header or a row of data. "
                "Say which with --header or --no-header."
            )
        return False


def _whole(values: np.ndarray) -> np.ndarray:
    return values == np.floor(values)


def _is_regular(values: np.ndarray) -> bool:
    """Whether the first row counts or runs one way, and most others do not."""
    steps = np.diff(np.nan_to_num(values, posinf=0), axis=1)
    in_order = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    counts = (steps[0] == steps[0, 0]).all() and steps[0, 0] > 0 and (steps.shape[1] > 1 or values[0, 0] == 0)
    return bool(
        in_order[0] and 2 * in_order.sum() <= len(values) and (counts or values.shape[1] >= ORDERED_HEADINGS)
    )


def _is_foreign(values: np.ndarray) -> bool:
    """Whether most of the first row's numbers are unlike all those below them."""
    first, rest = values[0], values[1:]
    outside = (first < rest).all(axis=0) | (first > rest).all(axis=0)
    unlike = (outside & (len(rest) > 4)) | (_whole(first) & ~_whole(rest).any(axis=0))
    return bool(2 * unlike.sum() > len(first))


def _column_kind(cells: list[str]) -> str:
    kinds = Counter(filter(None, map(_kind, cells)))
    most = max(kinds, key=kinds.__getitem__, default="word")
    return "word" if most == "code" and kinds["word"] else most


def _is_one_column(sample: list[Line]) -> bool:
    """Lines such as `golden retriever` repeat, where a name and its class would not."""
    repeats = len({tuple(line.cells) for line in sample}) < len(sample)
    return repeats and _column_kind([line.cells[0] for line in sample]) == "word"


def _spaced_width(body: list[Line]) -> int:
    """Spaces cannot mark the end of a label of several words."""
    lengths = [len(line.cells) for line in body]
    numbers = ([_kind(cell) == "number" for cell in line.cells[1:]] for line in body)
    # A name may have a number after its first word, as Boeing 707 has.
    in_words = min(lengths) <= 2 and not any(any(row[:1]) or sum(row) > 1 for row in numbers)
    return min(2, max(lengths)) if in_words else max(lengths)


def _fitted(line: Line, width: int, spaced: bool) -> Line:
    cells = [*line.cells, *[""] * (width - len(line.cells))]
    return Line(line.number, [*cells[: width - 1], " ".join(cells[width - 1 :])] if spaced else cells)


def _regular(lines: Iterable[Line], width: int, blank: Collection[int]) -> Iterator[Line]:
    for line in lines:
        if len(line.cells) < width or (len(line.cells) > width and _reach(line) > width):
            raise InputError(
                f"row {line.number} has {_reach(line)} values where the table has {width} columns: "
                f"{' '.join(line.cells[:6])[:60]!r}. Mend or remove that row. "
                "A cell that holds the separator needs quotation marks."
            )
        for position in blank:
            if line.cells[position].strip():
                raise InputError(
                    f"row {line.number} has a value in column {position + 1}, which has no name."
                )
        yield line
