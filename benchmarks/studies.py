"""On 70,000 embeddings: what more votes cost, and the recall study against a FAISS loop.

python -m benchmarks.studies [votes] [recall]
"""

import json
import sys

import numpy as np

from benchmarks.inputs import embeddings
from benchmarks.measure import measure
from benchmarks.peers import DIMS, FOLDS, principal_axes
from benchmarks.runs import PLAIN, run, warm_kernels

ROWS, RECALL_AT = 70_000, 10
OPTIONS = ("--methods", "none,pca", *PLAIN)
MOST_FOR_VOTES, LEAST_FOR_RECALL = 2, 10


def votes():
    """One vote runs before and after, so that a drift in the machine's speed cancels."""
    before, many, after = (run(embeddings(ROWS), *OPTIONS, "--vote", k)[0].seconds for k in (1, "1,5,20", 1))
    ratio = 2 * many / (before + after)
    print(f"--vote 1: {before:.1f} and {after:.1f} s; --vote 1,5,20: {many:.1f} s")
    print(f"votes: {ratio:.2f} times the time (at most {MOST_FOR_VOTES})", flush=True)
    return ratio <= MOST_FOR_VOTES


def recall():
    """Ours runs before and after the loop, which lasts ten times as long."""
    before, record = run(embeddings(ROWS)[:1], *OPTIONS)
    theirs = measure([sys.executable, "-m", "benchmarks.studies", "loop"])
    after = run(embeddings(ROWS)[:1], *OPTIONS)[0]
    table = json.loads(theirs.stdout)
    gap = max(abs(row["recall"] - table[str(row["dims"])]) for row in record["fidelity"][1:])
    ratio = 2 * theirs.seconds / (before.seconds + after.seconds)
    print(f"dr-dask {before.seconds:.1f} and {after.seconds:.1f} s, FAISS {theirs.seconds:.1f} s")
    print(f"the two tables are within {gap:.2f} points")
    print(f"recall: {ratio:.1f} times as fast (at least {LEAST_FOR_RECALL})", flush=True)
    return ratio >= LEAST_FOR_RECALL


def loop():
    """The same table from FAISS, as JSON."""
    import faiss

    def nearest(points, test):
        index = faiss.IndexFlatL2(points.shape[1])
        index.add(np.ascontiguousarray(points[~test]))
        return index.search(np.ascontiguousarray(points[test]), RECALL_AT)[1]

    rows, table = np.load(embeddings(ROWS)[0]), dict.fromkeys(DIMS, 0.0)
    for test in (np.arange(ROWS) % FOLDS == fold for fold in range(FOLDS)):
        centred, truth = rows - rows[~test].mean(axis=0), nearest(rows, test)
        reduced = centred @ principal_axes("faiss", centred[~test])
        for dims in DIMS:
            hits = (nearest(reduced[:, :dims], test)[:, :, None] == truth[:, None]).sum()
            table[dims] += 100 * hits / (ROWS * RECALL_AT)
    print(json.dumps(table))


def main(*names):
    if names == ("loop",):
        return loop()
    warm_kernels()
    held = [{"votes": votes, "recall": recall}[name]() for name in names or ("votes", "recall")]
    sys.exit(int(not all(held)))


if __name__ == "__main__":
    main(*sys.argv[1:])
