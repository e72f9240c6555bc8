"""Removal of the runs and the stored work that nothing needs any more, and of nothing else."""

import os
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress

from dr_dask.progress import log
from dr_dask.store import ownership
from dr_dask.store.folder import PARTIAL_NAME, RECORD
from dr_dask.store.location import Location
from dr_dask.store.lock import lock_for
from dr_dask.store.receipts import name_for
from dr_dask.store.record import Record, is_edited, read_record

_RUN_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{6}")
_KEY = re.compile(r"[0-9a-f]{20}(-[\w.-]+)?")
_RANDOM_KEY = re.compile(r"[0-9a-f]{32}")
_RANDOM_KINDS = {f"scratch/{kind}" for kind in ("held", "orders", "picks", "preflight", "thin")}
"""Other programs give their files such names too, so the kind has to be ours as well."""
_WORK_FILE = re.compile(r"[^.]*|\.DS_Store|.*\.(json|npy|npz|pack|gz|csv|arrow|partial)")
_OCCASIONAL = ("changes.csv", "unfamiliar.csv", "figures/history.svg")
"""A run's files that the one before or after it may lack."""
_UNFINISHED = re.compile(r".*\.[0-9a-f]{32}\.partial")
"""Our name for a file that is being written, and Zarr's."""
_USERS = ".dr-dask-folders"
"""In a linked `cache`, `runs` or `scratch`: the output folders that lead there."""


def prune(out: Location, record: Record, previous: Record, inputs: Sequence[Location]) -> None:
    """Spare the runs that `record` keeps, the work that they used, and whatever holds an input."""
    prune_runs(out, record, previous, inputs)
    for area in ("cache", "scratch"):
        if (spared := _spared(out, area, record)) is not None:
            for kind in [entry.name for entry in (out / area).entries() if entry.is_folder]:
                _prune_kind(out, f"{area}/{kind}", spared, _kept(previous), inputs)
            (out / area).remove_if_empty()
    remove_partial(out)


def prune_runs(out: Location, record: Record, previous: Record, inputs: Sequence[Location]) -> None:
    spared = _spared(out, "runs", record)
    for entry in [] if spared is None else list((out / "runs").entries()):
        path = f"runs/{entry.name}"
        is_ours = _RUN_NAME.fullmatch(entry.name) and (path in _kept(previous) or not _is_linked(out, "runs"))
        if (
            is_ours
            and entry.is_folder
            and path not in (spared or ())
            and not ownership.holds_any(out / path, inputs)
        ):
            _remove_run(out / path, record.get("files", []))


def remove_partial(place: Location) -> None:
    for entry in list(place.entries()):
        if PARTIAL_NAME.fullmatch(entry.name):
            (place / entry.name).remove()


def register(out: Location) -> None:
    """Tell other output folders whose links lead to the same places that this one's work is there too."""
    for area in ("cache", "runs", "scratch"):
        mark = out / area / _USERS / name_for(out.resolved().url)
        if _is_linked(out, area) and not mark.exists():
            mark.write_bytes(os.fsencode(out.resolved().url))


def discard(out: Location, url: str) -> bool:
    """Remove the stored work that holds this damaged object, so that its stage runs again. Was there any?"""
    inside = re.match(re.escape(out.url) + r"/((?:cache|scratch)/[^/]+/[^/]+)", url)
    if inside:
        _remove_work(out / inside[1])
    return bool(inside)


def _is_linked(out: Location, path: str) -> bool:
    return (out / path).resolved() != out.resolved() / path


def _kept(record: Record) -> set[str]:
    return {path for run, used in record.get("kept", {}).items() for path in (run, *used)}


def _spared(out: Location, area: str, record: Record) -> set[str] | None:
    """What this folder and those that share the area need. None while one of those is at work."""
    marks = out / area / _USERS
    users = {Location(os.fsdecode((marks / entry.name).read_bytes())) for entry in marks.entries()}
    others = [
        user for user in users - {out.resolved()} if (user / area).resolved() == marks.parent.resolved()
    ]
    if any(lock_for(other).is_held() for other in others):
        return None
    return _kept(record).union(*(_kept(read_record(other)) for other in others))


def _prune_kind(
    out: Location, kind: str, spared: set[str], recorded: set[str], inputs: Sequence[Location]
) -> None:
    is_linked, (area, _, name) = _is_linked(out, kind), kind.partition("/")
    if name == _USERS or (out.is_local and not os.access((out / kind).url, os.R_OK | os.X_OK)):
        return
    for key in [entry.name for entry in (out / kind).entries()]:
        path = f"{kind}/{key}"
        is_random = kind in _RANDOM_KINDS and _RANDOM_KEY.fullmatch(key)
        # In a linked cache, work with a name like ours may be that of a folder that has left no mark.
        is_named = (area == "scratch" or not is_linked) and _KEY.fullmatch(key)
        is_ours = path in recorded or is_named or is_random
        if is_ours and path not in spared and not ownership.holds_any(out / path, inputs):
            _remove_work(out / path)
        elif path in spared and out.is_local:
            _remove_unfinished(out / path)
    remove_partial(out / kind)
    if not is_linked:
        (out / kind).remove_if_empty()


def _remove_unfinished(work: Location) -> None:
    """What killed writers left within work that is kept."""
    for place, _, names in os.walk(work.url):
        for name in filter(_UNFINISHED.fullmatch, names):
            (Location(place) / name).remove()


def _remove_work(work: Location) -> None:
    """A kill halfway must not leave receipts for work that is gone. Receipts lie above their work."""
    files = [] if work.is_local and os.path.islink(work.url) else [entry.name for entry in work.tree()]
    ours = [path for path in files if _WORK_FILE.fullmatch(path.rpartition("/")[2])]
    if len(ours) < len(files):
        _remove_files(work, sorted(ours, key=lambda path: path.count("/")))
        return
    if work.is_local:
        aside = work.parent / f".{uuid.uuid4().hex}.partial"
        with suppress(OSError):
            os.rename(work.url, aside.url)
            work = aside
    work.remove()


def _remove_run(run: Location, usual: list[str]) -> None:
    """A run that died has no list of its files, so the `usual` names stand for one."""
    files = {entry.name for entry in run.tree()}
    ours = ownership.unchanged(run) if read_record(run) else files & {*usual, *_OCCASIONAL}
    ours |= {path for path in files if PARTIAL_NAME.fullmatch(path.rpartition("/")[2])}
    others = sorted(files - ours - (set() if is_edited(run) else {RECORD}))
    _remove_files(run, sorted(ours))
    if not others:
        run.remove()
    elif ours:
        log.warning("%s is no longer kept, but for what was added or edited, such as %s", run, others[0])


def _remove_files(place: Location, paths: list[str]) -> None:
    for path in paths:
        (place / path).remove()
        while path := path.rpartition("/")[0]:
            (place / path).remove_if_empty()
