"""Temporary folders that a later run clears, if their process is killed before it can."""

import glob
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_HELD = "held.lock"


@contextmanager
def folder(within: str | None = None) -> Iterator[str]:
    from filelock import FileLock

    clear(within)
    with tempfile.TemporaryDirectory(prefix=_prefix(), dir=within, ignore_cleanup_errors=True) as made:
        lock = FileLock(os.path.join(made, "unnamed.lock"))
        with suppress(OSError, NotImplementedError):  # Without locks, the folder is never taken for dead.
            lock.acquire(blocking=False)
            os.rename(lock.lock_file, os.path.join(made, _HELD))  # No one may find it free under that name.
        try:
            yield made
        finally:
            lock.release()


def clear(within: str | None = None) -> None:
    """Removes this account's folders that no process holds."""
    from filelock import FileLock

    begin = glob.escape(os.path.join(within or tempfile.gettempdir(), _prefix()))
    for held in glob.glob(os.path.join(f"{begin}*", _HELD)):
        place = os.path.dirname(held)
        with suppress(OSError, NotImplementedError):
            if not os.path.islink(place) and _is_mine(place):
                with FileLock(held, blocking=False):
                    shutil.rmtree(place, ignore_errors=True)


def _is_mine(place: str) -> bool:
    return not hasattr(os, "getuid") or os.stat(place).st_uid == os.getuid()


def _prefix() -> str:
    """A shared disk's locks may not reach other machines, so each clears its own."""
    return f"dr-dask-{socket.gethostname()[:64]}+"
