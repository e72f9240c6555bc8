"""One run at a time in an output folder. The lock of a dead run clears by itself."""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

from dr_dask.errors import BusyError, DrDaskError
from dr_dask.store.location import Location

LOCK = "dr-dask.lock"
RENEW_SECONDS = 10
LEASE_SECONDS = 120
"""Long enough that a run keeps its lease through an outage."""


def lock_for(out: Location) -> "DiskLock | Lease":
    return DiskLock(out) if out.is_local else Lease(out)


def _busy(out: Location) -> BusyError:
    return BusyError(f"Another run holds {out}. Wait for it to end; `dr-dask status {out}` shows it.")


class DiskLock:
    """The operating system's lock, which goes with its process."""

    def __init__(self, out: Location) -> None:
        from filelock import FileLock

        self.out = out
        self.file = FileLock((out / LOCK).url, thread_local=False)

    def acquire(self) -> None:
        try:
            self.file.acquire(timeout=0.5)  # `is_held` takes it for an instant
        except TimeoutError:
            raise _busy(self.out) from None

    def confirm(self) -> None:
        """Nobody can take this lock away."""

    def release(self) -> None:
        self.file.release()

    def is_held(self) -> bool:
        if not (self.out / LOCK).exists():
            return False
        try:
            with self.file.acquire(blocking=False):
                return False
        except OSError:  # held, or not ours to try
            return True


class Lease:
    """An object that its holder rewrites every few seconds. Each write is conditional on the one before."""

    def __init__(self, out: Location) -> None:
        self.out, self.file = out, out / LOCK
        self.holder = {"token": uuid.uuid4().hex, **_process(os.getpid())}
        self.writing, self.released = threading.Lock(), threading.Event()

    def acquire(self) -> None:
        stamp, holder = self._read()
        if _alive(holder) or not self._write(stamp):
            raise _busy(self.out)
        threading.Thread(target=self._renew, daemon=True).start()

    def confirm(self) -> None:
        """Renew the lease, or fail because another run has taken it over."""
        with self.writing:
            stamp, holder = self._read()
            if self.released.is_set() or not self._is_me(holder) or not self._write(stamp):
                raise BusyError(f"Another run took {self.out} over while this one could not reach it.")

    def release(self) -> None:
        self.released.set()
        with self.writing, suppress(DrDaskError, OSError):  # an unreachable lease runs out by itself
            if self._is_me(self._read()[1]):
                self.file.remove()

    def is_held(self) -> bool:
        return _alive(self._read()[1])

    def _renew(self) -> None:
        while not self.released.wait(RENEW_SECONDS):
            with suppress(DrDaskError, OSError):  # publishing confirms the lease again
                self.confirm()

    def _is_me(self, holder: dict[str, Any]) -> bool:
        return holder.get("token") == self.holder["token"]

    def _read(self) -> tuple[str | None, dict[str, Any]]:
        stamp = None
        with suppress(FileNotFoundError, ValueError):
            stamp = self.file.entry().stamp
            return stamp, json.loads(self.file.read_bytes())
        return stamp, {}

    def _write(self, stamp: str | None) -> bool:
        content = json.dumps({**self.holder, "renewed": time.time()}).encode()
        # A write whose reply was lost is refused when it is sent again, although it took effect.
        return bool(self.file.backend.swap(self.file.url, content, stamp)) or self._is_me(self._read()[1])


def _process(pid: int) -> dict[str, Any]:
    """What tells a process from any other. `born` is None once it has ended."""
    import psutil

    born = None
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            born = round(process.create_time() - psutil.boot_time(), 1)
    # Containers can share a host name, yet not see each other's processes.
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return {"machine": f"{socket.gethostname()} {namespace}", "pid": pid, "born": born}


def _alive(holder: dict[str, Any]) -> bool:
    if not holder or time.time() - holder["renewed"] > LEASE_SECONDS:
        return False
    here = _process(holder["pid"])
    if here["machine"] != holder["machine"]:
        return True
    return here["born"] is not None and abs(here["born"] - holder["born"]) < 2
