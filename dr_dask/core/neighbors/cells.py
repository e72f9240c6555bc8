"""Rough clusters, for points that their first few coordinates do not tell apart.

Where a leaf's references lie in one cluster, a query from another is soon too far from them all.
"""

import numpy as np

CLUSTERED = 64
"""Leading coordinates that are used."""
ROWS_PER_CELL, MOST_CELLS, SAMPLED_PER_CELL = 450, 256, 80
ROUNDS, BLOCK = 3, 2048


def cell_count(rows: int) -> int:
    return min(rows // ROWS_PER_CELL, MOST_CELLS)


def fit_centres(sample: np.ndarray, count: int) -> np.ndarray:
    """By a few rounds of k-means. A centre that attracts no point goes."""
    centres = sample[:: len(sample) // count][:count]
    for _ in range(ROUNDS):
        cell = cell_of(sample, centres)
        order = np.argsort(cell, kind="stable")
        starts = np.unique(cell[order], return_index=True)[1]
        centres = np.stack([part.mean(axis=0) for part in np.split(sample[order], starts[1:])])
    return centres


def cell_of(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    halves, cell = np.einsum("ij,ij->i", centres, centres) / 2, np.empty(len(points), np.uint8)
    for start in range(0, len(points), BLOCK):
        closeness = points[start : start + BLOCK] @ centres.T
        closeness -= halves
        cell[start : start + BLOCK] = closeness.argmax(axis=1)
    return cell
