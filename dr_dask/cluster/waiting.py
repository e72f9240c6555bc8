"""Waiting for something, with a limit."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(attempt: Callable[[], T], seconds: float) -> T:
    """The first true result, or the last false one."""
    started = time.monotonic()
    while not (result := attempt()) and (waited := time.monotonic() - started) < seconds:
        time.sleep(min(1, 0.005 + waited / 50))
    return result
