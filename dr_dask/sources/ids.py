"""A source's ids, in parts that tasks read for themselves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, compress, islice, pairwise
from operator import call
from typing import Any, NamedTuple, Protocol

import numpy as np

from dr_dask.sources.crew import Crew
from dr_dask.sources.shelf import Shelf, Shelved


class Part(Protocol):
    @property
    def rows(self) -> int: ...

    def ids(self) -> list[str]: ...


class _Share(NamedTuple):
    values: Shelved


@dataclass(frozen=True)
class Ids:
    """Calling it gives them all, in this process."""

    parts: Sequence[Any]
    crew: Crew
    is_large: bool

    def __call__(self) -> Iterator[str]:
        return _in_turn(self.parts)

    def portable(self) -> Callable[[], Iterator[str]]:
        """The same call, for a task to make."""
        return partial(_in_turn, self.parts)

    @cached_property
    def starts(self) -> np.ndarray:
        """The first row of each part, and then the number of all rows."""
        return np.cumsum([0, *(part.rows for part in self.parts)])

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    def cut(self, column: np.ndarray) -> list[Shelved]:
        """Each part's share of an array with a value for each row."""
        return self.crew.shelf.put(column[start:stop] for start, stop in pairwise(self.starts))

    def scan(
        self, stage: str, work: Callable[..., Iterable], *columns: np.ndarray | Sequence[Any]
    ) -> list[list[Shelved]]:
        """`work(part, *its share of each array, or its item of each list)`. What it gives is shelved."""
        own = (map(_Share, self.cut(one)) if isinstance(one, np.ndarray) else one for one in columns)
        items = list(zip(self.parts, *own, strict=True))
        return self.crew.map(stage, partial(_scan, self.crew.shelf, work), items, self.is_large)

    def search(self, stage: str, work: Callable[[list[str]], Iterable], keep: np.ndarray) -> Iterator[Any]:
        """All that `work` finds, given each part's ids that are in this mask."""
        found = self.scan(stage, partial(_search, work), keep)
        return chain.from_iterable(some.load() for [some] in found)

    def some(self, mask: np.ndarray) -> Iterator[str]:
        """Those in the mask, for a caller who wants few: parts without any are not read."""
        for part, (start, stop) in zip(self.parts, pairwise(self.starts), strict=True):
            if (own := mask[start:stop]).any():
                yield from compress(part.ids(), own.tobytes())

    def look_up(self, work: Callable[[Any, np.ndarray], list], rows: np.ndarray) -> list[Any]:
        """For a few ascending rows, what `work(part, its own of them)` gives for each."""
        cuts = pairwise(rows.searchsorted(self.starts))
        own = (rows[slice(*cut)] - start for cut, start in zip(cuts, self.starts, strict=False))
        items = [partial(work, part, some) for part, some in zip(self.parts, own, strict=True) if len(some)]
        return list(
            chain.from_iterable(self.crew.map("look-up", call, items, self.is_large and len(items) > 1))
        )

    def named(self, rows: np.ndarray) -> list[tuple[int, str]]:
        """(row, id) for a few ascending rows."""
        return list(zip(rows.tolist(), self.look_up(_named, rows), strict=True))

    def first(self, count: int) -> list[str]:
        return list(islice(self(), count))


def _in_turn(parts: Sequence[Part]) -> Iterator[str]:
    return chain.from_iterable(part.ids() for part in parts)


def _named(part: Part, rows: np.ndarray) -> list[str]:
    return list(map(part.ids().__getitem__, rows.tolist()))


def _scan(shelf: Shelf, work: Callable[..., Iterable], item: tuple) -> list[Shelved]:
    part, *columns = item
    return shelf.put(
        list(work(part, *(one.values.load() if isinstance(one, _Share) else one for one in columns)))
    )


def _search(work: Callable[[list[str]], Iterable], part: Part, keep: np.ndarray) -> list[list]:
    return [list(work(list(compress(part.ids(), keep.tobytes())))) if keep.any() else []]
