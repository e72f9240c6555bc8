"""Many rows of many features: a whole run through the iterative solver, against exact variances.

python -m benchmarks.wide [ROWS [FOLDS [SIDE]]]

Each colour image has three garments as its channels, with every pixel repeated to fill SIDE x SIDE. Repeating
multiplies every variance by one number, so the exact ones come from the 3,072 distinct features. The solver
knows nothing of that, and works on all 49,152.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import zarr

from benchmarks.inputs import clothes
from benchmarks.measure import WORK, dr_dask, measure

MEMORY_LIMIT = "1GB"
MOST_ERROR = 1e-3


def coloured(rows):
    images, labels = (np.load(path) for path in clothes(70_000))
    return np.stack([images[shift : shift + rows] for shift in (0, 20_000, 40_000)], axis=-1), labels[:rows]


def write(folder, images, labels, repeats):
    side = 32 * repeats
    large = np.lib.format.open_memmap(folder / "images.npy", "w+", np.uint8, (len(images), side, side, 3))
    for start in range(0, len(images), 1000):
        large[start : start + 1000] = images[start : start + 1000].repeat(repeats, 1).repeat(repeats, 2)
    large.flush()
    np.save(folder / "labels.npy", labels)


def main(rows="20000", folds="10", side="128"):
    (images, labels), repeats = coloured(int(rows)), int(side) // 32
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        write(folder, images, labels, repeats)
        source = [folder / "images.npy", "--labels", folder / "labels.npy", "--out", folder / "out"]
        options = ["--methods", "pca", "--folds", folds, "--workers", 2, "--memory-limit", MEMORY_LIMIT]
        run = measure(dr_dask("run", *source, *options))
        record = json.loads((folder / "out" / "run.json").read_text())
        found = zarr.open_group(folder / "out" / record["results"], mode="r")["pca/explained_variance"][:]
    exact = np.linalg.eigvalsh(np.cov(images.reshape(len(images), -1).T))[::-1][: len(found)] * repeats**2
    error, solver = np.abs(found / exact - 1).max(), record["models"]["pca"]["solver"]
    print(f"{len(images):,} x {3 * (32 * repeats) ** 2:,}, {folds} folds, {solver}: {run.seconds:.0f} s")
    print(f"The {len(found)} leading variances are within {error:.4%} of exact (at most {MOST_ERROR:.1%})")
    print(f"Peak memory: worker {run.worker_bytes // 10**6} MB, driver {run.driver_bytes // 10**6} MB")
    print(next(line for line in run.stderr.splitlines() if "Memory per worker" in line))
    sys.exit(int(error > MOST_ERROR or solver != "iterative"))


if __name__ == "__main__":
    main(*sys.argv[1:])
