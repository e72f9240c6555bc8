"""CSV files that a spreadsheet opens without running anything in them."""

import csv
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from dr_dask.store.location import Location

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_ANY_FORMULA = re.compile(f"\0(?:{_FORMULA.pattern})")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def uncell(text: str) -> str:
    return text[1:] if text.startswith("'") and cell(text[1:]) == text else text


def _cells(column: Any) -> Iterable[Any]:
    """One search of the whole column is far quicker than one for each cell, and seldom finds anything."""
    values = column.tolist()
    is_plain = column.dtype.kind in "iuf" or not _ANY_FORMULA.search("\0" + "\0".join(values))
    return values if is_plain else map(cell, values)


def encode(rows: Iterable[Sequence[Any]]) -> bytes:
    return _encode(map(cell, row) for row in rows)


def encode_columns(columns: Sequence[Any]) -> bytes:
    """From NumPy arrays of one length."""
    return _encode(zip(*map(_cells, columns), strict=True))


def _encode(rows: Iterable[Iterable[Any]]) -> bytes:
    """Older Pythons quote a carriage return in a cell only if lines end with one."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    return "".join(f"{line[:-2]}\n" for line in lines).encode()


def write_csv(location: Location, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with location.writer() as file:
        file.write(encode([header]))
        for row in rows:
            file.write(encode([row]))
