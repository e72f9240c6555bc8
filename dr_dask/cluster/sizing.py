"""Keeping a cluster that we started at the size that was asked for."""

import time
from typing import Any, cast

import dask
from dask.utils import parse_timedelta
from distributed import Adaptive, SpecCluster

from dr_dask.cluster.spec import Spec
from dr_dask.cluster.waiting import until

SUBMIT_SECONDS = 60


def keep_sized(cluster: Any, spec: Spec) -> "Replacing | None":
    limits = (
        spec.adaptive.model_dump() if spec.adaptive else {"minimum": spec.workers, "maximum": spec.workers}
    )
    if isinstance(cluster, SpecCluster):
        if not cluster.new_spec:  # a list of hosts, as over SSH
            return None
        # A fixed size adapts too, since only that submits again.
        policy = cast(Replacing, cluster.adapt(Adaptive=Replacing, **limits))
        until(lambda: policy.has_submitted or len(cluster.requested) >= policy.minimum, SUBMIT_SECONDS)
        return policy
    if spec.adaptive:
        cluster.adapt(**limits)
    else:
        cluster.scale(spec.workers)
    return None


class Replacing(Adaptive):
    """Dask goes on counting a job that was cancelled or ran out of time, and so would never replace it."""

    cluster: SpecCluster

    def __init__(self, cluster: SpecCluster, **limits: Any) -> None:
        self.last_seen: dict[Any, float] = {}
        self.has_submitted = False
        self.refusal: Exception | None = None
        """Why the queue did not take the last jobs."""
        super().__init__(cluster, interval="200ms", wait_count=15, **limits)

    async def target(self) -> int:
        now = time.monotonic()
        grace = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        self.last_seen |= dict.fromkeys(self.observed, now)
        if ended := [name for name in self.plan if now - self.last_seen.get(name, now) > grace]:
            await self.cluster.scale_down(ended)
        # The job that replaces one takes its names, and has yet to be seen.
        self.last_seen = {name: last for name, last in self.last_seen.items() if name in self.plan}
        return await super().target()

    async def scale_up(self, n: Any) -> None:
        try:
            await super().scale_up(n)
            await self.cluster
        except Exception as error:
            self.refusal = error
        self.has_submitted = True
