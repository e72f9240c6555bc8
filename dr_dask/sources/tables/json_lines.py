"""JSON Lines, and other rows that come as mappings. The first rows give the columns."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from dr_dask.errors import InputError
from dr_dask.sources.tables.cells import as_text
from dr_dask.sources.tables.table import Line, Table, batch_rows, column_of, text_batches, width_of


def mappings(text: Iterable[str]) -> Iterator[Mapping[str, Any]]:
    for number, line in enumerate(text, 1):
        try:
            row = json.loads(line) if line.strip() else None
        except ValueError:
            row = line
        if isinstance(row, dict):
            yield row
        elif row is not None:
            raise InputError(f"line {number} is no JSON object: {line.strip()[:40]!r}. Mend or remove it.")


def table(rows: Iterator[Mapping[str, Any]]) -> Table:
    sample = list(islice(rows, 1))
    sample += islice(rows, batch_rows(len(str(sample)) // 10))
    firsts: dict[str, Any] = {}
    for row in sample:
        firsts |= {name: value for name, value in row.items() if firsts.get(name) in (None, [])}
    columns = [column_of(name, as_text(value)) for name, value in firsts.items()]
    lines = (
        Line(number, [as_text(row.get(name)) for name in firsts])
        for number, row in enumerate(chain(sample, rows), 1)
    )
    nested = frozenset(i for i, value in enumerate(firsts.values()) if _is_nested(value))
    return Table(columns, text_batches(lines, width_of(columns)), nested=nested)


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (
        isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
    )
