"""Rows in a model's coordinates, block by block, and the ranges of those coordinates."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dr_dask.array import blocks
from dr_dask.array.tasks import Tasks, prefixed
from dr_dask.core.coding import Coding
from dr_dask.core.ranges import Ranges
from dr_dask.core.space import Arrays, Held, Saved, Space, reducing, widths

if TYPE_CHECKING:
    import dask.array as da


def project(rows: "da.Array", space: Space, wide: bool = True) -> "da.Array":
    """rows (n, feature), in any chunks -> the lazy (n, space.width), as `project_block` gives them."""
    rows = blocks.by_rows(rows)
    sample = space.coding.stored(np.zeros((0, space.width)), wide)
    return rows.map_blocks(
        partial(project_block, space, wide),
        chunks=(rows.chunks[0], sample.shape[1:]),
        name=f"project-{uuid.uuid4().hex}",
        meta=sample[:, :0],
    )


def project_block(space: Space, wide: bool, rows: Any) -> np.ndarray:
    return projector(space, wide)(rows)


def projector(space: Space, wide: bool) -> Callable[[Any], np.ndarray]:
    """A block -> its rows as they are delivered. The model is loaded once."""
    reduce, none = reducing(space.model, space.width), space.coding.stored(np.zeros((0, space.width)), wide)

    def project_rows(rows: Any) -> np.ndarray:
        projected = np.empty((len(rows), none.shape[1]), none.dtype)
        for places, piece in blocks.pieces(rows):
            projected[places] = space.coding.stored(reduce(piece), wide)
        return projected

    return project_rows


def ranges(rows: Any, fold: Any, sizes: list[int], spaces: Sequence[Space], tasks: Tasks, kept: Tasks) -> Any:
    """The delayed Ranges of each space's coordinates over its training rows, for `ranges_of` to load.

    The spaces share one model.
    """
    leaves, merge = blocks.each_block(sizes, rows, fold), partial(_merge, len(_distinct(spaces)))
    work = partial(_ranges, spaces)
    parts = [tasks(f"ranges-{number}", work, *leaf) for number, leaf in enumerate(leaves)]
    return kept("merge", merge, *tasks.tree("merge", merge, parts))


def ranges_of(spaces: Sequence[Space], saved: Saved) -> list[Ranges]:
    held, folds, distinct = Held(saved.load()), _held_out(spaces), _distinct(spaces)
    return [
        Ranges(**held.load(f"{distinct.index((space.coding, space.width))}/")).outside(
            None if space.fold is None else folds.index(space.fold)
        )
        for space in spaces
    ]


def _distinct(spaces: Sequence[Space]) -> list[tuple[Coding, int]]:
    """Spaces that differ only in their fold have the same coordinates."""
    return list(dict.fromkeys((space.coding, space.width) for space in spaces))


def _held_out(spaces: Sequence[Space]) -> list[int]:
    return sorted({space.fold for space in spaces if space.fold is not None})


def _ranges(spaces: Sequence[Space], rows: Any, fold: Any) -> Arrays:
    """By fold, with all folds that no space holds out as one more."""
    [reduce], folds = [reducing(*pair) for pair in widths(spaces).items()], _held_out(spaces)
    fold = blocks.column(fold, len(rows))
    part = np.where(np.isin(fold, folds), np.searchsorted(folds, fold), len(folds))
    found: dict[int, Ranges] = {}
    for places, piece in blocks.pieces(rows):
        reduced = reduce(piece)
        for number, (coding, width) in enumerate(_distinct(spaces)):
            new = Ranges.by_fold(coding.coordinates(reduced[:, :width]), part[places], len(folds) + 1)
            found[number] = Ranges.merged([found[number], new]) if number in found else new
    return _named(list(found.values()))


def _merge(count: int, *parts: Saved) -> Arrays:
    return _named([Ranges.merged(Ranges(**part.load(f"{at}/")) for part in parts) for at in range(count)])


def _named(found: list[Ranges]) -> Arrays:
    named = (prefixed(f"{number}/", one._asdict()) for number, one in enumerate(found))
    return {name: values for arrays in named for name, values in arrays.items()}
