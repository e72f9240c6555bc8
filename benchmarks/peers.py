"""The same cross-validation by other exact means. Prints {method: {dims: accuracy}} as JSON.

python -m benchmarks.peers numpy|gemm|sklearn|faiss IMAGES.npy LABELS.npy METHODS [REPEATS]
"""

import json
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

DIMS = (*range(5, 51, 5), *range(60, 101, 10), 150, 200, 250)
FOLDS = 10
TREE_UP_TO = 15
QUERY_TILE, REFERENCE_TILE = 512, 1024


def tuned_search(queries, references, dims):
    """A k-d tree for few dimensions, and above that float32 GEMM and argmin on tiles that stay in cache."""
    from scipy.spatial import cKDTree

    for k in dims:
        if k <= TREE_UP_TO:
            tree = cKDTree(references[:, :k], leafsize=32, balanced_tree=False)
            yield tree.query(queries[:, :k], workers=-1)[1]
        else:
            yield _tiled(queries[:, :k], references[:, :k])


def gemm_search(queries, references, dims):
    """The tuned search without its trees, which are slower than GEMM on white noise."""
    return (_tiled(queries[:, :k], references[:, :k]) for k in dims)


def _tiled(queries, references):
    # With |r|² as one more column, a single product gives |r|² - 2qr.
    references = np.column_stack([references, np.einsum("ij,ij->i", references, references)])
    queries = np.column_stack([-2 * queries, np.ones(len(queries), np.float32)])

    def nearest(start):
        block = queries[start : start + QUERY_TILE]
        best, found, each = np.full(len(block), np.inf), np.zeros(len(block), int), np.arange(len(block))
        for first in range(0, len(references), REFERENCE_TILE):
            scores = block @ references[first : first + REFERENCE_TILE].T
            columns = scores.argmin(axis=1)
            least = scores[each, columns]
            found, best = np.where(least < best, columns + first, found), np.minimum(least, best)
        return found

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as threads:
        return np.concatenate(list(threads.map(nearest, range(0, len(queries), QUERY_TILE))))


def sklearn_search(queries, references, dims):
    from sklearn.neighbors import KNeighborsClassifier

    for k in dims:
        model = KNeighborsClassifier(1, n_jobs=-1).fit(references[:, :k], np.zeros(len(references)))
        yield model.kneighbors(np.ascontiguousarray(queries[:, :k]), return_distance=False)[:, 0]


def faiss_search(queries, references, dims):
    import faiss

    for k in dims:
        index = faiss.IndexFlatL2(k)
        index.add(np.ascontiguousarray(references[:, :k]))
        yield index.search(np.ascontiguousarray(queries[:, :k]), 1)[1][:, 0]


def principal_axes(peer, centred):
    if peer == "sklearn":
        from sklearn.decomposition import PCA

        return PCA(DIMS[-1], svd_solver="covariance_eigh").fit(centred).components_.T
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : DIMS[-1]].copy()


def spaces(peer, rows, train, methods, repeats):
    """(method, every row's coordinates, the dimensions to search) for one fold."""
    if "none" in methods:
        yield "none", rows, (rows.shape[1],)
    if "pca" in methods:
        training = rows[train]
        training -= training.mean(axis=0)
        yield "pca", rows @ principal_axes(peer, training), DIMS
    for repeat in range(repeats if "rp" in methods else 0):
        signs = np.random.default_rng(repeat).choice([1, 0, 0, 0, 0, -1], (rows.shape[1], DIMS[-1]))
        yield "rp", rows @ signs.astype(np.float32), DIMS


def main(peer, images, labels, methods, repeats="1"):
    search = {"numpy": tuned_search, "gemm": gemm_search, "sklearn": sklearn_search, "faiss": faiss_search}[
        peer
    ]
    labels = np.load(labels)
    rows = np.load(images).reshape(len(labels), -1).astype(np.float32)
    rows -= rows.mean(axis=0)
    fold = np.empty(len(labels), int)
    fold[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % FOLDS
    accuracy = defaultdict(lambda: defaultdict(float))
    for held_out in range(FOLDS):
        train = fold != held_out
        for method, points, dims in spaces(peer, rows, train, methods.split(","), int(repeats)):
            total = len(labels) * (int(repeats) if method == "rp" else 1)
            for k, found in zip(dims, search(points[~train], points[train], dims), strict=True):
                accuracy[method][k] += 100 * np.sum(labels[train][found] == labels[~train]) / total
    print(json.dumps(accuracy))


if __name__ == "__main__":
    main(*sys.argv[1:])
