"""Progress and log lines on stderr: bars on a terminal, plain lines otherwise."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dr_dask.secrets import redact

log = logging.getLogger("dr_dask")

SECONDS_BETWEEN_LINES = 10


def printable(text: str, lines: bool = True) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    kept = "\n" if lines else ""
    return "".join(c if c.isprintable() or c in kept else c.encode("unicode_escape").decode() for c in text)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # A closed pipe must not end a long run.
            print(printable(redact(prefix + record.getMessage())), file=sys.stderr, flush=True)


@contextmanager
def showing(level: int = logging.INFO) -> Iterator[None]:
    """Log to stderr meanwhile, unless the caller has given the `dr_dask` logger a level or a handler."""
    if log.level or log.handlers:
        yield
        return
    log.handlers, log.propagate = [_Lines()], False
    log.setLevel(level)
    try:
        yield
    finally:
        log.handlers, log.propagate = [], True
        log.setLevel(logging.NOTSET)


@contextmanager
def overhearing() -> Iterator[list[tuple[int, str]]]:
    """The level and the text of what this thread logs meanwhile, none of which is shown."""
    heard, thread = list[tuple[int, str]](), threading.get_ident()

    def is_others(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            heard.append((record.levelno, record.getMessage()))
        return record.thread != thread

    log.addFilter(is_others)
    try:
        yield heard
    finally:
        log.removeFilter(is_others)


@contextmanager
def counting(stage: str, total: int, with_bar: bool = True) -> Iterator[Callable[[], None]]:
    """Yields a function to call once for each finished task."""
    show = _bar if with_bar and sys.stderr.isatty() and log.isEnabledFor(logging.INFO) else _lines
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
