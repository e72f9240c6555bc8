"""Listing and ingesting very many small files on 2 workers of 1 GB, and an unchanged rerun against a listing.

python -m benchmarks.many_files [FILES]
"""

import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.inputs import clothes
from benchmarks.measure import WORK, dr_dask, measure

LIMIT = 1_000_000_000
STEP = 10_000
LISTING = """
import os, sys
paths = (os.path.join(folder, name) for folder, _, names in os.walk(sys.argv[1]) for name in names)
print(len(sorted((path, os.stat(path).st_mtime_ns) for path in paths)))
"""


def write_files(folder, arrays, start):
    images, labels = (np.load(path, mmap_mode="r") for path in arrays)
    for row in range(start, min(start + STEP, len(images))):
        (folder / str(labels[row])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(folder / f"{labels[row]}/{row:08d}.png", compress_level=1)


def files(count):
    folder, done = WORK / f"files-{count}", WORK / f"files-{count}.done"
    if not done.exists():
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(write_files, folder, clothes(count)), range(0, count, STEP)))
        done.touch()
    return folder


def main(count=500_000):
    source, out = files(count), WORK / "many-files-out"
    shutil.rmtree(out, ignore_errors=True)
    command = dr_dask("ingest", source, "--out", out, "--workers", 2, "--memory-limit", LIMIT, "--json")
    first = measure(command)
    listing = measure([sys.executable, "-c", LISTING, source])
    again = measure(command)
    shutil.rmtree(out)
    decoded = [json.loads(run.stdout)["counts"]["decoded"] for run in (first, again)]
    print(
        f"{count:,} files in {first.seconds:.1f} s; "
        f"peak of the driver {first.driver_bytes / 1e6:.0f} MB, "
        f"of a worker {first.worker_bytes / 1e6:.0f} MB\n"
        f"unchanged rerun {again.seconds:.1f} s; os.walk with stat {listing.seconds:.1f} s; "
        f"ratio {again.seconds / listing.seconds:.1f}"
    )
    if decoded != [count, 0] or max(first.driver_bytes, first.worker_bytes) > LIMIT or "died" in first.stderr:
        raise SystemExit(f"Over the memory limit, or the wrong files were decoded: {decoded}\n{first.stderr}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
