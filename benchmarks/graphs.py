"""Plan a billion rows on 1,000 workers, and hand each stage's graph to a real scheduler. No task runs.

python -m benchmarks.graphs
"""

import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from dask.optimization import cull
from distributed import Client, LocalCluster

from dr_dask.array.tile import Points
from dr_dask.core.space import Space
from dr_dask.options.job import Job
from dr_dask.planning import costs, tiling
from dr_dask.planning.resources import Resources
from dr_dask.sources.source import open_source
from dr_dask.stages.answers import Answers, Marking
from dr_dask.stages.context import Context
from dr_dask.stages.fit import fit
from dr_dask.stages.folded import Folded
from dr_dask.stages.ingest import ingest
from dr_dask.stages.ingest.survey import Survey
from dr_dask.stages.inspect.keeping import write_clean
from dr_dask.stages.likeness.descriptions import SIGNATURES, describe
from dr_dask.stages.results.group import ResultsGroup
from dr_dask.stages.results.models import Delivered
from dr_dask.stages.rows.census import Strata
from dr_dask.stages.search import Search, run_searches
from dr_dask.store.arrays import StoredArray
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset

FEATURES, CLASSES = 1024, 1000
CASES = [  # rows, queries, workers, the most seconds
    (1_000_000_000, 20_000, 1000, 120),
    (100_000_000, 20_000, 256, 60),
    (100_000_000, None, 256, 60),
]
IN_BLOCKS = ("census", "clean", "ids", "basis")
"""Stages with a task for each million rows or so, which takes a second; and one with a single task."""


class Submitted(Exception):
    """Ends a stage once the scheduler holds its graph."""


def submit(pool, stage, graph, *_):
    futures = pool.client.get(graph.in_order(), list(graph.tasks), sync=False)
    while graph.wanted[-1] not in pool.client.cluster.scheduler.tasks:
        time.sleep(0.01)
    ready = sum(not needs for needs in cull(graph.tasks, graph.wanted)[1].values())
    print(f"  {stage}: {len(graph.tasks):,} tasks, {ready:,} of them ready at once", flush=True)
    pool.client.cancel(futures)
    assert stage in IN_BLOCKS or ready >= pool.resources.slots, "some workers would have nothing to do"
    if stage not in ("ids", "basis"):  # The graph that follows needs nothing from these.
        raise Submitted
    return [((), ())] * len(graph.wanted)  # no results, and nothing to say


def searching(ctx, job, rows, shape):
    queries, searches = job.queries or shape.rows, []
    fold = np.tile(np.arange(job.folds, dtype=np.int16), queries // job.folds)
    for method in job.methods:
        spaces = costs.expected_spaces(job, shape, method)
        problem = tiling.Problem(method, shape.rows, FEATURES, "uint8", [queries // job.folds] * job.folds)
        answers = Answers(ctx.kept("search", method), 1, len(spaces[0].used), queries, 1, 1)
        searches.append(Search(problem, [spaces], answers, Marking(rows.dataset)))
    asked = StoredArray(ctx.out / "queries", (queries, FEATURES), "uint8")
    run_searches(ctx, searches, Points(asked, StoredArray(ctx.out / "fold", (queries,), "int16")), rows, fold)


def rehearse(client, folder, count, queries, cluster):
    job = Job(source=folder / "images.npy", labels=folder / "labels.npy", queries=queries)
    pool = SimpleNamespace(
        resources=cluster, client=client, preflight=None, in_threads=False, warm=lambda: None
    )
    ctx = Context(Location.of(folder / f"out-{count}-{queries}"), pool)
    dataset = Dataset(
        ctx.out / "data", "key", count, FEATURES, "uint8", CLASSES, {"image_shape": [32, 32, 1]}
    )
    rows = Folded(dataset, StoredArray(ctx.out / "fold", (count,), "int16"), job.folds, "key")
    with Survey(ctx) as crew, open_source(job, crew=crew) as source:
        print(costs.plan(job, source.shape, cluster), flush=True)
        for stage in (
            lambda: ingest(ctx, source),
            lambda: Strata(dataset).census(ctx),
            lambda: describe(ctx, SIGNATURES, dataset, dataset),
            lambda: fit(ctx, job, rows),
            lambda: searching(ctx, job, rows, source.shape),
            lambda: ResultsGroup(ctx, dataset, Delivered("pca", Space(((0, 50),)), "key")).finish([]),
            lambda: write_clean(ctx, ctx.out / "clean.csv", dataset, np.zeros(0, int), np.zeros(0, "u1")),
        ):
            started = time.process_time()
            with suppress(Submitted):
                stage()
            print(f"    {time.process_time() - started:.1f} s of processor time", flush=True)


def main():
    warnings.filterwarnings("error", "Sending large graph")
    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=0, **place) as cluster,
        Client(cluster) as client,
        patch("dr_dask.cluster.running.run", submit),
        patch("dr_dask.stages.ingest.columns._fill"),  # Storing the labels is ingest's work, not its graph.
    ):
        folder, missed = Path(name), []
        for rows, queries, workers, limit in CASES:
            np.lib.format.open_memmap(
                folder / "images.npy", "w+", np.uint8, (rows, FEATURES)
            )  # a sparse file
            np.save(folder / "labels.npy", np.tile(np.arange(CLASSES, dtype=np.int16), rows // CLASSES))
            started, busy = time.perf_counter(), time.process_time()
            rehearse(client, folder, rows, queries, Resources(workers, threads=1, memory_limit=4 * 10**9))
            seconds, busy = time.perf_counter() - started, time.process_time() - busy
            print(
                f"{queries or rows:,} queries: {seconds:.1f} s, with {busy:.1f} s of processor time\n",
                flush=True,
            )
            if seconds > limit:
                missed.append(f"{limit} s for {rows:,} rows")
    sys.exit(f"Beyond the limit of {', and '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
