"""The top-level copies of the published run's files."""

import os
import shutil
from contextlib import ExitStack, suppress
from typing import Any

from dr_dask.errors import DrDaskError
from dr_dask.store import folder
from dr_dask.store.location import Location
from dr_dask.store.lock import lock_for
from dr_dask.store.receipts import save_json

LEDGER = "runs/copies.json"
"""The folder that the copies came from, and the stamp of each."""
STAGED = "scratch/copies"


def files_to_copy(run: Location) -> list[str]:
    """The files of a run's folder that get a copy."""
    names = []
    for entry in run.entries():
        if not entry.name.endswith(".zarr") and entry.name != folder.RECORD:
            inner = (run / entry.name).files() if entry.is_folder else [""]
            names += [f"{entry.name}/{path}".rstrip("/") for path in inner]
    return sorted(names)


def stage(out: Location, record: dict[str, Any]) -> None:
    """Take the copies' room on the disk now, so that it cannot run out between two of them."""
    if out.is_local:
        for name in record["files"]:
            source = out / record["folder"] / name
            _copy(source, out / STAGED / record["folder"] / name)
            with open(source.url, "ab") as file:
                os.fsync(file.fileno())


def refresh(out: Location, record: dict[str, Any]) -> None:
    """Make the copies those of this run, and remove an earlier run's others."""
    ledger = folder.read(out / LEDGER)
    stamps = ledger.get("stamps", {})
    for name in stamps.keys() - set(record["files"]):
        _remove(out, name)
    for name in _stale(out, record, ledger):
        _place(out, f"{record['folder']}/{name}", out / name)
    updated = {"folder": record["folder"], "stamps": {name: _stamp(out / name) for name in record["files"]}}
    if updated != ledger:
        save_json(out / LEDGER, updated)


def repair(out: Location) -> None:
    """`refresh` for a command that only reads. It leaves a busy or read-only folder alone."""
    record = folder.read(out / folder.RECORD)
    if record and _stale(out, record, folder.read(out / LEDGER)):
        with suppress(OSError, DrDaskError), ExitStack() as stack:
            lock = lock_for(out)
            lock.acquire()
            stack.callback(lock.release)
            refresh(out, folder.read(out / folder.RECORD))


def _stale(out: Location, record: dict[str, Any], ledger: dict[str, Any]) -> list[str]:
    stamps = ledger["stamps"] if ledger.get("folder") == record["folder"] else {}
    return [name for name in record["files"] if _stamp(out / name) != stamps.get(name, "")]


def _place(out: Location, path: str, target: Location) -> None:
    staged = out / STAGED / path
    if out.is_local and staged.exists():
        os.makedirs(target.parent.url, exist_ok=True)
        os.replace(staged.url, target.url)
    else:
        with suppress(FileNotFoundError):  # with the original gone, the copy is the best there is
            _copy(out / path, target)


def _copy(source: Location, target: Location) -> None:
    with source.open() as reader, target.writer() as writer:
        shutil.copyfileobj(reader, writer, 2**20)


def _remove(out: Location, name: str) -> None:
    file = out / name
    file.remove()
    if out.is_local and file.parent != out:
        with suppress(OSError):  # it goes with its last file
            os.rmdir(file.parent.url)


def _stamp(file: Location) -> str | None:
    try:
        entry = file.entry()
    except FileNotFoundError:
        return None
    return f"{entry.size}-{entry.stamp}"
