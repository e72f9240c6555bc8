"""Exact nearest neighbours of a caller's arrays."""

import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.graph_manipulation import clone
from dask.system import CPU_COUNT

from dr_dask.array import blocks, search
from dr_dask.array.checks import ArrayError, as_rows, is_lazy, with_known_shape
from dr_dask.array.search import Grid, Points
from dr_dask.array.tasks import Tasks
from dr_dask.core.neighbors.index import Index, Neighbors
from dr_dask.core.space import Space
from dr_dask.planning.tiling import PIECES, block_rows

QUERIES_PER_THREAD = 128
"""With fewer, starting threads costs more than they save."""


def nearest(
    queries: Any,
    references: Any,
    k: int = 1,
    dims: Sequence[int] | None = None,
    query_fold: Any = None,
    reference_fold: Any = None,
) -> tuple[Any, Any]:
    """The `k` nearest references of each query, by Euclidean distance, as float64 brute force finds them.

    queries (m, features), references (n, features) -> (distances, rows), each (m, k), nearest first.
    With `dims`, each is (len(dims), m, k): the answers among that many leading features, from one pass.

    A query never meets a reference of its own fold. Ties go to the lowest row. Where fewer than `k`
    references are left, the rest are infinity and -1. If any input is a Dask array, the results are lazy.
    """
    queries, references = as_rows(queries, "queries"), as_rows(references, "references")
    lengths = _lengths(queries, references, k, dims)
    folds = _folds(query_fold, reference_fold, len(queries), len(references))
    if not len(queries) or not len(references):
        shape, module = (len(lengths), len(queries), k), da if is_lazy(queries, references) else np
        found = module.full(shape, np.inf), module.full(shape, -1)
    elif is_lazy(queries, references, *folds):
        found = _lazily(Points(queries, folds[0]), Points(references, folds[1]), k, lengths)
    else:
        rising = sorted(set(lengths))
        index = Index(references, rising, folds[1], queries=len(queries))
        answers, order = on_all_cores(index, queries, k, folds[0]), [rising.index(n) for n in lengths]
        found = answers.distances[order], answers.rows[order]
    return (found[0][0], found[1][0]) if dims is None else found


def on_all_cores(index: Index, queries: np.ndarray, k: int, fold: np.ndarray | None = None) -> Neighbors:
    threads = min(CPU_COUNT, len(queries) // QUERIES_PER_THREAD)
    if threads < 2:
        return index.search(queries, k, fold)
    from threadpoolctl import threadpool_limits

    def some(part: np.ndarray) -> Neighbors:
        own = slice(part[0], part[-1] + 1)
        return index.search(queries[own], k, None if fold is None else fold[own])

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        parts = list(pool.map(some, np.array_split(np.arange(len(queries)), threads)))
    return Neighbors(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))


def _lengths(queries: Any, references: Any, k: int, dims: Sequence[int] | None) -> list[int]:
    features = references.shape[1]
    if queries.shape[1] != features:
        raise ArrayError(f"The queries have {queries.shape[1]:,} features, and the references {features:,}.")
    if not isinstance(k, int | np.integer) or k < 1:
        raise ArrayError(f"k must be a whole number from 1, not {k!r}.")
    lengths = np.atleast_1d(features if dims is None else dims)
    if (
        not lengths.size
        or lengths.dtype.kind not in "iu"
        or not 1 <= lengths.min() <= lengths.max() <= features
    ):
        raise ArrayError(f"dims must be whole numbers from 1 to the {features:,} features, not {dims!r}.")
    return lengths.tolist()


def _folds(one: Any, other: Any, queries: int, references: int) -> tuple[Any, Any]:
    """As small whole numbers. Folds of any other kind are computed now, to be numbered."""
    if one is None and other is None:
        return None, None
    if one is None or other is None:
        raise ArrayError("Give both query_fold and reference_fold, or neither.")
    one, other = (with_known_shape(fold) if is_lazy(fold) else np.asarray(fold) for fold in (one, other))
    if (one.shape, other.shape) != ((queries,), (references,)):
        raise ArrayError(
            f"Give one fold for each of the {queries:,} queries and {references:,} references, "
            f"not {one.shape} and {other.shape}."
        )
    if is_lazy(one, other) and all(fold.dtype.kind in "iu" for fold in (one, other)):
        return one, other
    numbers = np.unique(np.concatenate([np.asarray(one), np.asarray(other)]), return_inverse=True)[1]
    return numbers[:queries], numbers[queries:]


def _lazily(queries: Points, references: Points, k: int, lengths: list[int]) -> tuple[da.Array, da.Array]:
    """Where both sides have several blocks, each block of queries gets references that are made anew.

    A block of references that all of them shared would stay in memory until the last had run.
    """
    queries, references = (Points(*map(_as_dask, side)) for side in (queries, references))
    row_bytes = max(queries.rows.shape[1] * queries.rows.dtype.itemsize, 1)
    asked = blocks.by_rows(
        queries.rows, most_bytes=min(blocks.BLOCK_BYTES, row_bytes * block_rows(len(lengths), k))
    )
    offered = blocks.by_rows(references.rows)
    queries, references = Points(asked, blocks.like(asked, queries.fold)), references._replace(rows=offered)
    parts, spaces = [queries], (Space(tuple(enumerate(lengths))),)
    if min(asked.numblocks[0], offered.numblocks[0]) > 1:
        parts = [
            Points(*(None if a is None else a.blocks[n] for a in queries)) for n in range(asked.numblocks[0])
        ]
    pairs = []
    for part in parts:
        grid = Grid(spaces, k, PIECES[1], [0, *accumulate(part.rows.chunks[0])])
        own = references._replace(rows=clone(offered)) if len(parts) > 1 else references
        for block, strip in enumerate(search.tiles(grid, part, own, Tasks()).to_delayed()):
            tiles = Tasks().tree("merge", search.combine, list(strip))
            merge = partial(search.answers, [(grid, len(tiles))], block, len(lengths))
            found, shape = (
                delayed(merge, name=f"merge-{uuid.uuid4().hex}")(*tiles),
                (len(lengths), part.rows.chunks[0][block], k),
            )
            pairs.append(
                [da.from_delayed(found[at], shape, dtype) for at, dtype in enumerate((float, np.int64))]
            )
    distances, rows = (da.concatenate(side, axis=1) for side in zip(*pairs, strict=True))
    return distances, rows


def _as_dask(array: Any) -> da.Array | None:
    return array if array is None or is_lazy(array) else da.from_array(array, name=False)
