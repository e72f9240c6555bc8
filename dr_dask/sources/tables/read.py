"""Streaming a table's rows as numbers. Nothing is dropped or filled unless an option says so."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.rows import Rows
from dr_dask.sources.tables import names, roles
from dr_dask.sources.tables.layout import TableLayout
from dr_dask.sources.tables.numbers import MISSING, NOT_A_NUMBER, NumberReader, is_ambiguous
from dr_dask.sources.tables.suspects import Labels, RowNumbers, Totals
from dr_dask.sources.tables.table import Batch, batch_rows
from dr_dask.sources.tables.transposed import open_upright
from dr_dask.store.location import Location

ROWS_NUMBERS = 500_000
"""The most numbers handed over at once. One nominal cell can become thousands."""


def read_table(location: Location, layout: TableLayout, job: Job) -> Iterator[Rows]:
    """The rows in order, in float64. Some faults show only after the last row, so take them all."""
    with open_upright(location, layout.transposed, layout.ignored, strict=False) as table:
        if [column.name for column in table.columns] != [column.name for column in layout.columns]:
            raise InputError("the file's columns changed while it was being read. Run the job again.")
        converter = Converter(layout, table.separator)
        for batch in table.batches:
            yield from converter.rows(batch)
        converter.finish()


class Converter:
    """Turns one table's batches into rows, in order."""

    def __init__(self, layout: TableLayout, separator: str) -> None:
        self.layout = layout
        self.reader = NumberReader(separator, layout.na_values)
        self.nominal = [at for at in layout.features if layout.columns[at].values is not None]
        self.numeric = [at for at in layout.features if layout.columns[at].values is None]
        # A batch is first read with one code for each nominal cell, after its numbers.
        lengths = [layout.columns[at].length or 1 for at in self.numeric + self.nominal]
        self.origin = np.repeat(self.numeric + self.nominal, lengths)
        self.plain = np.flatnonzero([layout.columns[at].is_plain for at in self.origin])
        self.width = len(layout.feature_names)
        self.row_numbers, self.labels = RowNumbers(len(self.plain)), Labels()
        self.seen = self.kept = 0
        self.totals = Totals()

    def rows(self, batch: Batch) -> Iterator[Rows]:
        values = self._values(batch)
        labels, groups = (self._text(batch, at) for at in (self.layout.label_at, self.layout.group_at))
        ids = self._ids(batch)
        self.totals.see(batch.where(len(batch) - 1), ids, labels)
        self.row_numbers.see(values[:, self.plain])
        self.labels.see(labels if self.layout.label_guessed else [])
        keep = ~np.isnan(values).any(axis=1) if self.layout.missing == "drop" else np.ones(len(batch), bool)
        self.seen, self.kept = self.seen + len(batch), self.kept + int(keep.sum())
        step = batch_rows(self.width, ROWS_NUMBERS)
        for start in range(0, len(batch), step):
            part = slice(start, start + step)
            gone = (start + np.flatnonzero(~keep[part])).tolist()
            dropped = [(ids[row], self._why(batch, values, row)) for row in gone]
            texts = [list(compress(cells[part], keep[part])) for cells in (ids, labels, groups)]
            yield Rows(self._expand(values[part][keep[part]]), texts[0], texts[1], texts[2], dropped)

    def finish(self) -> None:
        """The checks that need every row."""
        layout, watch = self.layout, self.row_numbers
        if not self.kept:
            raise InputError("every row has a missing value. Use --missing mean, or --ignore-columns.")
        if self.totals.found:
            raise InputError(f"{self.totals.found} sums up the table and is no sample. Remove that row.")
        if layout.label_guessed and not self.labels.are_classes():
            raise roles.not_classes(layout.label or "", len(self.labels.counts), [])
        suspects = watch.counting() + watch.shuffled() + watch.rising() if layout.seek_row_numbers else []
        if suspects:
            name = layout.columns[self.origin[self.plain[suspects[0]]]].name
            raise roles.may_be_id(name)

    def _values(self, batch: Batch) -> np.ndarray:
        numbers = [batch.numbers(self.numeric, self.reader)] if self.numeric else []
        values = np.column_stack([*numbers, *(self._codes(batch, at) for at in self.nominal)])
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
        """Codes become indicator columns, in their column's place."""
        if not self.nominal:
            return values
        parts = []
        for at in self.layout.features:
            part, declared = values[:, self.origin == at], self.layout.columns[at].values
            indicators = part if declared is None else part == np.arange(len(declared))
            parts.append(np.where(np.isnan(part), np.nan, indicators))
        return np.hstack(parts)

    def _text(self, batch: Batch, at: int | None) -> list[str]:
        return [""] * len(batch) if at is None else list(map(names.composed, batch.text(at)))

    def _ids(self, batch: Batch) -> list[str]:
        if self.layout.id_at is None:
            return [str(self.seen + row + 1) for row in range(len(batch))]
        ids = batch.text(self.layout.id_at)
        if "" in ids:
            raise InputError(
                f"{batch.where(ids.index(''))} has no id in {self.layout.id!r}. Mend or remove it."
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
                "Save the table with decimal points and no thousands separators."
            )
        return InputError(
            f"{place} holds {cell!r}, which is not a number. Mend or remove that row, leave the column out "
            "with --ignore-columns, name it with --label-column or --id-column, or, if this means missing, "
            "give --na-values and --missing."
        )
