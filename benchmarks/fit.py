"""`dr_dask.PCA().fit` against dask-ml's exact PCA, on one cluster and from one stored array.

python -m benchmarks.fit [ROWS [DTYPE]]
"""

import os
import sys
import tempfile
import time

import dask.array as da
import numpy as np
import zarr

import dr_dask
from benchmarks.inputs import clothes
from benchmarks.measure import SLOWING_VARIABLES, WORK

COMPONENTS = 250
CHUNK_ROWS = 16_384
WARM_UP_ROWS = 2048
LEAST_RATIO = 10


def stored(place, rows, dtype):
    images = np.load(clothes(max(rows, 70_000))[0], mmap_mode="r")[:rows].reshape(rows, -1)
    zarr.create_array(place, shape=images.shape, chunks=(CHUNK_ROWS, 1024), dtype=dtype)[:] = images
    return da.from_zarr(place)


def ours(rows):
    return dr_dask.PCA(COMPONENTS).fit(rows).explained_variance_


def peer(rows):
    from dask_ml.decomposition import PCA

    return PCA(COMPONENTS, svd_solver="full").fit(rows.astype(np.float64)).explained_variance_


def timed(fitter, small, dataset):
    fitter(small)  # imports, on the driver and on the workers
    started = time.perf_counter()
    variances = fitter(dataset)
    return time.perf_counter() - started, variances


def main(rows="350000", dtype="uint8"):
    from distributed import Client

    for name in SLOWING_VARIABLES:
        os.environ.pop(name, None)  # for the workers, which do the arithmetic of both sides
    WORK.mkdir(parents=True, exist_ok=True)
    size = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "8GB"}
    with (
        tempfile.TemporaryDirectory(dir=WORK) as folder,
        Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", **size),
    ):
        data = (
            stored(f"{folder}/small", WARM_UP_ROWS, dtype),
            stored(f"{folder}/all", int(rows), dtype),
        )
        (seconds, variances), (peer_seconds, exact) = timed(ours, *data), timed(peer, *data)
    ratio, difference = peer_seconds / seconds, np.abs(variances / exact - 1).max()
    print(f"{int(rows):,} x 1,024: dr-dask {seconds:.2f} s, dask-ml {peer_seconds:.1f} s")
    print(f"{ratio:.1f} times as fast (at least {LEAST_RATIO}); variances differ by {difference:.1e} at most")
    sys.exit(int(ratio < LEAST_RATIO or difference > 1e-9))


if __name__ == "__main__":
    main(*sys.argv[1:])
