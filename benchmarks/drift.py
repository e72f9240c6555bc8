"""How often --fail-drift is raised by 300 more Fashion-MNIST images: of the same kind, dimmed or inverted.

Each trial publishes a study of its own random images, and reruns it with each kind of addition.

    python -m benchmarks.drift [--trials 100] [--old 2000]
"""

import argparse
import logging
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import dr_dask
from benchmarks.inputs import fashion

NEW = 300
ADDITIONS = {
    "of the same kind": lambda images: images,
    "dimmed to 80%": lambda images: (0.8 * images).astype(np.uint8),
    "inverted": lambda images: 255 - images,
}
STUDY = {"methods": "pca", "dims": 32, "audit": False, "fail_drift": True}


def alarms(seed, old, folder):
    images, labels = fashion()
    rows = np.random.default_rng(seed).choice(len(images), old + NEW, replace=False)
    dr_dask.run(images[rows[:old]], folder / "before", labels=labels[rows[:old]], **STUDY)
    for name, alter in ADDITIONS.items():
        both = np.concatenate([images[rows[:old]], alter(images[rows[old:]])])
        try:
            dr_dask.run(both, shutil.copytree(folder / "before", folder / name), labels=labels[rows], **STUDY)
        except dr_dask.DriftError:
            yield name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--old", type=int, default=2000)
    given, raised = parser.parse_args(), Counter()
    logging.getLogger("dr_dask").setLevel(logging.ERROR)
    for seed in range(given.trials):
        with tempfile.TemporaryDirectory() as folder:
            raised.update(alarms(seed, given.old, Path(folder)))
        print(f"{seed + 1} trials:", ", ".join(f"{raised[name]} {name}" for name in ADDITIONS), flush=True)


if __name__ == "__main__":
    main()
