"""Progress and log lines on stderr: bars on a terminal, plain lines otherwise."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("dr_dask")

SECONDS_BETWEEN_LINES = 10


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


@contextmanager
def counting(stage: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call once for each finished task."""
    show = _bar if sys.stderr.isatty() and log.isEnabledFor(logging.INFO) else _lines
    started = time.monotonic()
    with show(stage, total) as advance:
        yield advance
    log.info("%s: %d/%d tasks in %.1f s", stage, total, total, time.monotonic() - started)


@contextmanager
def _bar(stage: str, total: int) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bars:
        bar = bars.add_task(stage, total=total)
        yield lambda: bars.advance(bar)


@contextmanager
def _lines(stage: str, total: int) -> Iterator[Callable[[], None]]:
    done, shown = 0, time.monotonic()

    def advance() -> None:
        nonlocal done, shown
        done += 1
        if time.monotonic() - shown > SECONDS_BETWEEN_LINES:
            log.info("%s: %d/%d tasks", stage, done, total)
            shown = time.monotonic()

    yield advance
