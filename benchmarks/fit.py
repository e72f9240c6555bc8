"""The PCA fit alone against dask-ml's exact PCA, on one cluster and from one stored array.

python -m benchmarks.fit [ROWS]
"""

import os
import sys
import tempfile
import time

import numpy as np

from benchmarks.inputs import clothes
from benchmarks.measure import SLOWING_VARIABLES, WORK
from dr_dask.cluster import Pool
from dr_dask.options.job import Job
from dr_dask.stages.context import Context
from dr_dask.stages.fit import fit
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays
from dr_dask.store.schema import Dataset

COMPONENTS = 250
PEER_CHUNK_ROWS = 16_384
WARM_UP_ROWS = 2048
LEAST_RATIO = 4


def stored(place, rows):
    images, labels = (np.load(path, mmap_mode="r")[:rows] for path in clothes(max(rows, 70_000)))
    chunks = (arrays.chunk_rows(1024, np.uint8), 1024)
    features = arrays.create_array(place / "features", (rows, 1024), chunks, np.uint8, ("row", "feature"))
    features[...] = images.reshape(rows, -1)
    arrays.write_array(place / "label", labels.astype(np.int32), ("row",))
    return Dataset(place, place.name, rows, 1024, "uint8", 10, {})


def ours(dataset):
    job = Job(methods="pca", dims=COMPONENTS)
    with Pool(job) as pool:
        fitted = fit(Context(job, dataset.location.parent / "out", pool), dataset, None, "", job.methods)
    return load_arrays(fitted["pca"].final[0].model)["explained_variance"]


def peer(dataset):
    import dask.array as da
    from dask_ml.decomposition import PCA

    rows = da.from_zarr(str(dataset.location / "features"), chunks=(PEER_CHUNK_ROWS, 1024))
    return PCA(COMPONENTS, svd_solver="full").fit(rows.astype(np.float64)).explained_variance_


def timed(fitter, small, dataset):
    fitter(small)  # imports, on the driver and on the workers
    started = time.perf_counter()
    variances = fitter(dataset)
    return time.perf_counter() - started, variances


def main(rows="350000"):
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
            stored(Location.of(folder) / "small", WARM_UP_ROWS),
            stored(Location.of(folder) / "all", int(rows)),
        )
        (seconds, variances), (peer_seconds, exact) = timed(ours, *data), timed(peer, *data)
    ratio, difference = peer_seconds / seconds, np.abs(variances / exact - 1).max()
    print(f"{int(rows):,} x 1,024: dr-dask {seconds:.2f} s, dask-ml {peer_seconds:.1f} s")
    print(f"{ratio:.1f} times as fast (at least {LEAST_RATIO}); variances differ by {difference:.1e} at most")
    sys.exit(int(ratio < LEAST_RATIO or difference > 1e-9))


if __name__ == "__main__":
    main(*sys.argv[1:])
