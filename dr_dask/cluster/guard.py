"""What surrounds every task: the preflight, one BLAS thread, and retries of passing faults."""

import errno
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial, update_wrapper
from typing import Any, TypeVar

from dr_dask.cluster.preflight import Preflight
from dr_dask.cluster.waiting import until

R = TypeVar("R")

RETRY_SECONDS = 45
"""From the first failure, so that attempts which themselves wait long are not made many times."""
SETTLE_SECONDS = 20
_PASSING = ("EIO", "ESTALE", "EAGAIN", "EBUSY", "ENETDOWN", "ENETUNREACH", "EHOSTDOWN", "EHOSTUNREACH")

_counting = threading.Lock()
_limits: list[Any] = []
"""One for each running task. The first holds the settings of the process's owner."""


def guarded(function: Callable[..., R], preflight: Preflight | None) -> Callable[..., R]:
    """It keeps the function's signature, in which `map_blocks` looks for `block_id`."""
    return update_wrapper(partial(_run, preflight, function), function, assigned=(), updated=())


def _run(preflight: Preflight | None, function: Callable[..., R], /, *arguments: Any, **keywords: Any) -> R:
    if preflight:
        preflight.check_worker()
    with one_blas_thread():
        return _with_retries(partial(function, *arguments, **keywords))


def _with_retries(call: Callable[[], R]) -> R:
    pause, deadline = 0.2, None
    while True:
        try:
            return call()
        except OSError as error:
            deadline = deadline or time.monotonic() + RETRY_SECONDS
            if not _may_pass(error) or time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 5)


def _may_pass(error: OSError) -> bool:
    return (
        isinstance(error, ConnectionError | TimeoutError) or errno.errorcode.get(error.errno or 0) in _PASSING
    )


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last of our tasks to end gives the owner's setting back."""
    import scipy.linalg  # noqa: F401  (a BLAS that is loaded during the task would escape)

    with _counting:
        _limits.append(_libraries(len(sys.modules)).limit(limits=1))
    try:
        yield
    finally:
        with _counting:
            _limits.pop().restore_original_limits()


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> Any:
    """Finding the libraries takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def settle() -> None:
    """Returns when this worker runs no guarded task."""
    time.sleep(0.05)  # for a cancellation to arrive
    until(lambda: not _limits, SETTLE_SECONDS)
