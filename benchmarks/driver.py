"""What each further row or file costs the driver, in memory and processor time, on 2 workers of 1 GB.

python -m benchmarks.driver rows|files [FEWEST MOST]
"""

import shutil
import sys

from benchmarks.inputs import narrow, specks
from benchmarks.measure import WORK, dr_dask, measure
from benchmarks.runs import run, shares, warm_kernels

CLUSTER = ("--workers", 2, "--memory-limit", "1GB")
MOST_BYTES, MOST_SECONDS = 8, 1e-6
DRIVER_LIMIT = 600_000_000


def of_rows(count):
    """A study of rows of 16 features, with the default methods, the search for copies and the audit."""
    measured, record = run(narrow(count), "--queries", 2000, *CLUSTER)
    print(f"  {shares(measured, record)}")
    return {"a study": measured}


def of_files(count):
    """Tiny images in class folders. What they show makes no difference to the driver."""
    out = WORK / "driver-out"
    shutil.rmtree(out, ignore_errors=True)
    command = dr_dask("ingest", specks(count), "--out", out, "--size", 8, *CLUSTER)
    found = {"ingest": measure(command), "an unchanged rerun": measure(command)}
    shutil.rmtree(out)
    return found


KINDS = {"rows": (of_rows, 1_000_000, 10_000_000), "files": (of_files, 100_000, 1_000_000)}


def main(kind="rows", *given):
    work, *counts = KINDS[kind]
    fewest, most = map(int, given or counts)
    if work is of_rows:
        warm_kernels()
    points, missed = {}, []
    for count in (fewest, most):
        points[count] = work(count)
        for name, one in points[count].items():
            print(
                f"{count:,} {kind}, {name}: {one.seconds:.1f} s; driver {one.driver_bytes / 1e6:.0f} MB and "
                f"{one.driver_seconds:.1f} s of processor time; worker {one.worker_bytes / 1e6:.0f} MB",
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
