"""One fresh `dr-dask run` on an array, measured."""

import json
import re
import shutil

from benchmarks.inputs import clothes
from benchmarks.measure import WORK, dr_dask, measure


def run(inputs, *options):
    """The measurement, and run.json."""
    out = WORK / "out"
    shutil.rmtree(out, ignore_errors=True)
    measured = measure(dr_dask("run", inputs[0], "--labels", inputs[1], "--out", out, "--json", *options))
    shutil.rmtree(out)
    if re.search("was killed|is paused", measured.stderr):
        raise SystemExit(f"A worker was killed or paused:\n{measured.stderr}")
    return measured, json.loads(measured.stdout)


def warm_kernels():
    run(clothes(5000), "--methods", "none,pca,rp", "--repeats", 1, "--folds", 2)


def shares(measured, record):
    stages = record["stage_seconds"] | {
        "start and exit": measured.seconds - sum(record["stage_seconds"].values())
    }
    return ", ".join(f"{stage} {seconds / measured.seconds:.0%}" for stage, seconds in stages.items())
