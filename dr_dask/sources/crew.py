"""Who goes through a source's names. Here that is the caller alone; the commands' subclass has workers."""

import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from dr_dask.sources import walking
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.shelf import Shelf
from dr_dask.sources.walking import Walked
from dr_dask.store.location import Location

T = TypeVar("T")
R = TypeVar("R")

FEW_FILES = 2**16
"""Up to so many, going through their names takes less time than waiting for workers would."""
FEW_ROWS = 2**17
"""The same for an array or a table, which may never need workers."""


class Listed(NamedTuple):
    """Some of a source's files."""

    files: int
    """0 where they are still to be listed, which only the caller may do."""
    walk: Callable[[], Iterable[Walked]]


class Crew(ExitStack):
    patience = math.inf
    """The seconds for which the caller lists by itself, before it hands the rest to `map`."""
    out: Location | None = None
    """The output folder, if it may be written to."""

    @cached_property
    def shelf(self) -> Shelf:
        """Without a name, it is a temporary file that no kill leaves."""
        return Shelf(self.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115

    @property
    def pseudonyms(self) -> Pseudonyms:
        return Pseudonyms.of(self.out)

    def walk(self, source: Location) -> list[Listed]:
        return [Listed(0, partial(walking.walk, source))]

    def shares(self, items: Sequence[T], is_large: bool) -> list[Sequence[T]]:
        """The items, as they should be cut into tasks."""
        return [items] if items else []

    def map(self, stage: str, work: Callable[[T], R], items: Sequence[T], is_large: bool) -> list[R]:
        """On the workers, if there are any and the work `is_large`. Items and results must be small."""
        return list(map(work, items))
