"""The manifests of all the parts of a source. Tasks change them, and the driver sees only their pages."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

from dr_dask.errors import DamagedError
from dr_dask.progress import log
from dr_dask.sources.ids import Ids
from dr_dask.sources.shelf import Shelf
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.manifest import Manifest, Page
from dr_dask.store.location import Location


class Cover(NamedTuple):
    """What a pack says of itself."""

    pack: Location
    entries: int
    bounds: tuple[str, ...]
    """Those of the parts that its files were in, if it gives them."""
    memory_limit: int | None
    """Of the worker that its file crashed."""


class Ledger:
    def __init__(self, ids: Ids) -> None:
        self.ids, self.pages = ids, [Page(part) for part in ids.parts]
        self.packs: set[Location] = set()
        """All that were looked at."""

    def count(self, *statuses: int) -> int:
        return sum(page.counts[status] for page in self.pages for status in statuses)

    def map(self, stage: str, work: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        """`work(manifest, *its item of each column)` for each part."""
        items = list(zip(self.pages, *columns, strict=False))
        return self.ids.crew.map(stage, partial(_opened, work), items, self.ids.is_large)

    def update(self, stage: str, change: Callable[..., None], *columns: Iterable[Any]) -> None:
        """The same for work that changes the manifest."""
        self.pages = self.map(stage, partial(_changed, self.ids.crew.shelf, change), *columns)

    def covers(self, folders: list[Location]) -> list[Cover]:
        """Of these folders' packs, in order. Damaged ones are removed."""
        found = [pack for folder in folders for pack in packs.packs_in(folder)]
        self.packs.update(found)
        return list(filter(None, self.ids.crew.map("packs", _cover, found, self.ids.is_large)))

    def absorb(self, covers: list[Cover], pseudonyms: int, are_decoded: bool) -> None:
        """Each part reads only the packs that may have its files."""
        within = defaultdict(list)
        for number, cover in enumerate(covers):
            within[cover.bounds].append(number)

        def urls(page: Page) -> list[str]:
            low, high = page.part.bounds
            near = (own for ends, own in within.items() if not ends or (ends[0] <= high and low <= ends[1]))
            return [covers[number].pack.url for number in sorted(chain.from_iterable(near))]

        self.update("match", Manifest.absorb, map(urls, self.pages), repeat(pseudonyms), repeat(are_decoded))


def _opened(work: Callable[..., Any], item: tuple[Any, ...]) -> Any:
    return work(item[0].open(), *item[1:])


def _changed(shelf: Shelf, change: Callable[..., None], manifest: Manifest, *arguments: Any) -> Page:
    change(manifest, *arguments)
    return manifest.shelved(shelf)


def _cover(pack: Location) -> Cover | None:
    try:
        entries, notes = packs.read_index(pack)
    except DamagedError:
        log.info("ingest: %s is damaged; its images are decoded again", pack)
        pack.remove()
        return None
    return Cover(pack, len(entries), tuple(notes.get("bounds", ())), notes.get("memory_limit"))
