"""What became of every run in a folder. state.json holds it, and history.csv is its copy for spreadsheets."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from dr_dask.core import reducers
from dr_dask.errors import DamagedError, InputError
from dr_dask.progress import printable
from dr_dask.store import copies, csv_files, folder, ownership
from dr_dask.store.location import Location
from dr_dask.store.lock import lock_for
from dr_dask.store.record import Record, read_record
from dr_dask.words import aligned

STATE = "state.json"
HISTORY = "history.csv"
COUNTS = ("rows", "rejected", "decoded", "reused")
_PLAIN = ("run", "command", "state", "started", "seconds", *COUNTS)
_SHOWN_RUNS = 20

Run = dict[str, Any]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def published(out: Location, run: str | None = None) -> Record:
    """run.json, for readers: the last published one, or that of the kept run with this id."""
    folder.require_ours(out)
    if record := read_record(out):
        return record if run in (None, record["run"]) else _kept_run(out, record, str(run))
    if (out / folder.RECORD).exists():
        raise DamagedError((out / folder.RECORD).url)
    raise InputError(f"No run has finished in {out}. `dr-dask status {out}` says why.")


def _kept_run(out: Location, record: Record, wanted: str) -> Record:
    """An unchanged rerun has no folder of its own, and shares that of the run before it."""
    folders, last = {path.rpartition("/")[2]: path for path in record["kept"]}, None
    runs = {run["run"]: settled(run, record) for run in load(out)}
    for name, run in runs.items():
        if run["state"] == "done" and (last := folders.get(name, last)):
            folders[name] = last
    if wanted in folders and (kept := read_record(out / folders[wanted])):
        return kept | {"run": wanted}
    cause = f"has no run {wanted!r}"
    if wanted in runs:
        state = runs[wanted]["state"]
        cause = (
            f"no longer keeps run {wanted}"
            if state == "done"
            else f"has no results of run {wanted} ({state})"
        )
    raise InputError(
        f"{out} {cause}. It keeps {', '.join(sorted(folders)[-_SHOWN_RUNS:])}; --keep says how many."
    )


def load(out: Location) -> list[Run]:
    """Every run, oldest first."""
    return folder.read(out / STATE).get("runs", [])


def save(out: Location, runs: list[Run]) -> None:
    with suppress(FileNotFoundError):
        found = (out / HISTORY).read_bytes()
        methods = re.findall(r",best_([\w-]+)", found.partition(b"\n")[0].decode(errors="replace"))
        if not _as_csv(load(out), methods).startswith(found):  # a kill can leave it a line behind
            ownership.set_aside(out / HISTORY)
    (out / STATE).write_bytes(json.dumps({"runs": runs}, indent=1).encode() + b"\n", durable=True)
    (out / HISTORY).write_bytes(_as_csv(runs, reducers.names()))


def _as_csv(runs: list[Run], methods: Sequence[str]) -> bytes:
    rows = (
        [*map(run.get, _PLAIN), *map(run.get("best", {}).get, methods), run.get("error")]
        for run in runs
        if run["state"] != "running"
    )
    return csv_files.encode([[*_PLAIN, *(f"best_{method}" for method in methods), "error"], *rows])


def succeeded(run: Run, record: Record) -> Run:
    counts = {name: record.get("counts", {}).get(name) for name in COUNTS}
    return {**run, "state": "done", "seconds": record["seconds"], **counts, "best": record.get("best") or {}}


def settled(run: Run, record: Record) -> Run:
    """What became of a run whose process is gone."""
    if run["state"] != "running":
        return run
    if run["run"] == record.get("run"):
        return succeeded(run, record)
    return {
        **run,
        "state": "killed",
        "error": "The run died before it finished. The same command resumes it.",
    }


def status(out: Location) -> dict[str, Any]:
    """The state of the last or current run, the published run's id, and the history."""
    folder.require_ours(out)
    copies.repair(out)
    runs = load(out)
    dead = bool(runs) and runs[-1]["state"] == "running" and not lock_for(out).is_held()
    record = read_record(out)
    if dead:
        runs = [settled(run, record) for run in load(out)]  # it may have ended since the first look
    state = runs[-1]["state"] if runs else "done" if record else "empty"
    return {"state": state, "published": record.get("run"), "history": runs}


def format_status(status: dict[str, Any]) -> str:
    lines, runs = [f"State: {status['state']}"], status["history"]
    if runs:
        last = runs[-1]
        lines[0] += (
            f" ({last['command']}, started {last['started']} on {last['host']}, process {last['pid']})"
        )
        lines += [last["error"]] if last.get("error") else []
    lines += [f"Published: {status['published'] or 'nothing yet'}", "", *_table(runs[-_SHOWN_RUNS:])]
    if len(runs) > _SHOWN_RUNS:
        lines.append(f"{HISTORY} has all {len(runs)} runs.")
    return printable("\n".join(lines))


def _table(runs: list[Run]) -> list[str]:
    rows = [[*_PLAIN, "best accuracy"]]
    for run in runs:
        best = ", ".join(f"{method} {accuracy:.2f}" for method, accuracy in run.get("best", {}).items())
        rows.append([*("" if run.get(name) is None else str(run[name]) for name in _PLAIN), best])
    rows = [row[:3] + row[4:] for row in rows]  # a run's id is its starting time
    return aligned(rows, left=len(rows[0])).splitlines()
