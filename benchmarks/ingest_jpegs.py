"""`dr-dask ingest` of JPEG photographs against plain Pillow in a process pool, as whole processes.

python -m benchmarks.ingest_jpegs [--images 20000] [--rounds 2]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import dr_dask, measure
from benchmarks.photographs import photographs, stored_features

LEAST_SPEEDUP = 1.4
MOST_LEVELS = 0.5

PILLOW = """
import multiprocessing, os, pathlib, sys
import numpy as np
from PIL import Image

def row(path):
    return np.asarray(Image.open(path).convert("L").resize((32, 32), Image.Resampling.BICUBIC)).ravel()

with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
    np.save(sys.argv[2], pool.map(row, sorted(pathlib.Path(sys.argv[1]).glob("*/*.jpg")), chunksize=64))
"""


def one_round(folder):
    """Pillow's seconds, ours, and the mean difference in grey levels."""
    with tempfile.TemporaryDirectory() as scratch:
        theirs, out = Path(scratch, "pillow.npy"), Path(scratch, "out")
        pillow = measure([sys.executable, "-c", PILLOW, folder, theirs])
        ours = measure(dr_dask("ingest", folder, "--out", out))
        return (
            pillow.seconds,
            ours.seconds,
            np.abs(stored_features(out) - np.load(theirs).astype("i2")).mean(),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=2, help="the fastest of each counts")
    options = parser.parse_args()
    folder = photographs(options.images)
    kilobytes = np.mean([path.stat().st_size for path in folder.glob("*/*.jpg")]) / 1000
    pillow, ours, levels = np.min([one_round(folder) for _ in range(options.rounds)], axis=0)
    print(f"{options.images:,} JPEGs of {kilobytes:.0f} kB: Pillow {pillow:.1f} s, dr-dask {ours:.1f} s")
    print(f"{pillow / ours:.2f} times as fast (target: at least {LEAST_SPEEDUP})")
    print(f"mean difference {levels:.2f} grey levels (target: at most {MOST_LEVELS})")
    return int(pillow / ours < LEAST_SPEEDUP or levels > MOST_LEVELS)


if __name__ == "__main__":
    sys.exit(main())
