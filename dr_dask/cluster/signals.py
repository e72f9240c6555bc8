"""Stopping a run. By default SIGTERM and SIGHUP end it on the spot, and leave batch jobs running."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

REPEAT_SECONDS = 30
"""`timeout` and batch systems send one signal twice, and the second must not cut the clean-up short."""


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Raise SystemExit on those two, unless the program handles or ignores them."""
    last = -math.inf

    def stop(number: int, _: object) -> None:
        nonlocal last
        if time.monotonic() - last > REPEAT_SECONDS:
            last = time.monotonic()
            raise SystemExit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, stop)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


@contextmanager
def keeping_ctrl_c() -> Iterator[None]:
    """Importing dask_jobqueue makes Ctrl-C exit with status 0."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) != handler:
            signal.signal(signal.SIGINT, handler)
