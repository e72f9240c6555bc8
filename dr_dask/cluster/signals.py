"""Stopping a run. By default SIGTERM and SIGHUP end it on the spot, and leave batch jobs running.

A handler's exception is raised in whatever code happens to run, which may swallow or wrap it. So the signal
is remembered as well.
"""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

REPEAT_SECONDS = 30
"""`timeout` and batch systems send one signal twice, and the second must not cut the clean-up short."""
_STOPPING = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM))

_received: dict[int, float] = {}
"""When each signal was last acted on."""


@contextmanager
def unwinding() -> Iterator[None]:
    """However the block would end, a signal ends it as `check` does. A program's own handlers are left."""
    with ExitStack() as stack:
        if _is_main_thread():
            for number in _STOPPING:
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    stack.callback(_received.pop, number, None)
                    stack.callback(signal.signal, number, signal.signal(number, _stop))
            stack.enter_context(_hushing_finalizers())
        try:
            yield
        finally:
            check()


def check() -> None:
    """Raise KeyboardInterrupt or SystemExit, if the run has been told to stop."""
    if _received and _is_main_thread():
        number = next(iter(_received))
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number) from None


def _stop(number: int, _: object) -> None:
    if (
        number == signal.SIGINT
        or number not in _received
        or time.monotonic() > _received[number] + REPEAT_SECONDS
    ):
        _received[number] = time.monotonic()
        check()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _hushing_finalizers() -> Iterator[None]:
    """Python prints the traceback of an exception that is raised in `__del__` or in a callback from C."""
    usual = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if not _received:
            usual(unraisable)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual
