"""Files that are the shards of one array."""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import names
from dr_dask.sources.arrays import members
from dr_dask.sources.arrays.items import Shard
from dr_dask.store.location import Location

OPEN_AT_ONCE = 16


def shards_of(source: Location, files: list[Location], job: Job, own_labels: bool) -> list[Shard]:
    """The training split first, and otherwise in the natural order of the files' names."""
    if len(files) == 1:
        return members.shards_in(files[0], job, own_labels)
    from dr_dask.sources.tables.content import in_order, split_of

    shared = posixpath.commonprefix([file.url for file in files]).rfind("/") + 1
    by_path = {file.url[shared:]: file for file in files}
    paths = in_order(by_path)
    if source.exists():
        _refuse_other_folders(source, paths)

    def shards_in(path: str) -> list[Shard]:
        found = members.shards_in(by_path[path], job, own_labels)
        return [replace(shard, split=shard.split or split_of(path)) for shard in found]

    with ThreadPoolExecutor(OPEN_AT_ONCE) as pool:
        return members.training_first([shard for some in pool.map(shards_in, paths) for shard in some])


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
