"""The commands' crew. The driver begins to list a source, and may finish alone; the workers do the rest."""

import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, islice, pairwise
from typing import NamedTuple, TypeVar

from dr_dask.errors import InputError
from dr_dask.progress import log, overhearing
from dr_dask.sources import hashes, walking
from dr_dask.sources.crew import FEW_FILES, Crew, Listed
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.sources.walking import Folder, Walked
from dr_dask.stages.checkpoints import spans
from dr_dask.stages.context import Context
from dr_dask.store.location import Entry, Location
from dr_dask.store.receipts import name_for

T = TypeVar("T")
R = TypeVar("R")

OWN_SECONDS = 2.0
"""About what starting workers takes."""
TASK_SECONDS = 20.0
"""After so long a task hands back the folders that it has not reached, to be shared anew."""
TASKS_PER_SLOT = 2
"""Each task costs the scheduler milliseconds, so their number follows the cluster and not the source."""
TELLING_FILES = 2**12
"""Once so many are listed, their folders show whether the rest would be too many for the driver."""
PIECE_FILES, FILES_BETWEEN_LOOKS = 2**13, 2**10


class _Done(NamedTuple):
    pieces: list[Listed]
    digest: int
    """The sum of one for each file and folder, so that neither their order nor the cut shows in it."""


Work = list[Folder]


@dataclass
class _Allowance:
    deadline: float
    files: float = math.inf
    gives_up: bool = False
    """Whether the deadline also holds within a folder, which is then left whole."""


class Survey(Crew):
    """Each source is walked once, however often it is asked for."""

    def __init__(self, ctx: Context, source: str | None = None) -> None:
        super().__init__()
        self._ctx, self._source, self._found = ctx, source, dict[Location, list[_Done]]()
        self.patience, self.out = OWN_SECONDS, ctx.out

    @property
    def pseudonyms(self) -> Pseudonyms:
        return self._ctx.pseudonyms

    @cached_property
    def shelf(self) -> Shelf:
        self.callback((place := self._ctx.scratch("listed", name_for(uuid.uuid4().hex))).remove)
        return Shelf(place)

    def walk(self, source: Location) -> list[Listed]:
        if not has_stamps(source):
            return super().walk(source)
        return [piece for part in self._parts(source) for piece in part.pieces]

    def digest(self, source: Location) -> int:
        """Changes when any file of the source is written, added, removed or moved."""
        return sum(part.digest for part in self._parts(source))

    def shares(self, items: Sequence[T], is_large: bool) -> list[Sequence[T]]:
        if not (items and is_large):
            return super().shares(items, is_large)
        count = min(len(items), TASKS_PER_SLOT * self._slots())
        return [items[a:b] for a, b in pairwise(len(items) * share // count for share in range(count + 1))]

    def map(self, stage: str, work: Callable[[T], R], items: Sequence[T], is_large: bool) -> list[R]:
        if not is_large:
            return super().map(stage, work, items, is_large)
        results = []
        for made, heard in self._ctx.map(
            stage, partial(_told, work, log.getEffectiveLevel()), self.shares(items, True)
        ):
            for level, message in heard:
                log.log(level, "%s", message)
            if isinstance(made, InputError):
                raise made
            results += made
        return results

    def _slots(self) -> int:
        pool = self._ctx.pool
        if self._source and not pool.check_read:
            pool.check_read = walking.glob_root(Location.of(self._source))
        return pool.resources.slots

    def _parts(self, source: Location) -> list[_Done]:
        """In the order of `walking.walk`, whoever listed them."""
        if source not in self._found:
            parts: list[_Done | Work] = []
            allowed = _Allowance(time.monotonic() + self.patience, FEW_FILES, source.is_local)
            for are_files, tops in groupby(walking.tops(source), lambda top: isinstance(top, Walked)):
                own: list = list(tops)
                parts += [_of_files(self.shelf, own)] if are_files else _list(self.shelf, own, allowed)
            while folders := sum(len(part) for part in parts if isinstance(part, list)):
                parts = self._round(parts, folders)
            self._found[source] = [part for part in parts if isinstance(part, _Done)]
        return self._found[source]

    def _round(self, parts: list[_Done | Work], folders: int) -> list[_Done | Work]:
        step, cut = math.ceil(folders / (2 * TASKS_PER_SLOT * self._slots())), parts[:0]
        for part in parts:
            cut += [part[a:b] for a, b in spans(len(part), step)] if isinstance(part, list) else [part]
        work = [one for one in cut if isinstance(one, list)]
        done = iter(self._ctx.map("list", partial(_task, self.shelf), work))
        return [new for part in cut for new in (next(done) if isinstance(part, list) else [part])]


def has_stamps(source: Location) -> bool:
    """Whether listing it tells when a file has changed. A web server's files may have to be read for that."""
    return source.is_local or source.url.startswith("s3://")


def _told(
    work: Callable[[T], R], level: int, items: Sequence[T]
) -> tuple[list[R] | InputError, list[tuple[int, str]]]:
    """What a task has to say of the source is for the driver to say, and in the source's order."""
    if not log.isEnabledFor(level):
        log.setLevel(level)
    with overhearing() as heard:
        try:
            return list(map(work, items)), heard
        except InputError as error:
            return error, heard


def _task(shelf: Shelf, folders: Work) -> list[_Done | Work]:
    """It lists one folder at least. A single one is opened up, since the other workers may have nothing."""
    return _list(shelf, folders, _Allowance(time.monotonic() + TASK_SECONDS * (len(folders) > 1)))


def _list(shelf: Shelf, folders: Work, allowed: _Allowance) -> list[_Done | Work]:
    """What was listed, and the folders that are left."""
    waiting, pieces, held, digest = folders[::-1], list[Listed](), list[tuple](), 0
    seen = entered = 0
    while waiting:
        below: list[Folder] = []
        files, before = walking.files_in(waiting[-1], below), (len(pieces), held, len(held), digest)
        while some := list(map(_plain, islice(files, FILES_BETWEEN_LOOKS))):
            digest += _digest(some)
            held += some
            allowed.files, seen = allowed.files - len(some), seen + len(some)
            if allowed.files < 0 or (allowed.gives_up and time.monotonic() > allowed.deadline):
                count, held, length, digest = before
                return [_Done(pieces[:count] + _shelved(shelf, held[:length]), digest), waiting[::-1]]
            if len(held) >= PIECE_FILES:
                pieces += _shelved(shelf, held)
                held = []
        digest += hashes.of_text(waiting.pop().prefix)
        waiting += sorted(below, reverse=True)
        entered += 1
        is_too_many = seen >= TELLING_FILES and len(waiting) * seen / entered > allowed.files
        if is_too_many or time.monotonic() > allowed.deadline:
            break
    return [_Done(pieces + _shelved(shelf, held), digest), waiting[::-1]]


def _of_files(shelf: Shelf, files: list[Walked]) -> _Done:
    plain = list(map(_plain, files))
    return _Done(_shelved(shelf, plain), _digest(plain))


def _plain(file: Walked) -> tuple:
    return file.path, file.url, *file.entry[:3], file.entry.stamp


def _digest(files: list[tuple]) -> int:
    return sum(hashes.of_text(f"{url}\0{size}\0{stamp}") for _, url, _, _, size, stamp in files)


def _shelved(shelf: Shelf, files: list[tuple]) -> list[Listed]:
    return [Listed(len(files), partial(_walked, shelf.put_one(files)))] if files else []


def _walked(files: Shelved) -> Iterator[Walked]:
    return (Walked(path, url, Entry(*entry)) for path, url, *entry in files.load())
