"""Runs the papers' jobs and prints the tables of docs/papers.md: python -m benchmarks.papers"""

import csv
import tempfile
from pathlib import Path

import numpy as np
import yaml

from benchmarks.measure import DATA, ROOT, dr_dask, measure
from dr_dask.options.study import DEFAULT_DIMS

PUBLISHED = DATA.parent / "papers" / "deegalla-bostrom-accuracy.csv"
TITLES = {"coil-100": "COIL-100", "mias": "MIAS", "colon": "Colon", "leukemia": "Leukemia"}
SEEDS = {"coil-100": 1, "mias": 5, "colon": 5, "leukemia": 5}
"""On the small sets one row is worth up to 2.6 points, so a single split into folds says little."""
COUNTS = {"thyroid": {"pca": 7, "lda": 2, "fa": 5}, "oesophageal": {"pca": 6, "lda": 4, "fa": 3}}
"""The second paper's Table 4."""
DEFAULTS = ("--scaling", "none", "--fit", "per-fold")


def job(name):
    """The arguments that run this job on the public data, wherever that lies."""
    path = ROOT / "jobs" / f"{name}.yaml"
    keys = yaml.safe_load(path.read_text(encoding="utf-8"))
    moved = {
        key: DATA / keys[key].partition("shared/data/")[2] for key in ("source", "labels") if key in keys
    }
    return ["run", path, *(word for key, value in moved.items() for word in (f"--{key}", value))]


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def results(command, name, *options, seeds=1):
    """For each seed, the rows of accuracy.csv. `command` runs dr-dask."""
    found = []
    with tempfile.TemporaryDirectory() as out:
        for seed in range(seeds):
            command(*job(name), *options, "--seed", seed, "--out", out)
            found.append(rows_of(Path(out) / "accuracy.csv"))
    return found


def published(name):
    return [row for row in rows_of(PUBLISHED) if row["dataset"] == name]


def curves(runs, method, column="accuracy"):
    """(runs, dimensions)."""
    return np.array([[float(row[column]) for row in rows if row["method"] == method] for rows in runs])


def distances(runs, name, method):
    """(runs, dimensions): how far each accuracy is from the paper's, in points."""
    return np.abs(curves(runs, method) - curves([published(name)], method))


def show(title, header, rows):
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")


def best(runs, method):
    curve = curves(runs, method).mean(axis=0)
    return f"{curve.max():.1f}" + ("" if method == "none" else f" at {DEFAULT_DIMS[curve.argmax()]}")


def points(runs, method):
    means = curves(runs, method).mean(axis=0)
    if method != "rp":
        return [f"{mean:.1f}" for mean in means]
    deviations = curves(runs, method, "sd").mean(axis=0)
    return [f"{mean:.1f} ± {sd:.1f}" for mean, sd in zip(means, deviations, strict=True)]


def show_first_paper(ours):
    rows = []
    for name, runs in ours.items():
        pca, rp = distances(runs, name, "pca"), distances(runs, name, "rp")
        rows.append(
            [TITLES[name], *(f"{value:.2f}" for value in (pca.mean(), pca.max(), rp.mean(), rp.max()))]
        )
    show("Distance", ["Data", "PCA, mean", "PCA, worst", "RP, mean", "RP, worst"], rows)
    rows = [
        [TITLES[name], *(f"{best(runs, m)} ({best([published(name)], m)})" for m in ("none", "pca", "rp"))]
        for name, runs in ours.items()
    ]
    show("Highest accuracy", ["Data", "Unreduced", "PCA", "RP"], rows)
    for method in ("pca", "rp"):
        columns = [
            map("{} ({})".format, points(runs, method), points([published(name)], method))
            for name, runs in ours.items()
        ]
        show(method.upper(), ["Dimensions", *TITLES.values()], zip(DEFAULT_DIMS, *columns, strict=True))


def show_scaling(scaled, plain):
    shown = [DEFAULT_DIMS.index(dims) for dims in (5, 10, 30, 100, 250)]
    rows = [
        [
            TITLES[name],
            settings,
            method.upper(),
            *(f"{x:.1f}" for x in curves(runs, method).mean(axis=0)[shown]),
        ]
        for name in TITLES
        for settings, runs in (("paper's", scaled[name]), ("default", plain[name]))
        for method in ("pca", "rp")
    ]
    show("Scaling", ["Data", "Settings", "Method", *(DEFAULT_DIMS[at] for at in shown)], rows)


def show_second_paper(command):
    rows = []
    for name, counts in COUNTS.items():
        (found,) = results(command, name)
        for method in ("none", *counts):
            cells = [
                f"{row['used_dims']}: {float(row['accuracy']):.1f}, {float(row['balanced_accuracy']):.1f}"
                for row in found
                if row["method"] == method
            ]
            rows.append([name.capitalize(), method, counts.get(method, ""), cells[0], cells[-1]])
    show("Features kept: accuracy, balanced accuracy", ["Data", "Method", "Paper", "kaiser", "95%"], rows)


def main():
    def command(*arguments):
        measure(dr_dask(*arguments))

    scaled = {name: results(command, name, seeds=seeds) for name, seeds in SEEDS.items()}
    show_first_paper(scaled)
    show_scaling(scaled, {name: results(command, name, *DEFAULTS, seeds=n) for name, n in SEEDS.items()})
    show_second_paper(command)


if __name__ == "__main__":
    main()
