"""Listing a source on the workers, a few folders to a task. The driver begins, and may finish alone."""

import gzip
import io
import json
import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

from dr_dask.sources import hashes, walking
from dr_dask.sources.crew import Crew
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
TASKS_PER_SLOT = 4
LINE_FILES = 2048


class _Listed(NamedTuple):
    content: bytes | Location
    """Lines of JSON in gzip, each a list of files."""
    digest: int
    """The sum of one for each file and folder, so that neither their order nor the cut shows in it."""


Work = list[Folder]


class Survey(Crew, ExitStack):
    """Each source is walked once, however often it is asked for."""

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self._ctx, self._place = ctx, ctx.scratch("listed", name_for(uuid.uuid4().hex))
        self._found: dict[Location, list[_Listed]] = {}
        self.patience = OWN_SECONDS

    def walk(self, source: Location) -> Iterator[Walked]:
        if not has_stamps(source):
            yield from super().walk(source)
            return
        for part in self._parts(source):
            stored = io.BytesIO(part.content) if isinstance(part.content, bytes) else part.content.open()
            with stored, gzip.open(stored) as lines:
                for line in lines:
                    yield from (Walked(path, url, Entry(*entry)) for path, url, entry in json.loads(line))

    def digest(self, source: Location) -> int:
        """Changes when any file of the source is written, added, removed or moved."""
        return sum(part.digest for part in self._parts(source))

    def map(self, source: Location, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        self._ctx.pool.check_read = walking.glob_root(source)
        return self._ctx.map("list", work, items)

    def _parts(self, source: Location) -> list[_Listed]:
        """In the order of `walking.walk`, whoever listed them."""
        if source not in self._found:
            parts: list[_Listed | Work] = []
            deadline = time.monotonic() + self.patience
            for are_files, tops in groupby(walking.tops(source), lambda top: isinstance(top, Walked)):
                own: list = list(tops)
                parts += [_packed(iter(own))] if are_files else _list(own, deadline, gives_up=source.is_local)
            while folders := sum(len(part) for part in parts if isinstance(part, list)):
                parts = self._round(source, parts, folders)
            self._found[source] = [part for part in parts if isinstance(part, _Listed)]
        return self._found[source]

    def _round(self, source: Location, parts: list[_Listed | Work], folders: int) -> list[_Listed | Work]:
        self.callback(self._place.remove)
        step, cut = math.ceil(folders / (TASKS_PER_SLOT * self._ctx.pool.resources.slots)), parts[:0]
        for part in parts:
            cut += [part[a:b] for a, b in spans(len(part), step)] if isinstance(part, list) else [part]
        done = iter(
            self.map(source, partial(_task, self._place), [one for one in cut if isinstance(one, list)])
        )
        return [new for part in cut for new in (next(done) if isinstance(part, list) else [part])]


def has_stamps(source: Location) -> bool:
    """Whether listing it tells when a file has changed. A web server's files may have to be read for that."""
    return source.is_local or source.url.startswith("s3://")


def _task(place: Location, folders: Work) -> list[_Listed | Work]:
    """It lists one folder at least. A single one is opened up, since the other workers may have nothing."""
    listed, left = _list(folders, time.monotonic() + TASK_SECONDS * (len(folders) > 1), gives_up=False)
    assert isinstance(listed, _Listed) and isinstance(listed.content, bytes)
    (file := place / f"{uuid.uuid4().hex}.gz").write_bytes(listed.content)
    return [listed._replace(content=file), left]


def _list(folders: Work, deadline: float, gives_up: bool) -> list[_Listed | Work]:
    """What was listed by the deadline, and the folders that are left. `gives_up` allows stopping in one."""
    waiting, parts = folders[::-1], list[_Listed]()
    while waiting and (time.monotonic() < deadline or not (parts or gives_up)):
        below: list[Folder] = []
        files = walking.files_in(waiting[-1], below)
        part = _packed(files, deadline if gives_up else math.inf)
        if next(files, None):
            break
        parts.append(part._replace(digest=part.digest + hashes.of_text(waiting.pop().prefix)))
        waiting += sorted(below, reverse=True)
    content = b"".join(part.content for part in parts if isinstance(part.content, bytes))
    return [_Listed(content, sum(part.digest for part in parts)), waiting[::-1]]


def _packed(files: Iterator[Walked], deadline: float = math.inf) -> _Listed:
    """Past the deadline, some files may be left in the iterator."""
    lines, digest = [], 0
    while some := [(path, url, (*entry[:3], entry.stamp)) for path, url, entry in islice(files, LINE_FILES)]:
        digest += sum(hashes.of_text(f"{url}\0{size}\0{stamp}") for _, url, (_, _, size, stamp) in some)
        lines.append(gzip.compress(json.dumps(some).encode() + b"\n", compresslevel=1))
        if time.monotonic() > deadline:
            break
    return _Listed(b"".join(lines), digest)
