"""Whole runs on 70,000 images or embeddings against exact peers on the same cores.

python -m benchmarks.speed [numpy] [embeddings] [unreduced] [sklearn] [faiss] [rp] [noise] [workers]
"""

import json
import sys
from functools import cache

from benchmarks.inputs import clothes, embeddings, noise
from benchmarks.measure import measure
from benchmarks.runs import PLAIN, run, shares, warm_kernels

ROWS = 70_000
CASES = {  # name: (input, methods, repeats, peer, the least ratio)
    "numpy": (clothes, "none,pca", 1, "numpy", 15),
    "embeddings": (embeddings, "none,pca", 1, "numpy", 10),
    "unreduced": (embeddings, "none", 1, "numpy", 4),
    "sklearn": (clothes, "none,pca", 1, "sklearn", 12),
    "faiss": (clothes, "none,pca", 1, "faiss", 12),
    "rp": (clothes, "rp", 5, "numpy", 6),
    "noise": (noise, "none,pca", 1, "gemm", 1),
}
LEAST_GAIN_FROM_TWO_WORKERS = 1.6


@cache
def ours(inputs, methods, repeats, *options, runs=1):
    """The median of `runs`."""
    done = [
        run(inputs(ROWS), "--methods", methods, "--repeats", repeats, *PLAIN, *options) for _ in range(runs)
    ]
    measured, record = sorted(done, key=lambda pair: pair[0].seconds)[runs // 2]
    print(f"  dr-dask {methods} {' '.join(options)}: {measured.seconds:.1f} s ({shares(measured, record)})")
    return measured.seconds, record


def against_peer(inputs, methods, repeats, peer, least):
    seconds, record = ours(inputs, methods, repeats, runs=1 if repeats > 1 or inputs is noise else 3)
    theirs = measure([sys.executable, "-m", "benchmarks.peers", peer, *inputs(ROWS), methods, repeats])
    accuracy = json.loads(theirs.stdout)
    gap = max(abs(row["accuracy"] - accuracy[row["method"]][str(row["dims"])]) for row in record["accuracy"])
    print(f"  {peer}: {theirs.seconds:.1f} s; on its own folds, accuracies differ by up to {gap:.2f}")
    return theirs.seconds / seconds, least


def two_workers():
    """Two workers run before and after one, so that a drift in the machine's speed cancels."""
    ratios = []
    for methods in ("none,pca,rp,lda,fa", "none,pca"):
        before, one, after = (
            run(clothes(ROWS), "--methods", methods, *PLAIN, "--workers", count)[0].seconds
            for count in (2, 1, 2)
        )
        ratios.append(2 * one / (before + after))
        print(
            f"  {methods}: 1 worker {one:.1f} s, 2 workers {before:.1f} and {after:.1f} s: {ratios[-1]:.2f}"
        )
    return min(ratios), LEAST_GAIN_FROM_TWO_WORKERS


def main(*names):
    warm_kernels()
    missed = []
    for name in names or [*CASES, "workers"]:
        ratio, least = two_workers() if name == "workers" else against_peer(*CASES[name])
        print(f"{name}: {ratio:.2f} times as fast; the floor is {least}", flush=True)
        missed += [name] * (ratio < least)
    sys.exit(f"Below the floor: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
