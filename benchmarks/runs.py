"""One fresh `dr-dask run` on an array, measured."""

import json
import re
import shutil

from benchmarks.inputs import clothes
from benchmarks.measure import WORK, dr_dask, measure

PLAIN = ("--no-group-duplicates", "--no-audit")
"""The peers look for neither copies nor wrong labels."""


def run(inputs, *options, package=None):
    """The measurement, and run.json. `inputs` are a source and perhaps its labels."""
    out = WORK / "out"
    shutil.rmtree(out, ignore_errors=True)
    labels = ["--labels", inputs[1]] if inputs[1:] else []
    measured = measure(dr_dask("run", inputs[0], *labels, "--out", out, "--json", *options), package)
    shutil.rmtree(out)
    if re.search("was killed|is paused", measured.stderr):
        raise SystemExit(f"A worker was killed or paused:\n{measured.stderr}")
    return measured, json.loads(measured.stdout)


def warm_kernels(package=None):
    run(clothes(5000), "--methods", "none,pca,rp", "--repeats", 1, "--folds", 2, package=package)


def shares(measured, record):
    stages = record["stage_seconds"] | {
        "start and exit": measured.seconds - sum(record["stage_seconds"].values())
    }
    return ", ".join(f"{stage} {seconds / measured.seconds:.0%}" for stage, seconds in stages.items())
