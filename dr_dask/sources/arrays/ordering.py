"""Files that are the shards of one array."""

import posixpath
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import names
from dr_dask.sources.arrays import members
from dr_dask.sources.arrays.shards import Shard
from dr_dask.store.location import Location

OPEN_AT_ONCE = 16


def natural(file: Location) -> list[str | int]:
    """Sorts part-2 before part-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", file.url))]


def shards_of(source: Location, files: Iterable[Location], job: Job, own_labels: bool) -> list[Shard]:
    """In the natural order of the files' names. Where the files hold splits, the training rows come first."""
    files = sorted(files, key=natural)
    if len(files) == 1:
        return members.shards_in(files[0], job, own_labels)
    shared = len(posixpath.commonprefix([file.url for file in files]).rpartition("/")[0])
    if source.exists():
        _refuse_other_folders(source, [file.url[shared + 1 :] for file in files])
    with ThreadPoolExecutor(OPEN_AT_ONCE) as pool:
        held = list(pool.map(lambda file: members.shards_in(file, job, own_labels), files))
    shards = sorted((shard for some in held for shard in some), key=lambda shard: members.rank(shard.split))
    for file, some in zip(files, held, strict=True):
        for shard in some:
            shard.split = shard.split or names.split_in(file.url[shared:])
    return shards


def _refuse_other_folders(source: Location, paths: list[str]) -> None:
    """Folders that differ by more than a number or a split hold classes, or other kinds of array."""
    kinds = {
        re.sub(rf"(?i)\d+|{names.SPLIT_WORD}", "", folder): folder for folder in map(posixpath.dirname, paths)
    }
    if len(kinds) > 1:
        raise InputError(
            f"The arrays in {source} lie in unlike folders, such as {names.examples(kinds.values())}. "
            "Each file would be read as a shard of many rows, and its folder would give no label.\n"
            "Give the shards as a glob in quotes. If each file is one sample, stack them into one array."
        )
