"""Sharing out the search for the images of a folder, a glob, an archive, a table or a list."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from multiprocessing.pool import ThreadPool
from typing import Any

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import names, walking
from dr_dask.sources.crew import FEW_FILES
from dr_dask.sources.files.companions import Fields
from dr_dask.sources.files.lister import Findings, Lister
from dr_dask.sources.files.listings import Container, Listings, MemberListing
from dr_dask.sources.request import Request
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.sources.walking import Walked
from dr_dask.store.location import Location

REMOTE_THREADS = 8
OWN_LISTING_BYTES = 2**20
"""About what `FEW_FILES` members take in a listing."""
LINE_BYTES, LINES = 32, 2**12
"""About what a list takes for one path, and how many are shelved together."""


class Finder:
    def __init__(self, request: Request, source: Location) -> None:
        self._request, self._source, self._crew = request, source, request.crew
        fields = Fields(request.job, request.need_labels, request.crew.pseudonyms)
        listings = Listings(request.store, bool(self._crew.out), fields)
        excluded = walking.exclusion(source, request.job.exclude)
        self._lister, self._found = Lister(source, listings, excluded, self._crew.shelf), Findings()

    def find(self) -> Findings:
        found, pieces = self._found, self._crew.walk(self._source)
        is_large = sum(piece.files for piece in pieces) > FEW_FILES
        self._share(Lister.among, pieces, is_large)
        if found.json_files:
            found.add(self._crew.map("list", partial(_task, self._lister, Lister.in_json), [found], is_large))
        left = deque(self._containers(found.containers))
        found.add([_task(self._lister, Lister.in_listings, self._own_listings(left))])
        self._share(Lister.within, list(left), True)
        return found

    def listed(self) -> Findings:
        """The files that the source, a list, names."""
        found, job = self._found, self._request.job
        job = self._lister.listings.fields.job if job.labels or job.label_pattern else job
        is_large = self._source.entry().size > LINE_BYTES * FEW_FILES
        [lists] = self._crew.map("list", partial(_paths, self._crew.shelf, job), [self._source], is_large)
        self._share(Lister.named_by, lists, is_large)
        if found.named and found.missing == found.named:
            raise InputError(
                f"No file that {self._source.name} lists exists, such as {found.examples['missing']}. Paths "
                "start at the list's folder. If it holds labels, give the images' folder as the source and "
                "it as --labels."
            )
        return found

    def _share(self, method: Callable[[Lister, Any], Findings], items: Sequence[Any], is_large: bool) -> None:
        shares = self._crew.shares(items, is_large)
        self._found.add(self._crew.map("list", partial(_task, self._lister, method), shares, is_large))

    def _containers(self, files: list[Walked]) -> Iterator[Container]:
        """A Parquet file beside a numbered shard of its name describes that shard's samples."""
        indexes = set()
        for path, url, entry in files:
            if names.is_archive(path):
                yield Container("archive", url, entry, self._prefix(path, url))
                stem = names.without_archive_suffix(url)
                if stem[-1].isdigit() and (index := Location(f"{stem}.parquet")).exists():
                    indexes.add(index.url)
                    yield Container("index", index.url, index.entry(), self._prefix(path, url))
        for path, url, entry in files:
            stem = url.rpartition(".")[0]
            if names.is_archive(path):
                continue
            if url in indexes or not self._request.takes_images:
                self._found.skipped += 1
            elif stem[-1].isdigit() and path != self._source.name and Location(stem).exists():
                self._found.skipped += 1
                yield Container("index", url, entry, f"{path.rpartition('.')[0]}/")
            else:
                yield Container("table", url, entry, self._prefix(path, url))

    def _prefix(self, path: str, url: str) -> str:
        return "" if url == self._source.url else f"{path}/"

    def _own_listings(self, left: deque[Container]) -> Iterator[tuple[Container, MemberListing]]:
        """Takes the first ones, until they have taken long or are long."""
        patience, spent, size = self._crew.patience, 0.0, 0
        most = OWN_LISTING_BYTES if patience < math.inf else -1
        with closing(self._read_ahead(list(left), most)) as listings:
            while left and not 0 < most < size and (spent < patience or len(left) == 1):
                started = time.monotonic()
                if not (listing := next(listings)):
                    return
                spent += (time.monotonic() - started) if listing.is_new else 0
                size += len(listing.content)
                yield left.popleft(), listing

    def _read_ahead(self, containers: list[Container], most: int) -> Generator[Any, None, None]:
        """A remote store gives several streams more than one."""
        listing = partial(self._lister.listings.of, most_bytes=most)
        if self._source.is_local:
            yield from map(listing, containers)
            return
        with ThreadPool(REMOTE_THREADS) as threads:
            yield from threads.imap(listing, containers)


def _task(lister: Lister, method: Callable[[Lister, Any], Findings], items: Any) -> Findings:
    return method(replace(lister), items)


def _paths(shelf: Shelf, job: Job, source: Location) -> list[Shelved]:
    from dr_dask.sources.labels.files import read_labels

    paths = (names.as_path(record.id or "") for record in read_labels(source, job, None, False))
    return shelf.put(iter(lambda: list(islice(paths, LINES)), []))
