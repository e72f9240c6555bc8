"""The search where nothing can be pruned: a float32 matrix product filters, tile by tile."""

import numpy as np

from dr_dask.core.neighbors.compiled import compiled
from dr_dask.core.neighbors.exact import Contest, limit, offer
from dr_dask.core.neighbors.filters import ROUNDING, Filter

TILE = 2048
TILE_VALUES = 2**22
RUN = 256


def search(
    contest: Contest, points: np.ndarray, fold: np.ndarray, reference_fold: np.ndarray, through: Filter
) -> None:
    """Offer each query every reference of another fold that could win, at the contest's one length."""
    # |q|² + |r|² - 2qr is wrong by at most this share of |q|² + |r|², so shrinking both gives a lower bound.
    shrink = np.float32(max(0.0, 1 - 2 * ROUNDING * (through.width + 8)))
    query_norms = _norms(points) * shrink
    step = max(1, min(TILE, TILE_VALUES // through.width))
    for first in range(0, len(contest.references), step):
        tile = through(contest.references[first : first + step])
        norms = _norms(tile) * shrink
        for start in range(0, len(points), TILE):
            products = points[start : start + TILE] @ tile.T
            _scan(contest, products, query_norms, norms, start, first, fold, reference_fold)


def _norms(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


@compiled
def _scan(
    contest: Contest,
    products: np.ndarray,
    query_norms: np.ndarray,
    norms: np.ndarray,
    first_query: int,
    first: int,
    fold: np.ndarray,
    reference_fold: np.ndarray,
) -> None:
    for query in range(first_query, first_query + len(products)):
        room = np.float32(limit(contest, query, 0) - query_norms[query])
        for start in range(0, len(norms), RUN):
            run, run_norms, within = products[query - first_query, start:], norms[start : start + RUN], False
            for i in range(len(run_norms)):
                within |= run_norms[i] - (run[i] + run[i]) <= room
            for i in range(len(run_norms) if within else 0):
                reference = first + start + i
                eligible = (
                    run_norms[i] - (run[i] + run[i]) <= room and reference_fold[reference] != fold[query]
                )
                if eligible and offer(contest, query, 0, reference):
                    room = np.float32(limit(contest, query, 0) - query_norms[query])
