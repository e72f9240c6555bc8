"""Files that give labels: CSV, workbooks, Parquet, plain lists of names and classes, and bare lists."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources.rows import LabelRecord
from dr_dask.sources.tables import arff, delimited, files, names, workbook
from dr_dask.sources.tables.numbers import is_number, is_word
from dr_dask.sources.tables.suspects import Labels
from dr_dask.sources.tables.table import Grid, Line
from dr_dask.store.location import Location

Ids = Callable[[], Iterable[str]]

SAMPLE_LINES = 200
TITLE_LINES = 20
MOST_DETAILS = 8
"""Columns of whole numbers, such as sizes and boxes, that a list of images may have and not be a table."""

_FLAGS = {"", "0", "1", "-1", "0.0", "1.0", "-1.0", "true", "false"}
_NESTED = (".json", ".jsonl", ".xml", ".yaml", ".mat")
_IMAGE = re.compile(rf".+{delimited.IMAGE_SUFFIX}", re.I)


@dataclass(frozen=True)
class _List:
    """The top of a label file."""

    titles: list[str]
    named: bool
    body: list[Line]
    spaced: bool

    def cells(self, position: int) -> list[str]:
        return [_cell(line, position) for line in self.body]

    def image_column(self) -> int | None:
        def holds_images(position: int) -> bool:
            return 2 * sum(bool(_IMAGE.fullmatch(cell)) for cell in self.cells(position)) > len(self.body)

        return next(filter(holds_images, range(min(len(self.titles), 50))), None)

    def is_bare(self) -> bool:
        """One label to a line. Lines such as `golden retriever` repeat, where ids would not."""
        if len(self.titles) == 1:
            return self.image_column() is None
        repeats = 2 * len(set(self.cells(0))) <= len(self.body)
        return self.spaced and not self.named and repeats and self.image_column() is None


def label_files(job: Job) -> list[Location]:
    """The files of --labels."""
    found = list(map(Location.of, job.labels))
    for location in found:
        if not location.exists():
            raise InputError(f"The label file {location} does not exist. Check --labels.")
    return found


def read_label_files(job: Job, ids: Ids | None = None, needed: bool = True) -> Iterator[LabelRecord]:
    return chain.from_iterable(read_labels(file, job, ids, needed) for file in label_files(job))


def read_labels(
    location: Location, job: Job, ids: Ids | None = None, needed: bool = True
) -> Iterator[LabelRecord]:
    """Each line's id, label and group. The label is empty where a line gives none."""
    if location.name.lower().endswith(_NESTED):
        raise InputError(f"{location} is not a kind of label file that is read. Save the labels as CSV.")
    with _open(location) as grid:
        top = _top(grid, [job.id_column, job.label_column, job.group_column])
        lines = chain(top.body, grid.lines)
        if top.is_bare():
            yield from (LabelRecord(None, names.composed(" ".join(line.cells).strip()), "") for line in lines)
            return
        id_at, label_at, group_at = _columns(top, job)
        _tell(location, top, id_at, label_at)
        # Spaces cannot mark an empty cell, nor the end of a label of several words.
        to_the_end = top.spaced and len(top.titles) == 2 and label_at == 1 and job.label_column is None
        for line in lines:
            _check(line, top, id_at)
            label = " ".join(line.cells[1:]) if to_the_end else _cell(line, label_at)
            yield LabelRecord(
                _cell(line, id_at), names.composed(label), names.composed(_cell(line, group_at))
            )


