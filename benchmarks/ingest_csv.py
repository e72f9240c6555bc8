"""`dr-dask ingest` of a CSV of pixels against pyarrow.csv into Zarr, as whole processes.

python -m benchmarks.ingest_csv [--rows 70000] [--rounds 2]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import zarr

from benchmarks.measure import dr_dask, measure
from benchmarks.photographs import stored_features

LEAST_RATIO = 0.7
FEATURES = 784

PYARROW = """
import sys
import numpy as np, pyarrow.csv, zarr

table = pyarrow.csv.read_csv(sys.argv[1])
features = table.drop_columns("label")
values = np.concatenate([batch.to_tensor().to_numpy() for batch in features.to_batches()], dtype="f8")
group = zarr.create_group(sys.argv[2])
group.create_array("features", data=values, chunks=(512, values.shape[1]), compressors=None)
group.create_array("label", data=np.array(table["label"].to_pylist()))
"""


def write_pixels(path, rows):
    """As Fashion-MNIST is published: the label first, and half of the pixels 0."""
    random = np.random.default_rng(0)
    pixels = random.integers(-255, 256, (FEATURES, rows), "i2").clip(0)
    columns = {f"pixel{number}": values for number, values in enumerate(pixels, 1)}
    pyarrow.csv.write_csv(pa.table({"label": random.integers(0, 10, rows)} | columns), path)


def one_round(source):
    """pyarrow's seconds and ours, for the same stored numbers."""
    with tempfile.TemporaryDirectory() as scratch:
        theirs, out = Path(scratch, "pyarrow.zarr"), Path(scratch, "out")
        peer = measure([sys.executable, "-c", PYARROW, source, theirs])
        ours = measure(dr_dask("ingest", source, "--out", out))
        if not np.array_equal(stored_features(out), zarr.open_array(theirs / "features")[:]):
            raise SystemExit("The stored numbers differ.")
        return peer.seconds, ours.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=70_000)
    parser.add_argument("--rounds", type=int, default=2, help="the fastest of each counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_pixels(source := Path(folder, "pixels.csv"), options.rows)
        peer, ours = np.min([one_round(source) for _ in range(options.rounds)], axis=0)
    print(f"{options.rows:,} x {FEATURES + 1}: pyarrow.csv into Zarr {peer:.1f} s, dr-dask {ours:.1f} s")
    print(f"{peer / ours:.2f} times as fast (target: at least {LEAST_RATIO})")
    return int(peer / ours < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
