"""Whole runs against those of the released commit, which comes from git.

python -m benchmarks.release [defaults] [audited] [colon] [sampled] [large]
"""

import io
import subprocess
import sys
import tarfile

from benchmarks.inputs import clothes
from benchmarks.measure import DATA, ROOT, WORK
from benchmarks.runs import PLAIN, run, shares, warm_kernels

RELEASE = "1e15e85"
PCA = ("--methods", "none,pca")
CASES = {  # name: (inputs, options of both, options of today's code, runs of each, the least ratio)
    "defaults": (lambda: clothes(70_000), (), PLAIN, 1, 2),
    "audited": (lambda: clothes(70_000), PCA, (), 5, 1),
    "colon": (lambda: [DATA / "colon/colon.csv"], (), PLAIN, 3, 2),
    "sampled": (lambda: clothes(700_000), (*PCA, "--queries", 20_000), PLAIN, 1, 2.5),
    "large": (lambda: clothes(700_000), PCA, PLAIN, 1, 2),
}


def unpacked():
    folder = WORK / f"release-{RELEASE}"
    if not folder.exists():
        packed = subprocess.run(
            ["git", "archive", RELEASE, "dr_dask"], cwd=ROOT, capture_output=True, check=True
        )
        with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
            archive.extractall(folder, filter="data")
    return folder


def compare(release, inputs, options, own, runs, least):
    """The medians of runs that take turns."""
    sides = {"today": (own, None), "release": (("--no-group-duplicates",), release)}
    done = [[run(inputs(), *options, *more, package=at) for more, at in sides.values()] for _ in range(runs)]
    medians = [sorted(side, key=lambda pair: pair[0].seconds)[runs // 2] for side in zip(*done, strict=True)]
    for side, (measured, record) in zip(sides, medians, strict=True):
        memory = f"driver {measured.driver_bytes / 1e6:.0f} MB, worker {measured.worker_bytes / 1e6:.0f} MB"
        print(f"  {side}: {measured.seconds:.1f} s ({shares(measured, record)}); {memory}")
    return medians[1][0].seconds / medians[0][0].seconds, least


def main(*names):
    release, missed = unpacked(), []
    warm_kernels()
    warm_kernels(release)
    for name in names or CASES:
        ratio, least = compare(release, *CASES[name])
        print(f"{name}: {ratio:.2f} times as fast; the floor is {least}", flush=True)
        missed += [name] * (ratio < least)
    sys.exit(f"Below the floor: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