def is_path_list(location: Location, job: Job | None = None) -> bool:
    """Whether this file lists images, and is not a table of features that has file names as its ids."""
    if not files.is_table(location) or files.parts(location) != [location]:
        return False
    with _open(location) as grid:
        sample = list(islice(grid.lines, TITLE_LINES))
        if not any(_IMAGE.fullmatch(cell.strip()) for line in sample for cell in line.cells[:50]):
            return False
        top = _top(Grid(chain(sample, islice(grid.lines, TITLE_LINES)), grid.estimate, grid.separator), [])
    paths = top.image_column()
    numeric = [cells for cells in map(top.cells, range(len(top.titles))) if any(map(is_number, cells))]
    numeric = [cells for cells in numeric if not any(map(is_word, cells))]
    if (
        paths is None
        or len(numeric) > MOST_DETAILS
        or any("." in cell for cells in numeric[1:] for cell in cells)
    ):
        return False
    first = top.cells(paths)[0]
    image = Location.of(first) if os.path.isabs(first) or "://" in first else location.parent / first
    return len(numeric) <= 1 or image.exists()


@contextmanager
def _open(location: Location) -> Iterator[Grid]:
    with files.open_content(location) as content:
        if content.suffix in files.WORKBOOKS:
            yield workbook.grid(content)
        elif content.suffix in files.PARQUET:
            yield files.parquet_table(lambda: iter([content.stream])).as_grid()
        else:
            head, rest = delimited.first_lines(content)
            yield (
                arff.table(content, head, rest).as_grid()
                if arff.is_arff(head)
                else delimited.grid(content, head, rest)
            )


def _cell(line: Line, position: int | None) -> str:
    return line.cells[position].strip() if position is not None and position < len(line.cells) else ""


def _top(grid: Grid, options: Sequence[str | None]) -> _List:
    sample = [line for line in islice(grid.lines, SAMPLE_LINES) if not _is_comment(line)]
    if not sample:
        raise InputError("the file is empty.")
    spaced = grid.separator == " "
    usual = Counter(line.filled for line in reversed(sample)).most_common(1)[0][0]
    if usual > 1 and not (spaced and 2 * len({line.cells[0] for line in sample}) <= len(sample)):
        # A title, or the count that Outex's lists begin with.
        while sample[0].filled == 1 and not _IMAGE.fullmatch(sample[0].cells[0]):
            del sample[0]
    at = _header(sample, usual, {names.key(name) for name in options if name and not name.isdecimal()})
    if at is not None:
        if at + 1 == len(sample):
            raise InputError("there is a header but no labels.")
        titles = [" ".join(cell.split()) for cell in sample[at].cells]
        return _List(_trimmed(titles), True, sample[at + 1 :], spaced)
    width = max(len(_trimmed(line.cells)) for line in sample)
    if spaced and not any(is_number(cell) for line in sample for cell in line.cells[1:]):
        width = min(width, max(2, min(len(line.cells) for line in sample)))
    return _List([names.positional(position) for position in range(width)], False, sample, spaced)


def _is_comment(line: Line) -> bool:
    return line.number <= TITLE_LINES and line.cells[0].startswith("# ")


def _trimmed(cells: Sequence[str]) -> list[str]:
    return list(cells[: max(i + 1 for i, cell in enumerate(cells) if cell.strip())])


def _header(sample: list[Line], usual: int, wanted: set[str]) -> int | None:
    """The line near the top with the most words that head columns, or a first line unlike the rest."""

    def headings(at: int) -> int:
        line, later = sample[at], sample[at + 1 :]
        if line.filled < usual - 1 or any(_IMAGE.fullmatch(cell.strip()) for cell in line.cells):
            return 0
        found = [
            i for i, cell in enumerate(line.cells) if names.is_heading(cell) or names.key(cell) in wanted
        ]
        return sum(all(_cell(other, i) != _cell(line, i) for other in later) for i in found)

    images = (
        at for at, line in enumerate(sample) if any(_IMAGE.fullmatch(cell.strip()) for cell in line.cells)
    )
    above = min(next(images, TITLE_LINES), TITLE_LINES if usual > 1 else 1, len(sample))
    best = max(range(above), key=headings, default=0)
    if headings(best) and not _cell(sample[best], 0)[-1:].isdigit():
        return best
    if 0 < above < min(TITLE_LINES, len(sample)) and usual > 1:
        return above - 1 if sample[above - 1].filled >= usual else None
    has_digit = [any(map(str.isdigit, "".join(line.cells))) for line in sample]
    return 0 if len(sample) > 2 and not has_digit[0] and all(has_digit[1:]) else None


