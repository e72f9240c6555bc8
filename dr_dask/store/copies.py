"""The top-level copies of the published run's files."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from dr_dask.errors import DrDaskError
from dr_dask.progress import log
from dr_dask.store import folder, ownership
from dr_dask.store.location import Location
from dr_dask.store.lock import lock_for
from dr_dask.store.receipts import name_for, save_json
from dr_dask.store.record import Record, read_record

LEDGER = "runs/copies.json"
"""The folder that the copies came from, and the stamp of each."""


def stage(out: Location, record: Record) -> None:
    """Take the copies' room on the disk now, so that it cannot run out between two of them."""
    if out.is_local:
        for name in record["files"]:
            original = out / record["folder"] / name
            original.copy_to(_staged(out, record, name))
            with open(original.url, "ab") as file:
                os.fsync(file.fileno())


def refresh(out: Location, record: Record, inputs: Sequence[Location] = ()) -> None:
    """Make the copies those of this run, and remove an earlier run's others. Inputs stay as they are."""
    ledger, inputs = folder.read(out / LEDGER), [*inputs, *ownership.inputs_of(record["job"])]
    before, run, stamps = ledger.get("stamps", {}), out / record["folder"], _current(out, record)
    for name in sorted({*before, *record["files"]} - stamps.keys()):
        copy, is_wanted = out / name, name in record["files"]
        if ownership.holds_any(copy, inputs):
            if is_wanted:
                log.warning("%s is an input, so it stays as it is. The result is %s", copy, run / name)
        elif not is_wanted:
            _make_way(out, name, before.get(name))
            copy.remove()
            copy.parent.remove_if_empty()
        elif (run / name).exists():  # with the original gone, the copy is the best there is
            _make_way(out, name, before.get(name))
            _place(out, record, name)
            stamps[name] = _stamp(copy)
    if (updated := {"folder": record["folder"], "stamps": stamps}) != ledger:
        save_json(out / LEDGER, updated)


def repair(out: Location) -> None:
    """`refresh` for a command that only reads. It leaves a busy or read-only folder alone."""
    record = read_record(out)
    if record and _current(out, record).keys() != set(record["files"]):
        with suppress(OSError, DrDaskError), ExitStack() as stack:
            lock = lock_for(out)
            lock.acquire()
            stack.callback(lock.release)
            refresh(out, read_record(out))


def _current(out: Location, record: Record) -> dict[str, str | None]:
    """The stamps of the copies that are this run's, and untouched."""
    ledger = folder.read(out / LEDGER)
    stamps = ledger["stamps"] if ledger.get("folder") == record["folder"] else {}
    return {name: stamp for name, stamp in stamps.items() if stamp and stamp == _stamp(out / name)}


def _make_way(out: Location, name: str, stamp: str | None) -> None:
    """Leave nothing under this name but a copy of ours. Moving a folder changes stamps, and not content."""
    file = out / name
    if file.parent.exists() and not file.parent.entry().is_folder:
        ownership.set_aside(file.parent)
    if _stamp(file) not in (None, stamp):
        runs = (out / "runs" / entry.name for entry in (out / "runs").entries() if entry.is_folder)
        if file.entry().is_folder or file.digest() not in (ownership.digest_in(run, name) for run in runs):
            ownership.set_aside(file)


def _place(out: Location, record: Record, name: str) -> None:
    staged, copy = _staged(out, record, name), out / name
    if out.is_local:
        with suppress(OSError):  # nothing is staged, or the copy's folder is on another disk
            os.makedirs(copy.parent.url, exist_ok=True)
            os.replace(staged.url, copy.url)
            return
    (out / record["folder"] / name).copy_to(copy)


def _staged(out: Location, record: Record, name: str) -> Location:
    """At the top level, since any folder below may be a link to another disk."""
    return out / f".{name_for(record['folder'], name):0>32}.partial"


def _stamp(file: Location) -> str | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        entry = file.entry()
        return f"{entry.size}-{entry.stamp}"
    return None
