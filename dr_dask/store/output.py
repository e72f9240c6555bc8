"""A run's hold on its output folder, from taking the lock to publishing."""

import errno
import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dr_dask import temporary
from dr_dask.errors import DrDaskError, InputError
from dr_dask.secrets import redact, redact_all
from dr_dask.store import copies, folder, history, ownership, pruning
from dr_dask.store.location import Location
from dr_dask.store.lock import LOCK, DiskLock, Lease, lock_for
from dr_dask.store.record import Record, collection_of, is_edited, read_record, write_record

WORTH_KEEPING_SECONDS = 60
"""A first run that is refused sooner than this leaves nothing behind."""


class Output:
    def __init__(
        self, location: Location, command: str, lock: DiskLock | Lease, inputs: Sequence[Location]
    ) -> None:
        self.location, self.previous, self.id = location, read_record(location), ownership.new_name()
        self.folder = location / f"runs/{self.id}"
        self._lock, self._inputs, self._began = lock, inputs, time.monotonic()
        self._earlier = [history.settled(run, self.previous) for run in history.load(location)]
        self._run: history.Run = {"run": self.id, "command": command, "state": "running"}
        self._run |= {"started": history.now(), "host": socket.gethostname(), "pid": os.getpid()}

    @classmethod
    @contextmanager
    def open(cls, location: Location, command: str, inputs: Sequence[Location] = ()) -> Iterator["Output"]:
        """Hold the folder for one run, and record how that run ends."""
        with _explaining_full_disk(location), ExitStack() as stack:
            lock, made = _claim(location)
            stack.callback(lock.release)
            is_new = not folder.is_ours(location)
            output = cls(location, command, lock, inputs)
            try:
                with _explaining_full_disk(location):
                    output._begin(is_new)
                    yield output
            except BaseException as error:
                with suppress(OSError, DrDaskError):  # the first failure is the one to tell
                    output._fail(error, is_new, made)
                raise

    @property
    def completes_previous(self) -> bool:
        """Whether the published run was cut off before it could tell what it had found."""
        return any(run["run"] == self.previous["run"] and run.get("cut_off") for run in self._earlier)

    def studies(self, record: Record) -> list[history.Run]:
        """The history's published studies, and then this one. Older versions noted less of theirs."""
        runs = [run for run in self._earlier if (run["command"], run["state"]) == ("run", "done")]
        runs = [
            history.succeeded(run, self.previous) if run["run"] == self.previous["run"] else run
            for run in runs
        ]
        return [*runs, history.succeeded(self._run, record | {"seconds": self._seconds()})]

    def count(self, counts: dict[str, int]) -> None:
        """For the history, where the record that is published will be another command's."""
        self._run |= {name: counts.get(name) for name in history.COUNTS}

    def publish(self, record: Record, used: set[str]) -> Record:
        """Make this run's folder the published one. Returns run.json."""
        files = sorted(entry.name for entry in self.folder.tree())
        digests = {name: (self.folder / name).digest() for name in files}
        record = self._completed(
            record | {"folder": f"runs/{self.id}", "files": files, "digests": digests}, used
        )
        write_record(self.folder, record)
        copies.stage(self.location, record)
        return self._commit(record)

    def republish(self, record: Record, used: set[str]) -> Record:
        """Publish the previous run's files again, with these changes to its record. Returns run.json."""
        return self._commit(self._completed(self.previous | record, self._still_used(used)))

    def publish_again(self, record: Record, used: set[str]) -> Record:
        """Publish the previous run's results from this run's folder, which --keep then does not count."""
        repeats = [*self.previous.get("repeats", []), f"runs/{self.id}"]
        return self.publish(record | {"repeats": repeats}, self._still_used(used))

    def _still_used(self, used: set[str]) -> set[str]:
        """`used` replaces the previous run's work of the same kinds: a touched file gives a new pack."""
        from dr_dask.store.group_names import IN_RECIPE, KIND  # It would bring Zarr into the command's start.

        kinds = {path.rpartition("/")[0] for path in used}
        others = {path for path in self.previous["used"] if path.rpartition("/")[0] not in kinds}
        if names := self.previous["recipe"].get(IN_RECIPE):
            others.add(f"cache/{KIND}/{names['key']}")
        return used | others | {self.previous["data"], collection_of(self.previous)}

    def _begin(self, is_new: bool) -> None:
        if is_new:
            marker = json.dumps({"format": folder.FORMAT}).encode() + b"\n"
            (self.location / folder.MARKER).write_bytes(marker, durable=True)
        pruning.register(self.location)
        if self.previous:
            copies.refresh(self.location, self.previous, self._inputs)
            pruning.prune_runs(self.location, self.previous, self.previous, self._inputs)
        self._note(self._run)
        temporary.clear()

    def _completed(self, record: Record, used: set[str]) -> Record:
        earlier = [item for item in self.previous.get("kept", {}).items() if item[0] != record["folder"]]
        kept = [(record["folder"], sorted(used)), *earlier]
        repeats = record.get("repeats", self.previous.get("repeats", []))
        distinct = [at for at, (name, _) in enumerate(kept) if name not in repeats]
        kept = kept[: 1 + max(distinct[: record["job"]["keep"]], default=0)]
        return {
            "format": folder.FORMAT,
            **record,
            "job": redact_all(record["job"]),
            "run": self.id,
            "started": self._run["started"],
            "finished": history.now(),
            "seconds": self._seconds(),
            "used": sorted(used),
            "kept": dict(kept),
            "repeats": [name for name, _ in kept if name in repeats],
        }

    def _commit(self, record: Record) -> Record:
        self._lock.confirm()
        if is_edited(self.location):
            ownership.keep_copy(self.location / folder.RECORD)
        record = write_record(self.location, record, durable=True)
        copies.refresh(self.location, record, self._inputs)
        pruning.prune(self.location, record, self.previous, self._inputs)
        self._note(history.succeeded(self._run, record))
        return record

    def _fail(self, error: BaseException, is_new: bool, made: list[Path]) -> None:
        self._lock.confirm()
        record = read_record(self.location)
        if record.get("run") == self.id:
            self._note(history.settled(self._run, record))
            return
        if f"{self.location}/" not in str(error):  # else the message points to something in the folder
            if is_new and isinstance(error, InputError) and self._seconds() < WORTH_KEEPING_SECONDS:
                self.folder.remove()
                _vanish(self.location, made)
                return
            self.folder.remove()
        pruning.remove_partial(self.location)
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
    pruning.prune(out, {}, {}, ())
    (out / "runs").remove_if_empty()
    is_empty = not any((out / name).exists() for name in ("runs", "cache", "scratch"))
    for name in (history.HISTORY, history.STATE, *([folder.MARKER, LOCK] if is_empty else [])):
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
