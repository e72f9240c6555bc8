"""Classes and splits from the folders that hold the images.

An image's class is the name of its folder. Folders that say nothing about the class are looked through:
splits, shards, and an innermost one that every class has (n01/images, n02/images).
Images that lie directly in a split or in a shard have no class.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from dr_dask.errors import InputError
from dr_dask.sources import names
from dr_dask.sources.labels.shards import is_named_shard, may_be_shard

_SPLIT = re.compile(rf"(.+[ _-]|)({names.SPLIT_WORD})([ _-]?(set|data|images|\d+))?", re.IGNORECASE)
_JOINED = re.compile(
    rf"(?P<before>.+)[ _-](?P<last>{names.SPLIT_WORD})|(?P<first>{names.SPLIT_WORD})[ _-]?(?P<after>\D.*)",
    re.IGNORECASE,
)
REMEDY = (
    "Say which folder is the class: --label-pattern '([^/]+)/[^/]+$' takes the innermost,"
    " '^([^/]+)/' the outermost and '^(.+)/' the whole path. --label-column none takes no labels."
)

Path = tuple[str, ...]


class Place(NamedTuple):
    split: str
    path: Path
    """What is left of a folder's path. Its last name is the class."""


def places_of(folders: Iterable[str], shards: Collection[str] = ()) -> dict[str, Place]:
    """For each folder that holds images."""
    unwrapped = {folder: _unwrapped(folder, folder in shards) for folder in sorted(set(folders))}
    paths = _without_shared_ends({folder: place.path for folder, place in unwrapped.items()})
    paths = _parted(paths)
    tree = _tree(paths.values())
    places = {folder: _without_splits(path, unwrapped[folder].split, tree) for folder, path in paths.items()}
    # The one folder that holds all the splits or shards is no class.
    top = tuple(os.path.commonprefix([place.path for place in places.values()]))
    return {
        folder: place._replace(path=())
        if place.path == top and (folder in shards or paths[folder][-1:] != top[-1:])
        else place
        for folder, place in places.items()
    }


def classes_of(places: dict[str, Place]) -> dict[str, str]:
    """The class of each folder, or "" where it has none."""
    folder_at = {place.path: folder for folder, place in places.items() if place.path}
    if len(folder_at) > 1 and all(may_be_shard(path[-1]) for path in folder_at):
        raise InputError(f"{names.examples(list(folder_at.values()))} may be classes or shards. {REMEDY}")
    first_named: dict[str, Path] = {}
    for path, folder in folder_at.items():
        namesake = first_named.setdefault(path[-1], path)
        if namesake != path:
            raise InputError(f"'{folder_at[namesake]}' and '{folder}' may be one class or two. {REMEDY}")
        for outer in (path[:depth] for depth in range(1, len(path))):
            if outer in folder_at:
                raise InputError(f"'{folder_at[outer]}' holds images, and so does '{folder}' in it. {REMEDY}")
    return {folder: place.path[-1] if place.path else "" for folder, place in places.items()}


def _unwrapped(folder: str, is_shard: bool) -> Place:
    """An archive with folders inside is only a wrapper. One without is a class, unless it is a shard."""
    parts = list(filter(None, unicodedata.normalize("NFC", folder).split("/")))  # macOS decomposes accents
    split, path = "", []
    for depth, name in enumerate(parts, 1):
        stem = names.without_archive_suffix(name)
        if is_shard if depth == len(parts) else stem != name or is_named_shard(name):
            split = names.split_in(stem) or split
        else:
            path.append(stem)
    return Place(split, tuple(path))


def _tree(paths: Iterable[Path]) -> dict[Path, set[str]]:
    """The names in each folder."""
    tree = defaultdict[Path, set[str]](set)
    for path in paths:
        for depth, name in enumerate(path):
            tree[path[:depth]].add(name)
    return dict(tree)


def _without_shared_ends(paths: dict[str, Path]) -> dict[str, Path]:
    while True:
        tree = _tree(paths.values())
        inner = {path for path in paths.values() if path and not _SPLIT.fullmatch(path[-1])}
        alone = all(len(path) > 1 and len(tree[path[:-1]]) == 1 for path in inner)
        ends = {path[-1] for path in inner}
        outer = {tuple(name for name in path[:-1] if not _SPLIT.fullmatch(name)) for path in inner}
        if not (alone and len(ends) == 1 and len(inner) > 1 and (len(outer) > 1 or ends == {"images"})):
            return paths
        paths = {folder: path[:-1] if path in inner else path for folder, path in paths.items()}


def _parted(paths: dict[str, Path]) -> dict[str, Path]:
    """cat_train, cat_test, dog_train and dog_test are two classes, since each has several splits."""
    parted, splits = {}, defaultdict[str, set[str]](set)
    for folder, path in paths.items():
        match = _JOINED.fullmatch(path[-1]) if path else None
        if not match:
            return paths
        name, split = match["before"] or match["after"], match["last"] or match["first"]
        parted[folder] = (*path[:-1], split, name)
        splits[name].add(split)
    return parted if len(splits) > 1 and min(map(len, splits.values())) > 1 else paths


def _without_splits(path: Path, split: str, tree: dict[Path, set[str]]) -> Place:
    kept = []
    for depth, name in enumerate(path):
        match = _SPLIT.fullmatch(name)
        if match and _is_split(match, path[:depth], bool(split), tree):
            split = names.split_name(match[2])
        else:
            kept.append(name)
    return Place(split, tuple(kept))


def _is_split(name: re.Match[str], parent: Path, in_split: bool, tree: dict[Path, set[str]]) -> bool:
    """A class may be called train, or freight train. The folders around it tell."""
    beside, inside = tree[parent] - {name[0]}, tree.get((*parent, name[0]), ())
    if len(inside) > 1 or (inside and not name[1]):
        return True
    if in_split:  # unpacking test.zip into a folder of its own gives test/test
        return not beside and parent[-1:] == (name[0],)
    if not beside:
        return not name[1]
    partners = [
        other
        for other in beside
        if (match := _SPLIT.fullmatch(other)) and match[1].lower() == name[1].lower()
    ]
    return len(partners) == len(beside) or any((*parent, other) in tree for other in partners)
