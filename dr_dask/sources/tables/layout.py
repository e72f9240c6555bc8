"""What each column of a table is for. It is stored with the rows, so that new rows are made alike."""

from dataclasses import dataclass, fields
from typing import Any, Self

from dr_dask.sources.tables.table import Column


@dataclass(frozen=True)
class TableLayout:
    """Positions count from 0, in the table as it stands after any transposing."""

    columns: tuple[Column, ...]
    features: tuple[int, ...]
    label_at: int | None
    id_at: int | None
    group_at: int | None
    named: bool
    """Whether the file names its columns."""
    label_guessed: bool
    """The label was chosen from the first rows, so the reader checks it against all of them."""
    transposed: bool
    ignored: tuple[str, ...]
    missing: str
    na_values: tuple[str, ...]
    estimated_rows: int
    estimated_classes: int
    worker_bytes: int
    """About the most that reading the table holds in memory."""
    one_hot: tuple[int, ...] = ()
    """A 0/1 column for each class, in place of `label_at`."""
    split_at: int | None = None
    decimal: str = ""
    """The decimal marks that the first rows show."""

    @property
    def feature_names(self) -> list[str]:
        return [name for position in self.features for name in self.columns[position].feature_names]

    def to_json(self) -> dict[str, Any]:
        stored = {name: _retyped(value, tuple, list) for name, value in vars(self).items()}
        return stored | {"columns": [_column_to_json(column) for column in self.columns]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        known = {field.name for field in fields(cls)}
        given = {name: _retyped(value, list, tuple) for name, value in stored.items() if name in known}
        given["columns"] = tuple(map(_column_from_json, stored["columns"]))
        return cls(**given)


def _retyped(value: Any, old: type, new: type) -> Any:
    return new(value) if isinstance(value, old) else value


def _column_to_json(column: Column) -> Any:
    if column.values is not None:
        return {"name": column.name, "values": list(column.values)}
    return column.name if column.length is None else {"name": column.name, "length": column.length}


def _column_from_json(stored: Any) -> Column:
    if isinstance(stored, str):
        return Column(stored)
    return Column(stored["name"], _retyped(stored.get("values"), list, tuple), stored.get("length"))
