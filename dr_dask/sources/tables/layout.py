"""What each column of a table is for."""

from dataclasses import dataclass
from typing import Any, Self

from dr_dask.sources.tables.table import Column

BATCH_BYTES = 40_000_000
"""Two batches of cells as Python strings, and their numbers."""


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
    seek_row_numbers: bool
    """Likewise, the reader refuses a feature that turns out to number the rows."""
    transposed: bool
    ignored: tuple[str, ...]
    missing: str
    na_values: tuple[str, ...]
    estimated_rows: int
    estimated_classes: int
    worker_bytes: int
    """About the most that reading the table holds in memory."""

    @property
    def feature_names(self) -> list[str]:
        return [name for position in self.features for name in self.columns[position].feature_names]

    @property
    def label(self) -> str | None:
        return self._name(self.label_at)

    @property
    def id(self) -> str | None:
        """None where the rows are numbered from 1."""
        return self._name(self.id_at)

    @property
    def group(self) -> str | None:
        return self._name(self.group_at)

    def _name(self, position: int | None) -> str | None:
        return None if position is None else self.columns[position].name

    def to_json(self) -> dict[str, Any]:
        fields = {
            name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()
        }
        return fields | {"columns": [_column_to_json(column) for column in self.columns]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
        }
        fields["columns"] = tuple(map(_column_from_json, stored["columns"]))
        return cls(**fields)


def _column_to_json(column: Column) -> Any:
    if column.values is not None:
        return {"name": column.name, "values": list(column.values)}
    return column.name if column.length is None else {"name": column.name, "length": column.length}


def _column_from_json(stored: Any) -> Column:
    if isinstance(stored, str):
        return Column(stored)
    return Column(
        stored["name"], tuple(stored["values"]) if "values" in stored else None, stored.get("length")
    )
