"""A run's hold on its output folder, from taking the lock to publishing."""

import errno
import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from dr_dask.errors import DrDaskError, InputError
from dr_dask.secrets import redact, redact_all
from dr_dask.store import copies, folder, history, pruning
from dr_dask.store.location import Location
from dr_dask.store.lock import LOCK, DiskLock, Lease, lock_for
from dr_dask.store.receipts import save_json

WORTH_KEEPING_SECONDS = 60
"""A first run that is refused sooner than this leaves nothing behind."""
_OWN_NAMES = ("runs", "cache", "scratch", history.HISTORY, history.STATE, folder.MARKER, LOCK)


class Output:
    def __init__(self, location: Location, command: str, lock: DiskLock | Lease) -> None:
        self.location = location
        self.previous: dict[str, Any] | None = folder.read(location / folder.RECORD) or None
        self.id = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:6]}"
        self.folder = location / f"runs/{self.id}"
        self._lock, self._began = lock, time.monotonic()
        self._earlier = [history.settled(run, self.previous or {}) for run in history.load(location)]
        self._run = {"run": self.id, "command": command, "state": "running", "started": history.now()}
        self._run |= {"host": socket.gethostname(), "pid": os.getpid()}  # type: ignore[dict-item]

    @classmethod
    @contextmanager
    def open(cls, location: Location, command: str) -> Iterator["Output"]:
        """Hold the folder for one run, and record how that run ends."""
        with _explaining_full_disk(location), ExitStack() as stack:
            lock, made = _claim(location)
            stack.callback(lock.release)
            is_new = not folder.is_ours(location)
            output = cls(location, command, lock)
            try:
                with _explaining_full_disk(location):
                    output._begin(is_new)
                    yield output
            except BaseException as error:
                with suppress(OSError, DrDaskError):  # the first failure is the one to tell
                    output._fail(error, is_new, made)
                raise

    def check_rows(self, rows: int, allow_shrink: bool) -> None:
        """Refuse to replace results with those of a source that has lost most of its rows."""
        before = (self.previous or {}).get("counts", {}).get("rows", 0)
        if 2 * rows < before and not allow_shrink:
            raise DrDaskError(
                f"The source has {rows:,} rows; the last run had {before:,}. Its results are kept. "
                "Check that the source is whole and mounted, or give --allow-shrink if this is meant."
            )

    def publish(self, record: dict[str, Any], used: set[str]) -> dict[str, Any]:
        """Make this run's folder the published one. Returns run.json."""
        record = self._completed(record, f"runs/{self.id}", copies.files_to_copy(self.folder), sorted(used))
        save_json(self.folder / folder.RECORD, record)
        copies.stage(self.location, record)
        return self._commit(record)

    def republish(self, record: dict[str, Any], used: set[str]) -> dict[str, Any]:
        """Publish an unchanged rerun, which shares the previous run's folder. Returns run.json.

        `used` replaces the previous run's work of the same kinds: a touched file gives a new pack.
        """
        assert self.previous
        kinds = {path.rpartition("/")[0] for path in used}
        used = used | {path for path in self.previous["used"] if path.rpartition("/")[0] not in kinds}
        previous = self.previous
        return self._commit(self._completed(record, previous["folder"], previous["files"], sorted(used)))

    def _begin(self, is_new: bool) -> None:
        if is_new:
            marker = json.dumps({"format": folder.FORMAT}).encode() + b"\n"
            (self.location / folder.MARKER).write_bytes(marker, durable=True)
        if self.previous:
            pruning.prune_runs(self.location, self.previous["kept"])
            copies.refresh(self.location, self.previous)
        self._note(self._run)

    def _completed(
        self, record: dict[str, Any], path: str, files: list[str], used: list[str]
    ) -> dict[str, Any]:
        earlier = [item for item in (self.previous or {}).get("kept", {}).items() if item[0] != path]
        return {
            "format": folder.FORMAT,
            **record,
            "job": redact_all(record["job"]),
            "run": self.id,
            "started": self._run["started"],
            "finished": history.now(),
            "seconds": self._seconds(),
            "folder": path,
            "files": files,
            "used": used,
            "kept": dict([(path, used), *earlier][: record["job"]["keep"]]),
        }

    def _commit(self, record: dict[str, Any]) -> dict[str, Any]:
        content = json.dumps(record, indent=2, allow_nan=False).encode() + b"\n"
        self._lock.confirm()
        (self.location / folder.RECORD).write_bytes(content, durable=True)
        copies.refresh(self.location, record)
        self._note(history.succeeded(self._run, record))
        pruning.prune(self.location, record["kept"])
        return json.loads(content)

    def _fail(self, error: BaseException, is_new: bool, made: list[Path]) -> None:
        self._lock.confirm()
        record = folder.read(self.location / folder.RECORD)
        if record.get("run") == self.id:
            self._note(history.succeeded(self._run, record))
            return
        if f"{self.location}/" not in str(error):  # else the message points to something in the folder
            if is_new and isinstance(error, InputError) and self._seconds() < WORTH_KEEPING_SECONDS:
                _vanish(self.location, made)
                return
            self.folder.remove()
        (self.location / copies.STAGED).remove()
        ending = {"state": "failed", "error": redact(str(error)) or type(error).__name__}
        self._note(
            {
                **self._run,
                "seconds": self._seconds(),
                **(ending if isinstance(error, Exception) else _STOPPED),
            }
        )

    def _note(self, run: history.Run) -> None:
        history.save(self.location, [*self._earlier, run])

    def _seconds(self) -> float:
        return round(time.monotonic() - self._began, 1)


_STOPPED = {"state": "stopped", "error": "The run was told to stop. The same command resumes it."}


def _claim(out: Location) -> tuple[DiskLock | Lease, list[Path]]:
    """The folder's lock, held, and the local folders that had to be made for it, innermost first."""
    try:
        folder.check_usable(out)
        made = [p for p in (Path(out.url), *Path(out.url).parents) if not p.exists()] if out.is_local else []
        if made:
            os.makedirs(out.url, exist_ok=True)
        lock = lock_for(out)
        lock.acquire()
    except OSError as error:
        if error.errno in _FULL:
            raise
        raise InputError(f"Cannot write to {out}: {error.strerror or error}. Give another --out.") from None
    return lock, made


def _vanish(out: Location, made: list[Path]) -> None:
    for name in _OWN_NAMES:
        (out / name).remove()
    for path in made:
        path.rmdir()


_FULL = (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def _explaining_full_disk(out: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _FULL:
            raise
        raise DrDaskError(
            f"The disk is full ({error.strerror}). Results already published in {out} are whole. "
            "Make room there and in the temporary folder; the same command then resumes."
        ) from error
