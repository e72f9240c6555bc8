"""`dr-dask ingest --features MODEL` against a plain batched loop of that model, as whole processes.

python -m benchmarks.model_throughput [--model facebook/dinov2-small] [--images 600]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import dr_dask, measure
from benchmarks.photographs import photographs, stored_features

LEAST_SHARE = 0.9
LEAST_COSINE = 0.99

FETCH = "import sys; from dr_dask.sources.pretrained import resolve; resolve(sys.argv[1])"
LOOP = """
import os, pathlib, sys
import numpy as np, torch, transformers
from PIL import Image

name, folder, target, batch = *sys.argv[1:4], int(sys.argv[4])
torch.set_num_threads(len(os.sched_getaffinity(0)))
processor = transformers.AutoImageProcessor.from_pretrained(name, local_files_only=True)
model = transformers.AutoModel.from_pretrained(name, local_files_only=True).eval()
paths, rows = sorted(pathlib.Path(folder).glob("*/*.jpg")), []
with torch.inference_mode():
    for start in range(0, len(paths), batch):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + batch]]
        rows.append(model(**processor(images=images, return_tensors="pt")).pooler_output.flatten(1).clone())
np.save(target, torch.cat(rows).numpy())
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--images", type=int, default=600)
    parser.add_argument("--batch", type=int, default=8, help="of the plain loop")
    options = parser.parse_args()
    folder = photographs(options.images)
    measure([sys.executable, "-c", FETCH, options.model])
    with tempfile.TemporaryDirectory() as scratch:
        target, out = Path(scratch, "loop.npy"), Path(scratch, "out")
        loop = measure([sys.executable, "-c", LOOP, options.model, folder, target, options.batch])
        ours = measure(dr_dask("ingest", folder, "--out", out, "--features", options.model))
        direct, stored = np.load(target), stored_features(out)
    cosine = (
        (direct * stored).sum(1) / np.linalg.norm(direct, axis=1) / np.linalg.norm(stored, axis=1)
    ).min()
    share = loop.seconds / ours.seconds
    print(
        f"{options.images:,} JPEGs, {options.model}: loop {loop.seconds:.1f} s, dr-dask {ours.seconds:.1f} s"
    )
    print(f"{share:.0%} of the loop's throughput (target: at least {LEAST_SHARE:.0%})")
    print(f"least cosine {cosine:.4f} (target: above {LEAST_COSINE})")
    print(f"peak memory of a worker {ours.worker_bytes / 1e6:.0f} MB")
    return int(share < LEAST_SHARE or cosine <= LEAST_COSINE)


if __name__ == "__main__":
    sys.exit(main())
