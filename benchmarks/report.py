"""What the grouping of copies and the audit add to a run: time, memory and page size, on noise.

python -m benchmarks.report --rows 4000000 --classes 20000 --side 8 --queries 10000
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import WORK, dr_dask, measure

BATCH = 2**16
VARIANTS = {
    "neither": ["--no-group-duplicates", "--no-audit"],
    "grouping": ["--no-audit"],
    "grouping and audit": [],
}


def write_noise(folder, rows, classes, side):
    """Noise makes the largest thumbnails. One row in fifty repeats the next, and one nearly does."""
    rng, shape = np.random.default_rng(0), (rows, side, side)
    images = np.lib.format.open_memmap(folder / "images.npy", "w+", np.uint8, shape)
    for start in range(0, rows, BATCH):
        batch = rng.integers(0, 256, (min(BATCH, rows - start), side, side), np.uint8)
        batch[:-1:50], batch[2:-1:50] = batch[1::50], batch[3::50] ^ 1
        images[start : start + BATCH] = batch
    images.flush()
    np.save(folder / "labels.npy", np.arange(rows) * classes // rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("rows", 70_000), ("classes", 10), ("side", 32), ("queries", 10_000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    asked = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        write_noise(folder, asked.rows, asked.classes, asked.side)
        study = [folder / "images.npy", "--labels", folder / "labels.npy", "--queries", asked.queries]
        study += ["--methods", "pca", "--dims", 10, "--workers", 2]
        for variant, options in VARIANTS.items():
            run = measure(dr_dask("run", *study, "--out", folder / variant, *options))
            page = (folder / variant / "report.html").stat().st_size
            print(
                f"{variant}: {run.seconds:.1f} s, driver {run.driver_bytes / 1e6:.0f} MB, "
                f"worker {run.worker_bytes / 1e6:.0f} MB, page {page / 1e6:.2f} MB"
            )


if __name__ == "__main__":
    main()
