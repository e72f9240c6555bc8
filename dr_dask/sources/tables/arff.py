"""WEKA's ARFF, dense or sparse, and KEEL's dialect of it. Both declare their columns."""

import re
from collections.abc import Iterable, Iterator

from dr_dask.errors import InputError
from dr_dask.sources.tables import headings
from dr_dask.sources.tables.table import Column, Line, Table, text_batches

Numbered = Iterator[tuple[int, str]]

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(.*)")
_ITEM = re.compile(rf"""((?:(?:^|(?<=[\s,]))(?:{_QUOTED})|[^,%])*)(,|%.*|$)""")
_MISSING = ("?", "<null>")


def is_arff(head: list[str]) -> bool:
    first = next((line for line in map(str.strip, head) if line and not line.startswith("%")), "")
    return first.lower().startswith(("@relation", "@attribute"))


def table(text: Iterable[str]) -> Table:
    stripped = enumerate(map(str.strip, text), 1)
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    columns, inputs, outputs = _declarations(lines)
    titles = [column.name for column in columns]
    unused = frozenset(range(len(columns)) if inputs else ()) - headings.many(titles, inputs, "@inputs")
    labels = frozenset(headings.many(titles, outputs, "@outputs")) or unused
    return Table(columns, text_batches(_rows(lines, columns), len(columns)), labels=labels, unused=unused)


def _declarations(lines: Numbered) -> tuple[list[Column], list[str], list[str]]:
    columns: list[Column] = []
    inputs: list[str] = []
    outputs: list[str] = []
    for number, line in lines:
        keyword, rest = (*line.split(None, 1), "")[:2]
        keyword = keyword.lower()
        if keyword == "@data" and columns:
            return columns, inputs, outputs
        if keyword == "@attribute":
            columns.append(_attribute(number, rest))
        elif keyword in ("@input", "@inputs"):
            inputs = [_value(item) for item in _items(rest)]
        elif keyword in ("@output", "@outputs"):
            outputs = [_value(item) for item in _items(rest)]
        elif keyword != "@relation":
            raise InputError(f"line {number} should be an @attribute or @data, but is {line[:40]!r}.")
    raise InputError("there is no @data line. The file may be cut short.")


def _attribute(number: int, declaration: str) -> Column:
    parts = _ATTRIBUTE.fullmatch(declaration)
    if not parts or not parts[2] or parts[2].lower().startswith("relational"):
        raise InputError(f"line {number} declares no numeric, nominal, string or date attribute.")
    if not parts[2].startswith("{"):
        return Column(_value(parts[1]))
    values = filter(None, map(_value, _items(parts[2][1:].rpartition("}")[0])))
    return Column(_value(parts[1]), tuple(dict.fromkeys(values)))


def _items(text: str) -> list[str]:
    if not any(mark in text for mark in "'\"%"):
        return text.split(",")
    items = []
    for item, end in _ITEM.findall(text):
        items.append(item)
        if end != ",":
            break
    return items


def _value(item: str) -> str:
    item = item.strip()
    if len(item) > 1 and item[0] == item[-1] and item[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", item[1:-1])
    return "" if item in _MISSING else item


def _rows(lines: Numbered, columns: list[Column]) -> Iterator[Line]:
    # A sparse row leaves out zeros, and a nominal attribute's zero is its first value.
    zeros = [column.values[0] if column.values else "0" for column in columns]
    for number, line in lines:
        cells = _sparse(number, line, zeros) if line.startswith("{") else _dense(line, len(columns))
        if len(cells) != len(columns):
            raise InputError(
                f"row {number} has {len(cells)} values for {len(columns)} attributes. Mend or remove it."
            )
        yield Line(number, cells)


def _dense(line: str, width: int) -> list[str]:
    items = _items(line)
    if len(items) == 1 < width:
        items = re.findall(rf"{_QUOTED}|\S+", items[0])
    return list(map(_value, items[:-1] if len(items) > width and not items[-1].strip() else items))


def _sparse(number: int, line: str, zeros: list[str]) -> list[str]:
    cells = zeros.copy()
    inner, brace, _ = line[1:].rpartition("}")
    for item in filter(str.strip, _items(inner) if brace else [line]):
        position, value = (*item.split(None, 1), "")[:2]
        if not (value and position.isdecimal() and int(position) < len(cells)):
            raise InputError(f"row {number} has {item[:40]!r} where an attribute's number and value belong.")
        cells[int(position)] = _value(value)
    return cells
