"""Removal of runs and stored work that nothing needs any more."""

import os
import re
import uuid
from collections.abc import Collection
from contextlib import suppress

from dr_dask.store.folder import PARTIAL_NAME
from dr_dask.store.location import Location

_RUN_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{6}")


def prune(out: Location, kept: dict[str, list[str]]) -> None:
    """Spare these run folders and the paths that each of them used."""
    prune_runs(out, kept)
    used = {path for paths in kept.values() for path in paths}
    for kind in _folders(out / "cache"):
        for key in _folders(out / "cache" / kind, files_too=True):
            if f"cache/{kind}/{key}" not in used:
                _remove_at_once(out, f"cache/{kind}/{key}")
    for entry in list(out.entries()):
        if entry.name == "scratch" or PARTIAL_NAME.fullmatch(entry.name):
            _remove_at_once(out, entry.name)


def prune_runs(out: Location, kept: Collection[str]) -> None:
    for name in _folders(out / "runs"):
        if _RUN_NAME.fullmatch(name) and f"runs/{name}" not in kept:
            (out / "runs" / name).remove()


def discard(out: Location, url: str) -> bool:
    """Remove the stored work that holds this damaged object, so that its stage runs again. Was there any?"""
    inside = re.match(re.escape(out.url) + r"/((?:cache|scratch)/[^/]+/[^/]+)", url)
    if inside:
        _remove_at_once(out, inside[1])
    return bool(inside)


def _folders(parent: Location, files_too: bool = False) -> list[str]:
    return [entry.name for entry in parent.entries() if entry.is_folder or files_too]


def _remove_at_once(out: Location, path: str) -> None:
    """A kill halfway must not leave receipts for work that is gone."""
    doomed = out / path
    if out.is_local:
        aside = out / f".{uuid.uuid4().hex}.partial"
        with suppress(OSError):
            os.rename(doomed.url, aside.url)
            doomed = aside
    doomed.remove()
