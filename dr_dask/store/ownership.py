"""Telling what dr-dask wrote and nobody changed from all else, which is never deleted or overwritten."""

import os
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from dr_dask.progress import log
from dr_dask.store.folder import RECORD
from dr_dask.store.location import Location
from dr_dask.store.record import read_record


def new_name() -> str:
    """The time, and enough chance to tell two of one second apart."""
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:6]}"


def set_aside(file: Location) -> None:
    """Free a name that dr-dask needs."""
    if file.is_local:
        os.rename(file.url, _another_name(file).url)
    else:
        keep_copy(file)
        file.remove()


def keep_copy(file: Location) -> None:
    file.copy_to(_another_name(file), durable=True)


def _another_name(file: Location) -> Location:
    stem, suffix = os.path.splitext(file.name)
    name = f"{stem}.kept-{new_name()}{suffix}"
    log.warning("%s was edited, or not written by dr-dask. It is kept as %s", file, name)
    return file.parent / name


def unchanged(run: Location, quick: bool = False) -> set[str]:
    """The files of a finished run's folder that are as it wrote them.

    Its run.json was written last, so a newer file was changed. `quick` trusts an older one unread,
    which is also all that can be done where the run recorded no digests.
    """
    record, found = read_record(run), set()
    finished, digests = (run / RECORD).entry().modified, record.get("digests", {})
    for name in record.get("files", []):
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            is_old = (run / name).entry().modified <= finished and (quick or not digests)
            if is_old or (digests and (run / name).digest() == digests[name]):
                found.add(name)
    return found


def digest_in(run: Location, name: str) -> str | None:
    """Of the file that this run wrote under this name, if any."""
    record = read_record(run)
    if "digests" in record:
        return record["digests"].get(name)
    is_there = name in record.get("files", []) and (run / name).exists()
    return (run / name).digest() if is_there else None


def inputs_of(job: dict[str, Any]) -> list[Location]:
    paths = job.get("source"), job.get("test"), *job.get("labels", ()), *job.get("test_labels", ())
    return [Location.of(path) for path in paths if path]


def holds_any(place: Location, inputs: Iterable[Location]) -> bool:
    """Whether one of these is this file or lies in this folder, by whatever links."""
    return any(f"{found.resolved()}/".startswith(f"{place.resolved()}/") for found in inputs)
