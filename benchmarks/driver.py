"""What each further row or file costs the driver, in memory and processor time, on 2 workers of 1 GB.

The driver is the command's process. The local scheduler has another, whose time is given beside it.

python -m benchmarks.driver rows|files [FEWEST MOST]
"""

import re
import shutil
import sys
from collections import Counter

from benchmarks.inputs import narrow, specks
from benchmarks.measure import WORK, dr_dask, measure
from benchmarks.runs import run, shares, warm_kernels

CLUSTER = ("--workers", 2, "--memory-limit", "1GB")
MOST_BYTES, MOST_SECONDS = 8, 1e-6
ADDED, STUDY = 300, ("--queries", 2000, "--methods", "pca", "--dims", 8)
DRIVER_LIMIT = 600_000_000


def of_rows(count):
    """A study of rows of 16 features, with the default methods, the search for copies and the audit."""
    measured, record = run(narrow(count), "--queries", 2000, *CLUSTER)
    print(f"  {shares(measured, record)}")
    return {"a study": measured}


def of_files(count):
    """Tiny images in class folders. What they show makes no difference to the driver."""
    out, source = WORK / "driver-out", specks(count)
    added = source / "class-added"
    for folder in (out, added):
        shutil.rmtree(folder, ignore_errors=True)
    options = (source, "--out", out, "--size", 8, *CLUSTER)
    found = {name: measure(dr_dask("ingest", *options)) for name in ("ingest", "an unchanged rerun")}
    print(f"  {task_seconds(found['ingest'])}")
    shutil.copytree(specks(ADDED, classes=1) / "class-0", added)
    found["a changed rerun"] = measure(dr_dask("ingest", *options))
    found["a study of them"] = measure(dr_dask("run", *options, *STUDY))
    for folder in (out, added):
        shutil.rmtree(folder)
    return found


def task_seconds(measured):
    """How long the workers took over each stage, from the log."""
    seconds = Counter()
    for stage, took in re.findall(r"^([\w-]+): \S+ tasks in ([\d.]+) s$", measured.stderr, re.M):
        seconds[stage] += float(took)
    return ", ".join(f"{stage} {took:.1f} s" for stage, took in seconds.items())


KINDS = {"rows": (of_rows, 1_000_000, 10_000_000), "files": (of_files, 100_000, 1_000_000)}


def main(kind="rows", *given):
    work, *counts = KINDS[kind]
    fewest, most = map(int, given or counts)
    warm_kernels()
    points, missed = {}, []
    for count in (fewest, most):
        points[count] = work(count)
        for name, one in points[count].items():
            print(
                f"{count:,} {kind}, {name}: {one.seconds:.1f} s; driver {one.driver_bytes / 1e6:.0f} MB and "
                f"{one.driver_seconds:.1f} s of processor time; scheduler {one.scheduler_seconds:.1f} s; "
                f"worker {one.worker_bytes / 1e6:.0f} MB",
                flush=True,
            )
    for (name, small), large in zip(points[fewest].items(), points[most].values(), strict=True):
        memory = (large.driver_bytes - small.driver_bytes) / (most - fewest)
        time = (large.driver_seconds - small.driver_seconds) / (most - fewest)
        print(f"{name}: {memory:.1f} bytes and {time * 1e6:.2f} µs for each of the further {kind}")
        if memory > MOST_BYTES or time > MOST_SECONDS or large.driver_bytes > DRIVER_LIMIT:
            missed.append(name)
    sys.exit(f"Beyond the limit: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
