"""What the reader of tables and label files hands to ingest."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows of a table. An empty label, group or split means that the row has none."""

    features: np.ndarray
    ids: list[str]
    labels: list[str]
    groups: list[str]
    splits: list[str]
    dropped: list[tuple[str, str]] = field(default_factory=list)
    """The id of each row that --missing drop left out, and the reason."""


class LabelRecord(NamedTuple):
    """One line of a label file. `id` is None in a bare list of labels."""

    id: str | None
    label: str
    group: str
    split: str = ""
    is_private: bool = False
    """Whether the group may be a person's id, which no message gives."""
