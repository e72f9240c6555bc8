"""What became of every run in a folder. state.json holds it, and history.csv is its copy for spreadsheets."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from dr_dask import news
from dr_dask.core import reducers
from dr_dask.core.changes import LISTED
from dr_dask.errors import DamagedError, InputError
from dr_dask.progress import printable
from dr_dask.store import copies, csv_files, folder, movement, ownership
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
        return kept | {"run": wanted, "changes": runs.get(wanted, {}).get("changes", kept.get("changes"))}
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
        header = found.partition(b"\n")[0].decode(errors="replace").split(",")
        ours = _columns([name.removeprefix("best_") for name in header if name.startswith("best_")])
        # A kill can leave it a line behind, and older versions wrote fewer columns.
        if not _as_csv(load(out), ours[: max(len(header), ours.index("error") + 1)]).startswith(found):
            ownership.set_aside(out / HISTORY)
    (out / STATE).write_bytes(json.dumps({"runs": runs}, indent=1).encode() + b"\n", durable=True)
    (out / HISTORY).write_bytes(_as_csv(runs, _columns(reducers.names())))


def _columns(methods: Sequence[str]) -> list[str]:
    best = [f"best_{method}" for method in methods]
    return [*_PLAIN, *best, "error", *LISTED, "drift", "method", "dims", "precision", "recall"]


def _as_csv(runs: list[Run], columns: list[str]) -> bytes:
    rows = (list(map(_cells(run).get, columns)) for run in runs if run["state"] != "running")
    return csv_files.encode([columns, *rows])


def _cells(run: Run) -> dict[str, Any]:
    best, changes = (
        {f"best_{name}": one for name, one in run.get("best", {}).items()},
        run.get("changes") or {},
    )
    drift = json.dumps(changes["drift"]["drifted"]) if changes.get("drift") else None
    return run | best | changes | (run.get("delivered") or {}) | {"drift": drift}


def succeeded(run: Run, record: Record) -> Run:
    ended = {**run, "state": "done", "seconds": record["seconds"], "best": {}}
    if run["command"] != record["command"]:  # An ingest has left another's results published.
        return ended
    return ended | {
        **{name: record.get("counts", {}).get(name) for name in COUNTS},
        "best": record.get("best") or {},
        "recall": record.get("recommended", {}).get("recall"),
        "delivered": movement.delivered(record),
        "changes": record.get("changes"),
    }


def settled(run: Run, record: Record) -> Run:
    """What became of a run whose process is gone."""
    if run["state"] != "running":
        return run
    if run["run"] == record.get("run"):
        return succeeded(run, record) | {"cut_off": True}
    return {
        **run,
        "state": "killed",
        "error": "The run died before it finished. The same command resumes it.",
    }


def status(out: Location) -> dict[str, Any]:
    """The state of the last or current run, the published run's id and what it changed, and the history."""
    folder.require_ours(out)
    copies.repair(out)
    runs = load(out)
    dead = bool(runs) and runs[-1]["state"] == "running" and not lock_for(out).is_held()
    record = read_record(out)
    if dead:
        runs = [settled(run, record) for run in load(out)]  # it may have ended since the first look
    state = runs[-1]["state"] if runs else "done" if record else "empty"
    return {"state": state, "published": record.get("run"), "changes": record.get("changes"), "history": runs}


def format_status(status: dict[str, Any]) -> str:
    lines, runs = [f"State: {status['state']}"], status["history"]
    if runs:
        last = runs[-1]
        lines[0] += (
            f" ({last['command']}, started {last['started']} on {last['host']}, process {last['pid']})"
        )
        lines += [last["error"]] if last.get("error") else []
    lines.append(f"Published: {status['published'] or 'nothing yet'}")
    lines += news.sentences(status["changes"]) if status["changes"] else []
    lines += ["", *_table(runs[-_SHOWN_RUNS:])]
    if len(runs) > _SHOWN_RUNS:
        lines.append(f"{HISTORY} has all {len(runs)} runs.")
    return printable("\n".join(lines))


def _table(runs: list[Run]) -> list[str]:
    rows = [[*_PLAIN, "best accuracy", "delivered", "changes"]]
    for run in runs:
        best = ", ".join(f"{method} {accuracy:.2f}" for method, accuracy in run.get("best", {}).items())
        plain = ["" if run.get(name) is None else str(run[name]) for name in _PLAIN]
        delivered = news.delivery(run["delivered"]) if run.get("delivered") else ""
        rows.append([*plain, best, delivered, news.brief(run["changes"]) if run.get("changes") else ""])
    rows = [row[:3] + row[4:] for row in rows]  # a run's id is its starting time
    return aligned(rows, left=len(rows[0])).splitlines()
