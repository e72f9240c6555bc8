"""`dr-dask ingest` of JPEGs in Parquet against `datasets`, and in tars against `webdataset`.

python -m benchmarks.ingest_shards [--images 20000] [--rounds 2]
python -m benchmarks.ingest_shards --gigabytes 5    # Parquet through workers of 1 GB
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import WORK, dr_dask, measure
from benchmarks.photographs import photographs, stored_features

LEAST_SPEEDUP = 2
MOST_LEVELS = 0.5
WORKER_BYTES = 10**9
SHARDS = 8
CORES = len(os.sched_getaffinity(0))

# Reading the Parquet files in place spares `datasets` the copy that load_dataset makes first.
DATASETS = """
import multiprocessing, pathlib, sys
import datasets, numpy as np
from PIL import Image

def rows(file):
    samples = datasets.IterableDataset.from_parquet(str(file))
    return [np.asarray(s["image"].convert("L").resize((32, 32), Image.Resampling.BICUBIC)) for s in samples]

with multiprocessing.get_context("fork").Pool(int(sys.argv[3])) as pool:
    parts = pool.map(rows, sorted(pathlib.Path(sys.argv[1]).glob("*.parquet")), chunksize=1)
np.save(sys.argv[2], np.concatenate(parts).reshape(-1, 1024))
"""
WEBDATASET = """
import multiprocessing, pathlib, sys
import numpy as np, webdataset
from PIL import Image

def rows(file):
    samples = webdataset.WebDataset(str(file), shardshuffle=False).decode("pill").to_tuple("jpg", "cls")
    return [np.asarray(image.resize((32, 32), Image.Resampling.BICUBIC)) for image, _ in samples]

with multiprocessing.get_context("fork").Pool(int(sys.argv[3])) as pool:
    parts = pool.map(rows, sorted(pathlib.Path(sys.argv[1]).glob("*.tar")), chunksize=1)
np.save(sys.argv[2], np.concatenate(parts).reshape(-1, 1024))
"""


def write_parquet(file, paths, classes):
    import datasets

    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=classes))
    columns = {
        "image": [{"bytes": path.read_bytes(), "path": None} for path in paths],
        "label": [path.parent.name for path in paths],
    }
    datasets.Dataset.from_dict(columns, features).to_parquet(file)


def write_tar(file, paths, classes):
    import webdataset

    with webdataset.TarWriter(str(file)) as writer:
        for path in paths:
            label = classes.index(path.parent.name)
            writer.write({"__key__": f"{label:03}_{path.stem}", "jpg": path.read_bytes(), "cls": label})


def shards(name, paths, suffix, count=SHARDS):
    """A folder of shards, written once."""
    folder, write = WORK / name, write_tar if suffix == "tar" else write_parquet
    if not folder.exists():
        classes = sorted({path.parent.name for path in paths})
        (draft := folder.with_suffix(".partial")).mkdir(exist_ok=True)
        for number, some in enumerate(np.array_split(paths, count)):
            write(draft / f"train-{number:05}-of-{count:05}.{suffix}", some, classes)
        draft.rename(folder)
    return folder


def one_round(script, folder):
    """Their seconds, ours, and the mean difference in grey levels."""
    with tempfile.TemporaryDirectory() as scratch:
        rows, out = Path(scratch, "theirs.npy"), Path(scratch, "out")
        theirs = measure([sys.executable, "-c", script, folder, rows, CORES])
        ours = measure(dr_dask("ingest", folder, "--out", out))
        return theirs.seconds, ours.seconds, np.abs(stored_features(out) - np.load(rows).astype("i2")).mean()


def race(paths, rounds):
    missed = False
    for peer, script, suffix in (("datasets", DATASETS, "parquet"), ("webdataset", WEBDATASET, "tar")):
        folder = shards(f"{suffix}-{len(paths)}", paths, suffix)
        theirs, ours, levels = np.min([one_round(script, folder) for _ in range(rounds)], axis=0)
        print(f"{len(paths):,} JPEGs in {suffix} files: {peer} {theirs:.1f} s, dr-dask {ours:.1f} s")
        print(f"{theirs / ours:.2f} times as fast (target: at least {LEAST_SPEEDUP})")
        print(f"mean difference {levels:.2f} grey levels (target: at most {MOST_LEVELS})")
        missed |= theirs / ours < LEAST_SPEEDUP or levels > MOST_LEVELS
    return int(missed)


def large(paths, gigabytes):
    """The photographs are repeated, in files of 500 MB as on the Hugging Face Hub."""
    rows = int(gigabytes * 1.02e9 / np.mean([path.stat().st_size for path in paths]))
    repeated = list(itertools.islice(itertools.cycle(paths), rows))
    folder = shards(f"parquet-{rows}-repeated", repeated, "parquet", max(1, round(2 * gigabytes)))
    with tempfile.TemporaryDirectory() as out:
        ours = measure(dr_dask("ingest", folder, "--out", out, "--memory-limit", WORKER_BYTES, "--json"))
    stored, size = json.loads(ours.stdout)["counts"]["rows"], sum(f.stat().st_size for f in folder.iterdir())
    print(f"{size / 1e9:.2f} GB of Parquet: {stored:,} of {rows:,} images in {ours.seconds:.1f} s")
    print(
        f"peak memory: a worker {ours.worker_bytes / 1e6:.0f} MB, the driver {ours.driver_bytes / 1e6:.0f} MB"
    )
    return int(stored != rows or ours.worker_bytes > WORKER_BYTES or "a worker died" in ours.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=2, help="the fastest of each counts")
    parser.add_argument("--gigabytes", type=float, help="measure memory on this much Parquet instead")
    options = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"  # no peer is to be timed waiting for the network
    paths = sorted(photographs(options.images).glob("*/*.jpg"))
    return large(paths, options.gigabytes) if options.gigabytes else race(paths, options.rounds)


if __name__ == "__main__":
    sys.exit(main())
