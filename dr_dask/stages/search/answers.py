"""A finished search: every query's nearest rows, merged from the tiles and stored in blocks."""

from dataclasses import dataclass

import numpy as np

from dr_dask.planning.tiling import block_rows
from dr_dask.stages.checkpoints import spans
from dr_dask.stages.coordinates import unit
from dr_dask.stages.search.tiles import Tile
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, save_arrays


@dataclass(frozen=True)
class Answers:
    folder: Location
    method: str
    repeats: int
    dims: int
    """How many dimensions were requested."""
    queries: int
    neighbors: int

    @property
    def block(self) -> int:
        return block_rows(self.dims, self.neighbors)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return spans(self.queries, self.block)

    @property
    def mark(self) -> Location:
        return self.folder / "done"

    def receipt(self, repeat: int, block: int) -> Location:
        """`row` and, for repeat 0, `distance`: (dims, query, neighbors), nearest first."""
        return self.folder / f"{repeat}-{block}.npz"

    def read(
        self, name: str, start: int, stop: int, repeat: int = 0, position: int | slice = slice(None)
    ) -> np.ndarray:
        """For queries start to stop, of which there is at least one, at these of the requested dimensions."""
        parts = []
        for edge in range(start - start % self.block, stop, self.block):
            stored = load_arrays(self.receipt(repeat, edge // self.block))[name]
            parts.append(stored[position, max(start - edge, 0) : stop - edge].copy())
        return np.concatenate(parts, axis=-2)


def merge(answers: Answers, repeat: int, block: int, tiles: list[Tile]) -> None:
    start, stop = block * answers.block, min((block + 1) * answers.block, answers.queries)
    shape = answers.dims, stop - start, answers.neighbors
    squared, row, units = np.full(shape, np.inf), np.full(shape, -1), np.ones(shape[:2])
    for tile in tiles:
        stored = load_arrays(tile.receipt(block))
        for number, view in enumerate(tile.of.views):
            if f"query-{number}" not in stored:
                continue
            queries = stored[f"query-{number}"] - start
            for position, used in view.sweep.used:
                offered = (
                    stored[f"{name}-{number}"][view.lengths.index(used)] for name in ("squared", "row")
                )
                at = position, queries
                squared[at], row[at] = _least(squared[at], row[at], *offered)
                units[at] = unit(answers.method, used, bool(view.ranges))
    distance = {} if repeat else {"distance": np.sqrt(squared, out=squared) / units[..., None]}
    save_arrays(answers.receipt(repeat, block), row=row, **distance)


def _least(
    squared: np.ndarray, row: np.ndarray, more_squared: np.ndarray, more_row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All are (m, neighbors); -1 is no row."""
    if (row < 0).all():
        return more_squared, more_row
    squared, row = np.hstack([squared, more_squared]), np.hstack([row, more_row])
    order = np.lexsort((row.astype(np.uint64), squared))[:, : more_row.shape[1]]
    return np.take_along_axis(squared, order, 1), np.take_along_axis(row, order, 1)
