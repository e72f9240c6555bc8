"""run.json's `changes` in words, for the terminal, `status`, the page and the alarms."""

from typing import Any

from dr_dask.core.changes import LISTED
from dr_dask.core.drift import LEVEL
from dr_dask.words import plural

Changes = dict[str, Any]
SCORES = {"accuracy": "The best accuracy", "recall": "The recall"}
PLAIN = {"precision": "float32", "scaling": "none", "metric": "euclidean"}
"""Of a delivered setting. These go without saying."""


def sentences(changes: Changes) -> list[str]:
    return list(filter(None, (told(changes) for told in (rows, score, setting, drift))))


def rows(changes: Changes) -> str:
    since = f"Since run {changes['since']}"
    if changes["added"] is None:
        return f"{since}: the rows cannot be compared, as that run's are missing or damaged."
    counted = ", ".join(f"{changes[name]:,} {name}" for name in LISTED)
    told = f"{since}: {counted} (see changes.csv)." if is_listed(changes) else f"{since}: no row has changed."
    if changes["remade"]:
        told += f" With a change in {changes['remade']}, only ids and labels can be compared."
    return told + " The test set is another." * changes.get("other_test", False)


def is_listed(changes: Changes) -> bool:
    return any(changes[name] for name in LISTED)


def fall(changes: Changes) -> float:
    """In points. 0 where the two runs have no score in common."""
    return round(found["before"] - found["after"], 4) if (found := changes["score"]) else 0.0


def score(changes: Changes) -> str:
    if not (fell := fall(changes)):
        return ""
    found = changes["score"]
    return (
        f"{SCORES[found['name']]} {'fell' if fell > 0 else 'rose'} by {abs(fell):.2f} points, "
        f"from {found['before']:.2f}% to {found['after']:.2f}%."
    )


def delivery(delivered: dict[str, Any]) -> str:
    unusual = ", ".join(
        delivered[name] for name, plain in PLAIN.items() if delivered.get(name, plain) != plain
    )
    return (
        f"{delivered['method']} at {plural(delivered['dims'], 'dimension')}{f' ({unusual})' * bool(unusual)}"
    )


def setting(changes: Changes) -> str:
    if not (found := changes["delivered"]) or found["before"] == found["after"]:
        return ""
    return f"The delivered setting changed from {delivery(found['before'])} to {delivery(found['after'])}."


def has_drifted(changes: Changes) -> bool:
    return bool(changes["drift"] and changes["drift"]["drifted"])


def drift(changes: Changes) -> str:
    if not (found := changes["drift"]):
        return ""
    tested = f"{plural(found['tested'], 'new row')} tested"
    if not found["drifted"]:
        return f"No drift was found ({tested})."
    signs = {
        "distance_chance": f"more lie far from old rows, the median at {found['distance']:.2f}× the usual",
        "shift_chance": f"their mean has moved by up to {found['shift']:.2f} standard deviations",
    }
    seen = [f"{words} (p = {found[name]:.2g})" for name, words in signs.items() if found[name] <= LEVEL]
    return f"Drift: the new rows are unlike the old; {', and '.join(seen)}. {tested} (see unfamiliar.csv)."


def brief(changes: Changes) -> str:
    """For a cell of a table."""
    counted = [f"{changes[name]:,} {name}" for name in LISTED if changes[name]]
    return ", ".join(counted + (["drift"] if has_drifted(changes) else []))
