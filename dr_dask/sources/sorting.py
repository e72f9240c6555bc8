"""Sorting more records than a task holds. Each task sorts its own into runs, and each span merges its share.

A record is a list whose first item, a text, is its key. Spans begin at keys that their hashes single out, so
they follow from the keys alone, whoever sorted them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from dr_dask.sources import hashes
from dr_dask.sources.shelf import Holder, Shelf, Shelved, load_all

RUN_RECORDS, CHUNK_RECORDS = 2**16, 256
SAMPLED = 1024
"""One key in so many is a sample."""
FEWEST_SAMPLES, MOST_SAMPLES = 32, 128
"""To a span. Where there are many spans they are longer, so that each run is read in fewer shares."""

Record = Sequence[Any]
_KEY = itemgetter(0)


class Run(NamedTuple):
    first: str
    last: str
    records: int
    samples: list[str]
    holder: Holder
    chunks: Shelved
    """The first and last key of each, and its place."""


@dataclass
class Sorter:
    shelf: Shelf
    _held: list[Record] = field(default_factory=list)
    _runs: list[Run] = field(default_factory=list)

    def add(self, record: Record) -> None:
        self._held.append(record)
        if len(self._held) >= RUN_RECORDS:
            self.runs()

    def runs(self) -> list[Run]:
        """Of all that was added so far."""
        if held := sorted(self._held, key=_KEY):
            chunks = [held[start : start + CHUNK_RECORDS] for start in range(0, len(held), CHUNK_RECORDS)]
            places = self.shelf.put(chunks)
            index = [(some[0][0], some[-1][0], *at[1:]) for some, at in zip(chunks, places, strict=True)]
            samples = list(set(filter(is_sample, map(_KEY, held))))
            ends = held[0][0], held[-1][0]
            self._runs.append(Run(*ends, len(held), samples, places[0].holder, self.shelf.put_one(index)))
        self._held = []
        return self._runs


def runs_of(shelf: Shelf, records: Iterable[Record]) -> list[Run]:
    sorter = Sorter(shelf)
    for record in records:
        sorter.add(record)
    return sorter.runs()


def is_sample(key: str) -> bool:
    return not hashes.of_text(key) % SAMPLED


class Span(NamedTuple):
    """The keys from `low` to before `high`, if that is given."""

    low: str
    high: str | None

    def among(self, runs: Iterable[Run]) -> list[Run]:
        """Those that it needs, as a task should carry them."""
        return [run._replace(samples=[]) for run in runs if self.meets(run.first, run.last)]

    def records(self, runs: Iterable[Run]) -> Iterator[Record]:
        """Run by run, so those of one key come in the order in which they were added."""
        low, high = self
        for run in self.among(runs):
            places = [Shelved(run.holder, *at[2:]) for at in run.chunks.load() if self.meets(*at[:2])]
            for chunk in load_all(run.holder, places):
                is_inside = low <= chunk[0][0] and (high is None or chunk[-1][0] < high)
                yield from chunk if is_inside else (one for one in chunk if self.meets(one[0], one[0]))

    def merged(self, runs: Iterable[Run]) -> list[Record]:
        return sorted(self.records(runs), key=_KEY)

    def meets(self, first: str, last: str) -> bool:
        return self.low <= last and (self.high is None or first < self.high)


EVERYTHING = Span("", None)


def spans_of(samples: Iterable[Iterable[str]]) -> list[Span]:
    keys = sorted(set().union(*samples))
    step = min(MOST_SAMPLES, max(FEWEST_SAMPLES, len(keys) // FEWEST_SAMPLES))
    return [Span(low or "", high) for low, high in pairwise([None, *keys[step::step], None])]
