"""Which numbered archives and folders are shards, and so no classes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from dr_dask.errors import InputError
from dr_dask.sources import names

_NUMBERED = re.compile(r"(.*?)\d+(-of-\d+)?")
_CLASS = re.compile(r"n\d{8}|(.*[ _.-])?(class|label|category)[ _.-]?\d+", re.IGNORECASE)
_SHARD = re.compile(r"(.*[ _.-])?(shard|chunk)[ _.-]?\d+|.*\d-of-\d+", re.IGNORECASE)
_PART = re.compile(r"(.*[ _.-])?(part|batch|fold|split|subset|images)[ _.-]?\d+", re.IGNORECASE)
_PADDED = re.compile(r"(.*[ _.-])?(000\d+|0\d{4,})")
_ROLL = re.compile(r"[1-9]\d\d[A-Z_][A-Z0-9_]{4}")
"""A camera's own folders, such as 100CANON."""
_COUNTED = re.compile(r".+[ _.-]\d+|.*\d{4}")


def is_named_shard(name: str) -> bool:
    return bool(_SHARD.fullmatch(name))


def may_be_shard(name: str) -> bool:
    return bool(_PART.fullmatch(name) or _ROLL.fullmatch(name))


def split_of_table(path: str) -> str:
    """As `datasets` names them: data/NAME-00000-of-00002.parquet, or NAME/data-00000-of-00002.arrow."""
    parts = path.split("/")
    depth = next((depth for depth, name in enumerate(parts) if names.is_columnar(name)), None)
    if depth is None:
        return ""
    known = next(filter(None, map(names.split_in, parts[depth::-1])), "")
    numbered = re.match(r"(\w+)-\d+-of-\d+", parts[depth])
    if known or not numbered:
        return known
    return numbered[1] if numbered[1] != "data" else "/".join(parts[:depth])


def shards_among(
    folders: Iterable[str], has_index: Callable[[str], bool] = lambda _: False, companions: bool = False
) -> set[str]:
    """Those whose names differ only in a number are judged together.

    `has_index` tells whether a _stats.json or a Parquet file lies beside one, and `companions` whether
    samples have files besides their images.
    """
    families = defaultdict[tuple[str, str, bool], list[str]](list)
    for folder in sorted(folders):
        if (numbered := _NUMBERED.fullmatch(_stem(folder))) and not _CLASS.fullmatch(numbered[0]):
            families[folder.rpartition("/")[0], numbered[1], names.is_archive(folder)].append(folder)
    judged = (family for family in families.values() if _are_shards(family, has_index, companions))
    return {folder for family in judged for folder in family}


def _stem(folder: str) -> str:
    return names.without_archive_suffix(folder.rpartition("/")[2])


def _are_shards(family: list[str], has_index: Callable[[str], bool], companions: bool) -> bool:
    def named(*patterns: re.Pattern[str]) -> bool:
        return any(pattern.fullmatch(_stem(folder)) for folder in family for pattern in patterns)

    if names.is_archive(family[0]):
        are = companions or named(_SHARD, _PART, _PADDED) or bool(names.split_in(_stem(family[0])))
        may_be = named(_COUNTED)
    else:
        are, may_be = named(_SHARD) or (companions and named(_PART, _PADDED)), named(_PART)
    if are or (len(family) > 1 and has_index(family[0])):
        return True
    if may_be and len(family) > 1:
        raise InputError(
            f"{names.examples(family)} may be classes or shards. For classes give "
            r"--label-pattern '([^/.]+)[^/]*/[^/]+$'; for shards give --labels FILE or --label-column none."
        )
    return False
