"""One task of the search: some queries against a range of references, streamed from Zarr."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dr_dask.planning.tiling import Batch, View
from dr_dask.stages.coordinates import Reduce, reducing, scale_of, scaled
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import save_arrays

if TYPE_CHECKING:
    from dr_dask.core.neighbors.search import Search


class Rows(NamedTuple):
    """Stored rows. Without folds, every query may meet every reference."""

    features: Location
    fold: Location | None = None
    dtype: str = "uint8"
    """Queries are held in a type that also holds this one, which is the references'."""


@dataclass(frozen=True)
class Pass:
    """What the tiles of one batch share."""

    queries: Rows
    references: Rows
    views: Batch
    neighbors: int
    piece: int
    block: int
    folder: Location
    name: str


class Tile(NamedTuple):
    of: Pass
    queries: range
    references: range

    @property
    def blocks(self) -> range:
        return range(self.queries.start // self.of.block, (self.queries.stop - 1) // self.of.block + 1)

    def receipt(self, block: int) -> Location:
        """For view i: `query-i` (m,) rising; `squared-i` and `row-i` (length, m, neighbors)."""
        edges = self.queries.start, self.queries.stop, self.references.start, self.references.stop
        return self.of.folder / f"{self.of.name}-{'-'.join(map(str, edges))}-{block}.npz"


class _Seeker(NamedTuple):
    """A view's queries, and their search so far."""

    number: int
    view: View
    scale: np.ndarray | None
    queries: np.ndarray
    search: "Search"


def search_tile(tile: Tile) -> None:
    views = tile.of.views
    widths = {view.sweep.model: view.lengths[-1] for view in sorted(views, key=lambda view: view.lengths[-1])}
    models = {model: reducing(model, width) for model, width in widths.items()}
    seekers = _seekers(tile, models)
    for first, rows, fold in _pieces(tile.of.references, tile.references, tile.of.piece) if seekers else ():
        for model, reduce in models.items():
            _offer(
                [seeker for seeker in seekers if seeker.view.sweep.model == model], reduce, first, rows, fold
            )
        del rows
    _save(tile, seekers)


def _seekers(tile: Tile, models: dict[Location | None, Reduce]) -> list[_Seeker]:
    from dr_dask.core.neighbors.search import Search

    start, stop, seekers = tile.queries.start, tile.queries.stop, []
    fold = _folds(tile.of.queries, start, stop)
    members = [_members(view, fold, stop - start) for view in tile.of.views]
    scales = [scale_of(view.ranges, view.sweep.fold, view.lengths[-1]) for view in tile.of.views]
    points: dict[int, np.ndarray] = {}
    for first, rows in arrays.stream(tile.of.queries.features, start, stop):
        for number, (view, own, scale) in enumerate(zip(tile.of.views, members, scales, strict=True)):
            here = slice(*own.searchsorted([first - start, first - start + len(rows)]))
            if len(chosen := own[here] - (first - start)):
                reduced = scaled(models[view.sweep.model](rows, chosen), scale)
                if number not in points:
                    dtype = np.promote_types(reduced.dtype, tile.of.queries.dtype)
                    points[number] = np.empty((len(own), reduced.shape[1]), dtype)
                points[number][here] = reduced
    for number in sorted(points):
        view, own = tile.of.views[number], members[number]
        search = Search(
            points.pop(number), view.lengths, None if fold is None else fold[own], tile.of.neighbors
        )
        seekers.append(_Seeker(number, view, scales[number], start + own, search))
    return seekers


def _members(view: View, fold: np.ndarray | None, count: int) -> np.ndarray:
    return np.arange(count) if view.sweep.fold is None else np.flatnonzero(fold == view.sweep.fold)


def _folds(rows: Rows, start: int, stop: int) -> np.ndarray | None:
    return None if rows.fold is None else arrays.read(rows.fold, slice(start, stop))


def _pieces(rows: Rows, span: range, most: int) -> Iterator[tuple[int, np.ndarray, np.ndarray | None]]:
    features, step = arrays.open_array(rows.features), -(-len(span) // -(-len(span) // most))
    for start in span[::step]:
        stop = min(start + step, span.stop)
        yield start, arrays.read_rows(features, start, stop), _folds(rows, start, stop)


def _offer(
    seekers: list[_Seeker], reduce: Reduce, first: int, rows: np.ndarray, fold: np.ndarray | None
) -> None:
    """The kernel keeps a query from its own fold in any case; leaving that fold out only saves work."""
    chosen, numbers = None, np.arange(first, first + len(rows))
    if len(seekers) == 1 and seekers[0].view.sweep.fold is not None and fold is not None:
        chosen = np.flatnonzero(fold != seekers[0].view.sweep.fold)
        numbers, fold = numbers[chosen], fold[chosen]
    if seekers:
        reduced = reduce(rows, chosen)
        for seeker in seekers:
            seeker.search.add(scaled(reduced, seeker.scale), numbers, fold)


def _save(tile: Tile, seekers: list[_Seeker]) -> None:
    results = [seeker.search.result() for seeker in seekers]
    for block in tile.blocks:
        contents: dict[str, np.ndarray] = {}
        for seeker, (squared, row) in zip(seekers, results, strict=True):
            here = slice(*seeker.queries.searchsorted([block * tile.of.block, (block + 1) * tile.of.block]))
            parts = {"query": seeker.queries[here], "squared": squared[:, here], "row": row[:, here]}
            contents |= {f"{name}-{seeker.number}": values for name, values in parts.items()}
        save_arrays(tile.receipt(block), **contents)
