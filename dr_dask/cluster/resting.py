"""The local scheduler runs in the driver. While tasks only run, it should cost the driver nothing."""

from asyncio import TimerHandle, get_running_loop
from typing import Any

from distributed import Scheduler, SchedulerPlugin

HEARTBEAT_SECONDS = 30
"""The launcher sees a worker die, so no heartbeat is needed for that."""
BALANCE_SECONDS = 0.05
_UNUSED = ("idle-timeout", "no-workers-timeout")
"""Checks that Dask makes four times a second, of limits that are not set."""


class Resting(SchedulerPlugin):
    """Only a change in some task's state can leave a worker idle, so work is balanced after those."""

    _due: TimerHandle | None = None

    async def start(self, scheduler: Scheduler) -> None:
        self._stealing = scheduler.extensions.get("stealing")
        for name in scheduler.periodic_callbacks.keys() & _UNUSED:
            scheduler.periodic_callbacks.pop(name).stop()

        def heartbeat(**news: Any) -> dict[str, Any]:
            return scheduler.heartbeat_worker(**news) | {"heartbeat-interval": HEARTBEAT_SECONDS}

        scheduler.handlers["heartbeat_worker"] = heartbeat

    def transition(self, *_: Any, **__: Any) -> None:
        if self._stealing and not self._due:
            self._due = get_running_loop().call_later(BALANCE_SECONDS, self._balance)

    def _balance(self) -> None:
        self._due = None
        if self._stealing:
            self._stealing.balance()
