"""What inspection hands to the summaries and the page."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dr_dask.core.audit.copies import Sets
from dr_dask.core.audit.mistakes import ClassRecall, Confusions
from dr_dask.core.duplicates import Duplicates


class Twins(NamedTuple):
    """The copies within one data group."""

    identical: Duplicates
    near: Sets
    """Of identical rows, only the first is here."""
    by_chance: bool = False
    """Whether the identical rows are different records that happen to agree."""
    near_apart: bool = False
    """Whether near-copies were left in different folds, since every class would else lie in one."""


class Entry(NamedTuple):
    """A row as the page shows it."""

    id: str
    label: str
    picture: np.ndarray | None
    """(y, x, channel)."""


class Card(NamedTuple):
    """Rows that are shown side by side, and a few words on them."""

    entries: list[Entry]
    remark: str = ""


class Patterns(NamedTuple):
    """What PCA makes of pictures. Each ends in the axes (y, x, channel)."""

    mean: np.ndarray
    components: np.ndarray
    originals: np.ndarray
    rebuilt: np.ndarray
    """Each original from each number of components in `steps`."""
    steps: list[int]


class Views(NamedTuple):
    points: np.ndarray
    """A sample of rows on the first two principal components."""
    label: np.ndarray
    variance: np.ndarray | None
    """Each principal component's share, where PCA ran."""
    patterns: Patterns | None


class Rejects(NamedTuple):
    total: int
    first: list[tuple[str, str]]
    """(id, reason) of the few that the page shows."""


@dataclass(frozen=True)
class Findings:
    classes: np.ndarray
    """The names of the training rows' classes."""
    recall: ClassRecall | None
    confusions: Confusions | None
    views: Views
    rejects: Rejects
    twins: Twins | None
    """None where they were not looked for."""
    audited: tuple[int, int] | None = None
    """How many rows the lists cover, of how many. None under --no-audit."""
    counts: dict[str, int] = field(default_factory=dict)
    """For run.json. `duplicates` and `near_copies` count every row of a set, the first too."""
    galleries: dict[str, list[Card]] = field(default_factory=dict)
    """The head of each list."""
