"""Any number of distinct JPEG photographs, made from the 80 in the public data."""

import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import zarr
from PIL import Image

from benchmarks.measure import DATA, WORK


def photographs(count):
    """A folder of class folders, written once."""
    originals = sorted((DATA / "photos").glob("*/*.jpg"))
    if not originals:
        raise SystemExit(
            f"Needs JPEGs in class folders in {DATA / 'photos'}. Set DR_DASK_DATA to its parent."
        )
    folder = WORK / f"photographs-{count}"
    if not folder.exists():
        draft = folder.with_suffix(".partial")
        numbers = [range(first, count, len(originals)) for first in range(len(originals))]
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(_vary, draft), originals, numbers))
        draft.rename(folder)
    return folder


def _vary(folder, original, numbers):
    """Each copy has its edges trimmed and a quality from 75 to 90. Enlarging would blur it."""
    image = Image.open(original).convert("RGB")
    (folder / original.parent.name).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        random = np.random.default_rng(number)
        left, top, right, bottom = random.integers(0, 12, 4)
        copy = image.crop((left, top, image.width - right, image.height - bottom))
        copy.save(folder / original.parent.name / f"{number:07}.jpg", quality=int(random.integers(75, 91)))


def stored_features(out):
    return zarr.open_group(out / json.loads((out / "run.json").read_text())["data"], mode="r")["features"][:]
