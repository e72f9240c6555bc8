"""Keeping a cluster that we started at the size that was asked for."""

import asyncio
import time
from contextlib import ExitStack
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import SpecCluster

from dr_dask.cluster.spec import Spec

WATCH_SECONDS = 0.2


def keep_sized(cluster: Any, spec: Spec, stack: ExitStack) -> None:
    fixed = spec.workers or 0
    least, most = (spec.adaptive.minimum, spec.adaptive.maximum) if spec.adaptive else (fixed, fixed)
    if isinstance(cluster, SpecCluster):
        cluster.sync(_submit, cluster, least)
        cluster.adapt(minimum=least, maximum=most)  # a fixed size too, since only this submits again
        watch = asyncio.run_coroutine_threadsafe(_forget_ended_jobs(cluster), cluster.loop.asyncio_loop)  # type: ignore[union-attr]
        stack.callback(watch.cancel)
    elif spec.adaptive:
        cluster.adapt(minimum=least, maximum=most)
    else:
        cluster.scale(least)


async def _submit(cluster: Any, workers: int) -> None:
    """Waits for the submissions, so that a refusal by the queue is heard."""
    cluster.scale(workers)
    await cluster


async def _forget_ended_jobs(cluster: Any) -> None:
    """Dask goes on counting a job that was cancelled or ran out of time, and so would never replace it."""
    grace = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    last_seen: dict[Any, float] = {}
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        present, now = set(map(str, cluster.observed)), time.monotonic()
        for job, description in cluster.worker_spec.items():
            if any(f"{job}{suffix}" in present for suffix in description.get("group", [""])):
                last_seen[job] = now
        last_seen = {job: seen for job, seen in last_seen.items() if job in cluster.worker_spec}
        if ended := [job for job, seen in last_seen.items() if now - seen > grace]:
            await asyncio.gather(cluster.scale_down(ended), return_exceptions=True)
