"""SIGTERM and SIGHUP, which by default end a process on the spot and would leave its batch jobs running."""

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
    """Raise SystemExit on either, unless the program handles or ignores it."""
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
