"""Whose folder this is, and what was last published in it."""

import re
from typing import Any

from dr_dask.errors import DamagedError, InputError
from dr_dask.store.location import Location
from dr_dask.store.lock import LOCK
from dr_dask.store.receipts import load_json

FORMAT = 1
MARKER = "dr-dask-store.json"
RECORD = "run.json"
PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
_HARMLESS = {LOCK, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitkeep"}


def is_ours(out: Location) -> bool:
    """Whether dr-dask has marked this folder. Raises InputError if a newer version did."""
    if not (out / MARKER).exists():
        return False
    for name in (MARKER, RECORD):
        found = read(out / name).get("format", FORMAT)
        if not isinstance(found, int) or found > FORMAT:
            raise InputError(
                f"{out} was written by a newer dr-dask (format {found}; this one knows {FORMAT}). "
                "Upgrade dr-dask, or use another folder."
            )
    return True


def check_usable(out: Location) -> None:
    """Refuse a place that is neither new, empty nor ours."""
    if out.exists() and not out.entry().is_folder:
        raise InputError(f"{out} is a file. Give --out a new or empty folder.")
    names = [entry.name for entry in out.entries()]
    foreign = sorted(name for name in names if name not in _HARMLESS and not PARTIAL_NAME.fullmatch(name))
    if not is_ours(out) and foreign:
        raise InputError(
            f"{out} holds files that dr-dask did not write, such as {foreign[0]!r}. "
            "Give --out a new or empty folder."
        )


def require_ours(out: Location) -> None:
    if not is_ours(out):
        cause = "is not an output folder of dr-dask" if out.exists() else "does not exist"
        raise InputError(f"{out} {cause}. Give the folder that a run had as --out.")


def read(file: Location) -> dict[str, Any]:
    """One of the folder's own JSON files; empty if it is missing or damaged, since a run rewrites them."""
    try:
        value = load_json(file)
    except DamagedError:
        return {}
    return value if isinstance(value, dict) else {}
