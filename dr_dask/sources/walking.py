"""The files that a folder, a glob or a brace range stands for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from braceexpand import braceexpand
from fsspec.utils import glob_translate

from dr_dask.errors import InputError
from dr_dask.sources import names
from dr_dask.store.folder import MARKER
from dr_dask.store.location import Entry, Location


class Walked(NamedTuple):
    path: str
    """Below the source's root."""
    url: str
    entry: Entry


class Folder(NamedTuple):
    """One that is still to be listed."""

    url: str
    prefix: str = ""
    """Of its files' paths."""
    glob: str = ""
    """What those must match."""
    above: tuple[str, ...] = ()
    """The real paths of the folders that led to it."""


def is_glob(location: Location) -> bool:
    return names.has_wildcard(location.url) and not location.exists()


def glob_root(location: Location) -> Location:
    """The deepest folder that is meant literally."""
    while is_glob(location):
        location = location.parent
    return location


def walk(source: Location) -> Iterator[Walked]:
    """In no order. A Zarr folder counts as one file."""
    waiting = list(tops(source))[::-1]
    while waiting:
        if isinstance(item := waiting.pop(), Walked):
            yield item
            continue
        below: list[Folder] = []
        yield from files_in(item, below)
        waiting += sorted(below, reverse=True)


def tops(source: Location) -> Iterator[Walked | Folder]:
    """Where a walk begins."""
    if is_glob(source):
        return _expanded(source)
    entry = source.entry()
    return iter([Folder(source.url) if entry.is_folder else Walked(entry.name, source.url, entry)])


def files_in(folder: Folder, below: list[Folder]) -> Iterator[Walked]:
    """Its own files. The folders to enter next are added to `below`."""
    try:
        found = _entries(folder, below)
        matches = re.compile(_regex(folder.glob)).match if folder.glob else None
        yield from (item for item in found if matches(item.path)) if matches else found
    except PermissionError:
        if not names.is_clutter(folder.prefix):  # lost+found is closed to users
            raise


def files_of(source: Location, exclude: Iterable[str]) -> list[Location]:
    """Without clutter and what --exclude names."""
    excluded = exclusion(source, exclude)
    return [
        Location(url) for path, url, _ in walk(source) if not names.is_clutter(path) and not excluded(path)
    ]


def exclusion(source: Location, globs: Iterable[str]) -> Callable[[str], object]:
    """A test of paths. A glob matches a file or a folder at any depth, or spells its path in full."""
    root, patterns = f"{glob_root(source)}/", []
    for glob in globs:
        whole = Location.of(glob).url
        patterns.append(f"(.*/)?({_regex(glob.removeprefix('./').strip('/'))})")
        if "/" in glob and whole.startswith(root):
            patterns.append(_regex(whole.removeprefix(root)))
    return re.compile("|".join(patterns) or "(?!)", re.DOTALL).match


def _regex(glob: str) -> str:
    """It also matches all that lies in a folder which the glob matches."""
    glob = re.sub(r"\*\*+(?=[^/*])", "**/*", glob)  # **.jpg
    glob = "/".join(part if part == "**" else re.sub(r"\*+", "*", part) for part in glob.split("/"))
    return f"{glob_translate(glob)}|{glob_translate(glob + '/**')}"


def _expanded(source: Location) -> Iterator[Walked | Folder]:
    root = glob_root(source)
    try:
        globs = list(dict.fromkeys(braceexpand(source.url.removeprefix(root.url).lstrip("/"), escape=False)))
    except ValueError:
        raise InputError(f"A brace in {source} has no partner. Write a range as {{000..099}}.") from None
    for glob in globs:
        place = root / glob
        if is_glob(place):
            yield Folder(root.url, "", glob)
        elif not place.exists():
            raise InputError(f"{place} does not exist, though the braces name it. Fetch it, or narrow them.")
        elif (entry := place.entry()).is_folder and not names.is_zarr(glob):
            yield Folder(place.url, f"{glob}/")
        else:
            yield Walked(glob, place.url, entry)


def _entries(folder: Folder, below: list[Folder]) -> Iterator[Walked]:
    """Links are followed, except back to a folder above."""
    place, (_, prefix, glob, above) = Location(folder.url), folder
    real = os.path.realpath(place.url) if place.is_local else place.url
    if any(f"{ancestor}/".startswith(f"{real.rstrip('/')}/") for ancestor in above):
        return
    if (place / MARKER).exists():
        return
    base = (place / "").url
    leading = glob.partition("**")[0].split("/")[: -1 if "**" in glob else None] if glob else []
    for entry in place.entries():
        path = prefix + entry.name
        if "/" in entry.name and not (place / entry.name.lstrip("/")).exists():  # S3 allows cat//2.jpg
            path = prefix + entry.name.lstrip("/")
        if not entry.is_folder or names.is_zarr(path):
            yield Walked(path, base + entry.name, entry)
        elif all(map(fnmatchcase, path.split("/"), leading)):
            below.append(Folder(base + entry.name, f"{path}/", glob, (*above, real)))
