"""Time, driver memory and page size of the inspection and the report, on a made-up study of any size.

python -m benchmarks.report --rows 4000000 --classes 20000 --side 8
"""

import argparse
import tempfile
import time
import tracemalloc

import numpy as np
from dr_dask.fitted import Fitted, Sweep

from dr_dask.cluster import Pool
from dr_dask.core import scores
from dr_dask.options.job import DEFAULT_DIMS, Job
from dr_dask.report.page import preload, write_report
from dr_dask.stages.context import Context
from dr_dask.stages.inspect import inspect
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import save_arrays
from dr_dask.store.schema import DATA_ARRAYS, Dataset
from dr_dask.study import Nearest, Study


def made_up_dataset(location, label, shape, rng, name_length):
    """Noise, which makes the largest thumbnails. One row in twenty has the hash of another."""
    rows, features = len(label), int(np.prod(shape))
    step = arrays.chunk_rows(features, np.uint8)
    pixels = arrays.create_array(
        location / "features", (rows, features), (step, features), np.uint8, DATA_ARRAYS["features"]
    )
    for start in range(0, rows, step):
        pixels[start : start + step] = rng.integers(0, 256, (min(step, rows - start), features), np.uint8)
    row_hash = np.arange(rows, dtype=np.uint64)
    row_hash[::20] = rng.integers(0, rows, len(row_hash[::20]))
    columns = {
        "id": np.strings.zfill(np.arange(rows).astype("T"), name_length),
        "classes": np.strings.zfill(np.arange(label.max() + 1).astype("T"), name_length),
        "row_hash": row_hash,
    }
    for name, values in columns.items():
        arrays.write_array(location / name, values, DATA_ARRAYS[name])
    recipe = {"kind": "pixels", "image_shape": list(shape), "normalize": False, "dicom": False}
    return Dataset(location, "made-up", rows, features, "uint8", int(label.max()) + 1, recipe)


def made_up_study(out, rows, classes, shape, name_length=24):
    """Most rows have the next row for their neighbour, and some are close enough to be copies."""
    rng, folder = np.random.default_rng(0), out / "run"
    label = (np.arange(rows) * classes // rows).astype(np.int32)
    dataset = made_up_dataset(out / "data.zarr", label, shape, rng, name_length)
    neighbor = np.where(rng.random(rows) < 0.8, np.roll(np.arange(rows), -1), rng.integers(0, rows, rows))
    nearest = Nearest(neighbor, rng.uniform(0, 200 * dataset.features**0.5, rows))
    score = scores.score(np.bincount(label, label == label[neighbor])[None], np.bincount(label), rows)
    dims = tuple(k for k in DEFAULT_DIMS if k < dataset.features)
    settings = [scores.Setting("none", dataset.features, dataset.features, score)]
    settings += [scores.Setting("pca", k, k, score) for k in dims]
    save_arrays(
        out / "model.npz",
        mean=np.full(dataset.features, 127.5),
        components=rng.normal(0, dataset.features**-0.5, (dims[-1], dataset.features)),
        explained_variance=np.ones(dims[-1]),
        total_variance=dataset.features,
    )
    (folder / "rejected.csv").write_bytes(b"id,reason\n")
    return Study(
        job=Job(methods=("none", "pca")),
        dataset=dataset,
        counts={"rows": rows, "rejected": 0},
        folder=folder,
        results=out / "results.zarr",
        label=label,
        fold=(np.arange(rows) % 10).astype(np.int16),
        queried=np.arange(rows),
        fitted={"pca": Fitted("pca", "", dims, (), (Sweep(out / "model.npz", None, 0, ()),), 1.0, {})},
        settings=settings,
        recommended=scores.recommend(settings),
        guess=scores.guess(np.bincount(label)),
        beats_guessing=True,
        nearest=nearest,
        unreduced=nearest,
        query_seconds={(s.method, s.used_dims): s.used_dims * 1e-6 for s in settings},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("rows", 4_000_000), ("classes", 20_000), ("side", 8)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Pool(Job()) as pool:
        out = Location.of(scratch)
        study = made_up_study(out, options.rows, options.classes, (options.side, options.side, 1))
        ctx = Context(study.job, out, pool)
        preload()
        ctx.map("warm up", arrays.read, [study.dataset.location / "classes"] * 8)
        started, own = time.perf_counter(), time.process_time()
        write_report(study, inspect(ctx, study), anonymous=False)
        seconds, own = time.perf_counter() - started, time.process_time() - own
        tracemalloc.start()  # which is slow, so memory gets a pass of its own
        write_report(study, inspect(ctx, study), anonymous=False)
        peak, page = tracemalloc.get_traced_memory()[1], (study.folder / "report.html").entry().size
    print(f"{seconds:.1f} s ({own:.1f} s of the driver's processor time); page {page / 1e6:.2f} MB")
    print(f"driver's peak {peak / 1e6:.0f} MB, {peak / options.rows:.0f} bytes per row")


if __name__ == "__main__":
    main()
