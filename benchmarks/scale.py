"""Time and memory against rows, for `--methods none,pca` on 2 workers of 1GB. Draws scale.png.

python -m benchmarks.scale
"""

import json
import sys
from typing import NamedTuple

from benchmarks.inputs import clothes
from benchmarks.measure import WORK, dr_dask, measure
from benchmarks.runs import PLAIN, run, shares, warm_kernels

OPTIONS = ("--methods", "none,pca", "--workers", 2, "--memory-limit", "1GB", *PLAIN)
SERIES = {  # name: (options, rows, the most that ten times the rows may cost)
    "every row queried": ((), (70_000, 700_000), 25),
    "--queries 20000": (("--queries", 20_000), (70_000, 400_000, 700_000, 4_000_000), 12),
}
DRIVER_LIMIT = 10**9


class Point(NamedTuple):
    seconds: float
    worker_bytes: int
    driver_bytes: int
    planned_bytes: int


def point(rows, options):
    images, labels = clothes(rows)
    plan = json.loads(
        measure(dr_dask("plan", images, "--labels", labels, *OPTIONS, *options, "--json")).stdout
    )
    measured, record = run((images, labels), *OPTIONS, *options)
    print(
        f"{rows:,}, {plan['queries']:,} queried: {measured.seconds:.1f} s, planned {plan['seconds']:.0f} "
        f"({shares(measured, record)}); worker {measured.worker_bytes / 1e6:.0f} MB, planned "
        f"{plan['worker_bytes'] / 1e6:.0f}; driver {measured.driver_bytes / 1e6:.0f} MB",
        flush=True,
    )
    return Point(measured.seconds, measured.worker_bytes, measured.driver_bytes, plan["worker_bytes"])


def failures(points, most):
    for rows, found in points.items():
        if found.worker_bytes > found.planned_bytes or found.driver_bytes > DRIVER_LIMIT:
            yield f"memory at {rows:,} rows"
        if 10 * rows in points:
            print(f"ten times {rows:,} rows: {points[10 * rows].seconds / found.seconds:.1f} times the time")
            if points[10 * rows].seconds > most * found.seconds:
                yield f"time at {10 * rows:,} rows"


def draw(series):
    from matplotlib.figure import Figure

    figure = Figure((9, 3.4), layout="constrained")
    time, memory = figure.subplots(1, 2)
    for (name, points), colour in zip(series.items(), ("C0", "C1"), strict=True):
        seconds, worker, driver, _ = zip(*points.values(), strict=True)
        time.loglog(list(points), seconds, "o-", color=colour, label=name)
        memory.semilogx(list(points), [b / 1e6 for b in worker], "o-", color=colour, label=f"worker, {name}")
        memory.semilogx(list(points), [b / 1e6 for b in driver], "s:", color=colour, label=f"driver, {name}")
    memory.axhline(1000, color="grey", linewidth=1, label="a worker's limit")
    time.set(xlabel="rows of 1,024 pixels", ylabel="seconds")
    memory.set(xlabel="rows of 1,024 pixels", ylabel="peak memory (MB)", ylim=(0, 1050))
    time.legend(frameon=False)
    memory.legend(frameon=False, fontsize=7, ncols=2, loc="lower right")
    figure.savefig(WORK / "scale.png", dpi=100)


def main():
    warm_kernels()
    series = {
        name: {rows: point(rows, options) for rows in sizes} for name, (options, sizes, _) in SERIES.items()
    }
    draw(series)
    missed = [failure for name in SERIES for failure in failures(series[name], SERIES[name][2])]
    sys.exit(f"Beyond the limit: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
