"""How the score and the delivered setting moved from one record to the next."""

from typing import Any

from dr_dask.core.changes import LISTED
from dr_dask.news import PLAIN, Changes
from dr_dask.store.record import Record

HEADER = b"id,change,before,after\n"
"""Of changes.csv."""


def changes(previous: Record, record: Record, of_rows: dict[str, Any]) -> Changes:
    """run.json's `changes`. `of_rows` has what was found of the rows, if they are not the same ones."""
    before, after = delivered(previous), delivered(record)
    return {
        "since": previous["run"],
        **dict.fromkeys(LISTED, 0),
        "remade": None,
        "drift": None,
        **of_rows,
        "other_test": bool(record["job"].get("test")) and previous.get("test") != record["test"],
        "score": _score(previous, record),
        "delivered": {"before": before, "after": after} if before and after else None,
    }


def delivered(record: Record) -> dict[str, Any] | None:
    """Folders of the first release name no precision and no metric."""
    if not (own := record.get("delivered")):
        return None
    found = PLAIN | own | {"scaling": record.get("scaling", PLAIN["scaling"])}
    return {name: found[name] for name in ("method", "dims", *PLAIN)}


def _score(previous: Record, record: Record) -> dict[str, Any] | None:
    """The recall of whatever is recommended stays near its target, so one setting's is followed."""
    if "fidelity" in previous and "fidelity" in record and _sought(previous) == _sought(record):
        for setting in (previous["recommended"], record["recommended"]):
            if None not in (pair := [_recall(one, setting) for one in (previous, record)]):
                return {"name": "recall", "before": pair[0], "after": pair[1]}
    if previous.get("best") and record.get("best"):
        before, after = (max(one["best"].values()) for one in (previous, record))
        return {"name": "accuracy", "before": before, "after": after}
    return None


def _sought(record: Record) -> tuple[int, str]:
    """What decides the true neighbours."""
    return record["job"]["recall_at"], record["job"]["metric"]


def _recall(record: Record, setting: dict[str, Any]) -> float | None:
    names = "method", "dims", "precision"
    same = (row for row in record["fidelity"] if all(row[name] == setting[name] for name in names))
    return next((row["recall"] for row in same), None)
