"""What became of every run in a folder. state.json holds it, and history.csv is its copy for spreadsheets."""

import json
from datetime import UTC, datetime
from typing import Any, get_args

from dr_dask.errors import DamagedError, InputError
from dr_dask.options.job import Method
from dr_dask.progress import printable
from dr_dask.store import copies, folder
from dr_dask.store.csv_files import write_csv
from dr_dask.store.location import Location
from dr_dask.store.lock import lock_for
from dr_dask.words import aligned

STATE = "state.json"
HISTORY = "history.csv"
COUNTS = ("rows", "rejected", "decoded", "reused")
_PLAIN = ("run", "command", "state", "started", "seconds", *COUNTS)
_SHOWN_RUNS = 20

Run = dict[str, Any]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def published(out: Location) -> dict[str, Any]:
    """run.json, for readers."""
    folder.require_ours(out)
    if record := folder.read(out / folder.RECORD):
        return record
    if (out / folder.RECORD).exists():
        raise DamagedError((out / folder.RECORD).url)
    raise InputError(f"No run has finished in {out}. `dr-dask status {out}` says why.")


def load(out: Location) -> list[Run]:
    """Every run, oldest first."""
    return folder.read(out / STATE).get("runs", [])


def save(out: Location, runs: list[Run]) -> None:
    (out / STATE).write_bytes(json.dumps({"runs": runs}, indent=1).encode() + b"\n", durable=True)
    methods = get_args(Method)
    rows = (
        [*map(run.get, _PLAIN), *map(run.get("best", {}).get, methods), run.get("error")]
        for run in runs
        if run["state"] != "running"
    )
    write_csv(out / HISTORY, [*_PLAIN, *(f"best_{method}" for method in methods), "error"], rows)


def succeeded(run: Run, record: dict[str, Any]) -> Run:
    counts = {name: record.get("counts", {}).get(name) for name in COUNTS}
    return {**run, "state": "done", "seconds": record["seconds"], **counts, "best": record.get("best") or {}}


def settled(run: Run, record: dict[str, Any]) -> Run:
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
    record = folder.read(out / folder.RECORD)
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
