"""Labels from the folders that hold the images.

An image's class is the name of its folder. Folders that say nothing about the class are looked through:
those named for a split (train, test), and an innermost one that every class has (n01/images, n02/images).
Images that lie directly in a split or in a numbered shard have no class.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse

from dr_dask.errors import InputError
from dr_dask.sources import names

_SPLIT = re.compile(
    r"(.+[ _-])?(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|pred)([ _-]?(set|data|images|\d+))?",
    re.IGNORECASE,
)
_SHARD = re.compile(r"(.*[ _.-])?((shard|part|chunk|batch)[ _.-]?\d+|000\d+)(-of-\d+)?", re.IGNORECASE)
_REMEDY = (
    "Say which folder is the class: --label-pattern '([^/]+)/[^/]+$' takes the innermost,"
    " '^([^/]+)/' the outermost and '^(.+)/' the whole path."
)

Path = tuple[str, ...]


def classes_of(folders: Iterable[str]) -> dict[str, str]:
    """The class of each folder that holds images, or "" where it has none."""
    every = {folder: _through_archives(folder) for folder in sorted(set(folders))}
    bare = _bare_splits(set(every.values()))
    paths = {folder: path for folder, path in every.items() if path not in bare}
    paths = _without_splits(_without_shared_ends(paths))
    _refuse_ambiguity(paths)
    return dict.fromkeys(every, "") | {folder: path[-1] for folder, path in paths.items()}


def _through_archives(folder: str) -> Path:
    """An archive with folders inside is only a wrapper. One without is a class, unless it is a shard."""
    *outer, inner = unicodedata.normalize("NFC", folder).split("/")  # macOS decomposes accents
    above, name = tuple(filterfalse(names.is_archive, outer)), names.without_archive_suffix(inner)
    return (above or ("",)) if name != inner and _SHARD.fullmatch(name) else (*above, name)


def _bare_splits(paths: set[Path]) -> set[Path]:
    """Splits that hold images and no classes: test beside train/cat, or only train and test."""
    innermost = [_SPLIT.fullmatch(path[-1]) for path in paths]
    kinds = {split[2].lower() for split in innermost if split}
    if all(innermost) and len(kinds) > 1 and len({_stem(path)[:-1] for path in paths}) == 1:
        return paths
    split_parents = {
        path[:depth]
        for path in paths
        for depth, name in enumerate(path[:-1])
        if _SPLIT.fullmatch(name) and name != path[-1]
    }
    children = Counter(path[:-1] for path in paths)
    return {
        path
        for path in paths
        if _SPLIT.fullmatch(path[-1])
        and (_stem(path) if children[path[:-1]] == 1 else path)[:-1] in split_parents
    }


def _stem(path: Path) -> Path:
    """Unpacking test.zip into a folder of its own gives test/test."""
    return path[:-1] if path[-2:-1] == path[-1:] else path


def _without_shared_ends(paths: dict[str, Path]) -> dict[str, Path]:
    while len({path[-1] for path in paths.values()}) == 1 and _outer_folders_differ(paths.values()):
        paths = {folder: path[:-1] for folder, path in paths.items()}
    return paths


def _outer_folders_differ(paths: Iterable[Path]) -> bool:
    outer = {tuple(name for name in path[:-1] if not _SPLIT.fullmatch(name)) for path in paths}
    return len(outer) > 1 and all(outer)


def _without_splits(paths: dict[str, Path]) -> dict[str, Path]:
    """A class may itself be called train, so an innermost name is a split only if every innermost name is."""
    inner_splits = all(len(path) > 1 and _SPLIT.fullmatch(path[-1]) for path in paths.values())
    trimmed = {folder: path[:-1] if inner_splits else path for folder, path in paths.items()}
    return {
        folder: (*(name for name in path[:-1] if not _SPLIT.fullmatch(name)), path[-1])
        for folder, path in trimmed.items()
    }


def _refuse_ambiguity(paths: dict[str, Path]) -> None:
    folder_at = {path: folder for folder, path in paths.items()}
    first_named: dict[str, Path] = {}
    for path, folder in folder_at.items():
        namesake = first_named.setdefault(path[-1], path)
        if namesake != path:
            raise InputError(f"'{folder_at[namesake]}' and '{folder}' may be one class or two. {_REMEDY}")
        for outer in (path[:depth] for depth in range(1, len(path))):
            if outer in folder_at:
                raise InputError(
                    f"'{folder_at[outer]}' holds images, and so does '{folder}' in it. {_REMEDY}"
                )
