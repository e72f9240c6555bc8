"""Streaming a table's rows as numbers. Nothing is dropped or filled unless an option says so."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.records import RowBatch
from dr_dask.sources.tables import classes
from dr_dask.sources.tables.head import are_classes
from dr_dask.sources.tables.layout import TableLayout
from dr_dask.sources.tables.numbers import MISSING, NOT_A_NUMBER, NumberReader, is_ambiguous, is_number
from dr_dask.sources.tables.opening import hints_of, open_rows
from dr_dask.sources.tables.table import Batch, Numeric, Table, batch_rows
from dr_dask.store.location import Location

ROWS_NUMBERS = 500_000
"""The most numbers handed over at once. One nominal cell can become thousands."""
MANY_NUMBERS = 500_000
"""Fewer than this many are read sooner than Arrow is imported."""
MANY_COLUMNS = 5000
"""With more, what Arrow spends on each column outweighs what it saves."""
LAST_ROWS = 3
"""Where totals are looked for."""

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|std|stdev):?", re.I)


@contextmanager
def opened(location: Location, layout: TableLayout, job: Job, **more: Any) -> Iterator[Table]:
    """As it was described, with `more` hints."""
    header = job.header if layout.transposed else layout.named
    hints = replace(hints_of(job), transposed=layout.transposed, header=header, **more)
    if _suits_arrow(layout):
        hints = replace(hints, numeric=Numeric(layout.features, layout.decimal))
    with open_rows(location, hints, layout.ignored) as table:
        if [column.name for column in table.columns] != [column.name for column in layout.columns]:
            raise InputError("the file's columns changed while it was being read. Run the job again.")
        yield table


def _suits_arrow(layout: TableLayout) -> bool:
    large = layout.estimated_rows * len(layout.features) > MANY_NUMBERS and len(layout.columns) < MANY_COLUMNS
    plain = all(layout.columns[at].is_plain for at in layout.features)
    return large and plain and not layout.transposed and len(layout.decimal) < 2


class Converter:
    """Turns one table's batches into rows, in order."""

    def __init__(self, layout: TableLayout, job: Job, separator: str) -> None:
        self.layout, self.as_written = layout, job.similar_labels == "keep"
        self.reader = NumberReader(job.decimal, layout.na_values, separator)
        self.reader.marks.update(layout.decimal)
        self.nominal = [at for at in layout.features if layout.columns[at].values is not None]
        self.lists = [at for at in layout.features if layout.columns[at].length]
        self.plain = [at for at in layout.features if layout.columns[at].is_plain]
        # A batch is first read kind by kind, with one code for each nominal cell.
        order = self.plain + self.lists + self.nominal
        self.origin = np.repeat(order, [layout.columns[at].length or 1 for at in order])
        self.width = len(layout.feature_names)
        self.labels: Counter[str] = Counter()
        self.seen = self.kept = 0
        self.last: deque[tuple[str, str, str]] = deque(maxlen=LAST_ROWS)
        """The place, id and label of the latest rows."""

    def rows(self, batch: Batch) -> Iterator[RowBatch]:
        values = self._values(batch)
        labels = classes.labels_in(batch, self.layout.label_at, self.layout.one_hot, self.layout.columns)
        groups, splits = batch.groups(self.layout.group_at), batch.values(self.layout.split_at)
        ids = self._ids(batch)
        self.last.extend((batch.where(row), ids[row], labels[row]) for row in range(len(batch))[-LAST_ROWS:])
        self._refuse_header(batch, labels)
        if len(self.labels) < classes.MOST_COUNTED:
            self.labels.update(filter(None, labels))
        keep = ~np.isnan(values).any(axis=1) if self.layout.missing == "drop" else np.ones(len(batch), bool)
        self.seen, self.kept = self.seen + len(batch), self.kept + int(keep.sum())
        step = batch_rows(self.width, ROWS_NUMBERS)
        for start in range(0, len(batch), step):
            part = slice(start, start + step)
            gone = (start + np.flatnonzero(~keep[part])).tolist()
            dropped = [(ids[row], self._why(batch, values, row)) for row in gone]
            id, label, group, split = (
                list(compress(cells[part], keep[part])) for cells in (ids, labels, groups, splits)
            )
            yield RowBatch(
                self._expand(values[part][keep[part]] if gone else values[part]),
                id,
                label,
                group,
                split,
                dropped,
            )

    def finish(self) -> None:
        """The checks that need every row."""
        if not self.kept:
            raise InputError("every row has a missing value. Use --missing mean, or --ignore-columns.")
        for place, id, label in self.last:
            for word in filter(_TOTAL.fullmatch, [id] if self.labels[label] > 1 else [id, label]):
                raise InputError(f"{place}, {word!r}, sums up the table and is no sample. Remove that row.")
        if self.layout.label_guessed and not are_classes(self.labels):
            raise InputError(
                f"the last column looks like a measurement, and would make {len(self.labels):,} classes. "
                "Name the label with --label-column."
            )
        if (
            (at := self.layout.label_at) is not None
            and self.layout.columns[at].is_plain
            and not self.as_written
        ):
            classes.require_one_each(self.labels, self.layout.columns[at].name)

    def _refuse_header(self, batch: Batch, labels: list[str]) -> None:
        """Joined files repeat their header, which passes for a row where the columns are named by numbers."""
        at, columns = self.layout.label_at, self.layout.columns
        if at is not None and columns[at].name in labels and not is_number(columns[at].name):
            row = labels.index(columns[at].name)
            pairs = [(batch.text(i)[row], columns[i].name) for i in self.plain[:3]]
            if pairs and all(np.equal(*NumberReader().read(list(pair))) for pair in pairs):
                raise InputError(f"{batch.where(row)} repeats the header. Remove that row.")

    def _values(self, batch: Batch) -> np.ndarray:
        numbers = [batch.numbers(self.plain, self.reader)] if self.plain else []
        numbers += [batch.vectors(at, self.layout.columns[at], self.reader) for at in self.lists]
        numbers += [self._codes(batch, at)[:, None] for at in self.nominal]
        values = np.hstack(numbers) if len(numbers) > 1 else numbers[0]
        if np.isfinite(values).all():
            return values
        faults = np.isinf(values)
        if not faults.any() and self.layout.missing == "error":
            faults = np.isnan(values)
        if faults.any():
            row, place = divmod(int(faults.argmax()), values.shape[1])
            raise self._fault(batch, row, int(self.origin[place]), values[row, place])
        return values

    def _codes(self, batch: Batch, at: int) -> np.ndarray:
        known: dict[str, float] = {
            value: code for code, value in enumerate(self.layout.columns[at].values or ())
        }
        # A new table may come from a spreadsheet, which writes TRUE for true.
        known = {value.casefold(): code for value, code in known.items()} | known
        known = dict.fromkeys(MISSING, np.nan) | known | dict.fromkeys(self.layout.na_values, np.nan)
        return np.array(
            [known.get(cell, known.get(cell.casefold(), NOT_A_NUMBER)) for cell in batch.text(at)]
        )

    def _expand(self, values: np.ndarray) -> np.ndarray:
        """Codes become indicator columns, and every column goes to its place."""
        if not self.nominal and self.plain + self.lists == list(self.layout.features):
            return values
        parts = []
        for at in self.layout.features:
            part, declared = values[:, self.origin == at], self.layout.columns[at].values
            indicators = part if declared is None else part == np.arange(len(declared))
            parts.append(np.where(np.isnan(part), np.nan, indicators))
        return np.hstack(parts)

    def _ids(self, batch: Batch) -> list[str]:
        if self.layout.id_at is None:
            return [str(self.seen + row + 1) for row in range(len(batch))]
        ids = batch.text(self.layout.id_at)
        if "" in ids:
            raise InputError(
                f"{self._place(batch, ids.index(''), self.layout.id_at)} has no id. Mend that row."
            )
        return ids

    def _place(self, batch: Batch, row: int, at: int) -> str:
        name = self.layout.columns[at].name
        unit = "row" if self.layout.transposed else "column"
        return f"{batch.where(row)}, {unit} {name!r}" if self.layout.named else f"{batch.where(row)}, {name}"

    def _why(self, batch: Batch, values: np.ndarray, row: int) -> str:
        return f"missing value in {self._place(batch, row, self.origin[np.isnan(values[row]).argmax()])}"

    def _fault(self, batch: Batch, row: int, at: int, value: float) -> InputError:
        column, place = self.layout.columns[at], self._place(batch, row, at)
        cell = batch.text(at)[row][:40]
        if np.isnan(value):
            found = f"holds {cell!r}, which is missing or infinite" if cell else "has no value"
            return InputError(
                f"{place} {found}. Use --missing drop to leave such rows out, or --missing mean."
            )
        if column.values is not None:
            return InputError(
                f"{place} holds {cell!r}, which is not one of that column's declared values. "
                "If it means missing, add it to --na-values and give --missing."
            )
        if is_ambiguous(cell):
            return InputError(
                f"{place} holds {cell!r}, which may have a decimal mark or a thousands separator. "
                "Give the decimal mark with --decimal . or --decimal ,"
            )
        return InputError(
            f"{place} holds {cell!r}, which is not a number. Mend or remove that row, leave the column out "
            "with --ignore-columns, name it with --label-column or --id-column, or, if this means missing, "
            "give --na-values and --missing."
        )
