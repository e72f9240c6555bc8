"""Who lists a source. Here that is the caller alone; the commands' subclass has workers."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from dr_dask.sources import walking
from dr_dask.sources.walking import Walked
from dr_dask.store.location import Location

T = TypeVar("T")
R = TypeVar("R")


class Crew:
    patience = math.inf
    """The seconds for which the caller lists by itself, before it hands the rest to `map`."""

    def walk(self, source: Location) -> Iterator[Walked]:
        return walking.walk(source)

    def map(self, source: Location, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`work` reads the source. The items and the results must be small."""
        return list(map(work, items))