def _columns(top: _List, job: Job) -> tuple[int, int | None, int | None]:
    """Where the id, the label and the group are."""
    of_a_table = bool(job.source) and files.is_table(Location.of(job.source or ""))

    def given(wanted: str | None, flag: str, shared: bool) -> int | None:
        # A table and its label file share these options, so the name may be the table's.
        absent = wanted is None or (shared and job.labels and not names.find(top.titles, wanted))
        return None if absent or wanted is None else names.one(top.titles, wanted, flag)

    id_at = given(job.id_column, "--id-column", of_a_table)
    label_at = given(job.label_column, "--label-column", False)
    group_at = given(job.group_column, "--group-column", of_a_table)
    if id_at is None:
        id_at = _id_column(
            top, [i for i in range(len(top.titles)) if i != label_at], of_a_table and bool(job.labels)
        )
    if job.label_column is None:
        label_at = _label_column(top, [i for i in range(len(top.titles)) if i not in (id_at, group_at)])
    return id_at, label_at, group_at


def _id_column(top: _List, free: list[int], of_a_table: bool) -> int:
    free = [i for i in free if any(top.cells(i))] or [0]
    by_id = [i for i in free if names.means_id(top.titles[i])]
    by_file = [i for i in free if i == top.image_column()] + [
        i for i in free if names.means_file(top.titles[i])
    ]
    others = [i for i in free if not names.means_label(top.titles[i])]
    by_values = sorted(
        others, key=lambda i: (not top.titles[i], len(set(top.cells(i))) < 0.8 * len(top.body))
    )
    return [*(by_id + by_file if of_a_table else by_file + by_id), *by_values, *free][0]


def _label_column(top: _List, free: list[int]) -> int | None:
    named = [i for i in free if names.means_label(top.titles[i])]
    free = named or [i for i in free if any(top.cells(i)) and not names.is_heading(top.titles[i])] or free
    if len(free) > 1 and not named and not _last_is_plainly_the_label(top, free):
        counts = {i: len(set(top.cells(i))) for i in free if all(top.cells(i))}
        likely = ", ".join(
            f"{top.titles[i] if top.named else i + 1} ({names.listed(list(dict.fromkeys(top.cells(i))), 3)})"
            for i in sorted(counts, key=counts.__getitem__)[:5]
        )
        raise InputError(f"it is not clear which column is the label. Name it with --label-column: {likely}.")
    return free[-1] if free else None


def _last_is_plainly_the_label(top: _List, free: list[int]) -> bool:
    """Of several columns of 0 and 1, as in a one-hot file, each is as much the label as the last."""
    flags = [i for i in free if {cell.lower() for cell in top.cells(i)} <= _FLAGS and any(top.cells(i))]
    one_of_many = len(flags) > 1 and free[-1] in flags
    return (
        not (one_of_many or top.spaced and not top.named) and Labels().see(top.cells(free[-1])).are_classes()
    )


def _check(line: Line, top: _List, id_at: int) -> None:
    if not _cell(line, id_at):
        raise InputError(f"row {line.number} has no id in {top.titles[id_at]!r}. Mend or remove that row.")
    if not top.spaced and len(line.cells) > len(top.titles) and len(_trimmed(line.cells)) > len(top.titles):
        raise InputError(
            f"row {line.number} has more values than the {len(top.titles)} columns. "
            "Put quotation marks around a name or label that holds the separator."
        )


def _tell(location: Location, top: _List, id_at: int, label_at: int | None) -> None:
    label = "no label column" if label_at is None else f"the label is {top.titles[label_at]!r}"
    log.info("%s", printable(f"{location.name}: the id is {top.titles[id_at]!r}; {label}"))
