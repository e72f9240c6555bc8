"""Exact nearest neighbours of a caller's arrays."""

import sys
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.system import CPU_COUNT

from dr_dask.array import blocks, search
from dr_dask.array.checks import ArrayError, as_rows, is_lazy, with_known_shape
from dr_dask.array.tasks import Tasks
from dr_dask.array.tile import Grid, Points
from dr_dask.core.neighbors.index import Index, Neighbors
from dr_dask.core.space import Space
from dr_dask.planning.tiling import PIECES, block_rows

MOST_SHARED_BYTES = 2**27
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
    queries, references = (Points(*map(_as_dask, side)) for side in (queries, references))
    asked = blocks.by_rows(queries.rows, most_rows=block_rows(len(lengths), k))
    offered = blocks.by_rows(references.rows, most_rows=PIECES[1])
    if asked.numblocks[0] > 1 and offered.nbytes > MOST_SHARED_BYTES and not _is_persisted(references.rows):
        offered = blocks.in_blocks(_Recomputed(references.rows), offered.chunks[0])
    grid = Grid((Space(tuple(enumerate(lengths))),), k, PIECES[1], [0, *accumulate(asked.chunks[0])])
    tiles = search.tiles(grid, queries._replace(rows=asked), references._replace(rows=offered), Tasks())
    distances, rows = [], []
    for block, strip in enumerate(tiles.to_delayed(optimize_graph=False)):
        parts, shape = (
            Tasks().tree("merge", search.combine, list(strip)),
            (len(lengths), asked.chunks[0][block], k),
        )
        merge = partial(search.answers, [search.Strip(grid, len(parts))], block, len(lengths), grid.k)
        found = delayed(merge, name=f"merge-{uuid.uuid4().hex}")(*parts)
        distances.append(da.from_delayed(found[0], shape, np.float64))
        rows.append(da.from_delayed(found[1], shape, np.int64))
    return da.concatenate(distances, axis=1), da.concatenate(rows, axis=1)


class _Recomputed:
    """References that each tile computes for itself.

    A block that many blocks of queries shared would stay in memory until the last of them had run.
    """

    def __init__(self, array: da.Array) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.array[rows].compute(scheduler="sync")


def _is_persisted(array: da.Array) -> bool:
    """Or otherwise bound to a cluster, as a shuffle through its workers' disks is."""
    if (distributed := sys.modules.get("distributed")) is None:
        return False
    return bool(distributed.futures_of(array)) or any("p2p" in name for name in array.dask.layers)


def _as_dask(array: Any) -> da.Array | None:
    return array if array is None or is_lazy(array) else da.from_array(array, name=False)
