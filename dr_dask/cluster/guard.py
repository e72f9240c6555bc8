"""What surrounds every task on its worker: the preflight, one BLAS thread, and retries of passing faults."""

import asyncio
import errno
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dr_dask.cluster.preflight import Preflight

TOPIC = "dr-dask"
PAUSES = (0.2, 1, 2, 4, 8, 16, 16)
"""Seconds before each retry; together they outlast a 30 s outage."""
_PASSING = ("EIO", "ESTALE", "EAGAIN", "EBUSY", "ENETDOWN", "ENETUNREACH", "EHOSTDOWN", "EHOSTUNREACH")

_counting = threading.Lock()
_running: Counter[str] = Counter()
_limits: list[Any] = []


@dataclass(frozen=True)
class Guard:
    """`token` names one stage's graph."""

    token: str
    preflight: Preflight | None

    def run(self, call: Callable[..., Any], announce: int | None, *inputs: Any) -> Any:
        """`call(*inputs)`. A task whose result the driver does not fetch announces its number instead."""
        if self.preflight:
            self.preflight.check_worker(_worker().address)
        with one_blas_thread(self.token):
            result = _with_retries(call, inputs)
        if announce is not None:
            _worker().log_event(TOPIC, (self.token, announce))
        return result


def _worker() -> Any:
    from distributed import get_worker

    return get_worker()


def _with_retries(call: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
    for pause in PAUSES:
        try:
            return call(*inputs)
        except OSError as error:
            passing = errno.errorcode.get(error.errno or 0) in _PASSING
            if not passing and not isinstance(error, ConnectionError | TimeoutError):
                raise
        time.sleep(pause)
    return call(*inputs)


@contextmanager
def one_blas_thread(token: str) -> Iterator[None]:
    """The limit is the whole process's, so the last of our tasks to end gives the owner's setting back."""
    import scipy.linalg  # noqa: F401  (a BLAS that is loaded during the task would escape)

    with _counting:
        limit = _libraries(len(sys.modules)).limit(limits=1)
        _running[token] += 1
        if not _limits:
            _limits.append(limit)
    try:
        yield
    finally:
        with _counting:
            _running.subtract([token])
            if not _running[token]:
                del _running[token]
            while _limits and not _running:
                _limits.pop().restore_original_limits()


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> Any:
    """Finding the libraries takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


async def finished(token: str) -> None:
    """Returns when this worker runs no task of that graph."""
    await asyncio.sleep(0.05)  # for the cancellation to arrive
    while token in _running:
        await asyncio.sleep(0.02)
