"""Which of a file's arrays are the rows, and which describe them."""

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.arrays import formats
from dr_dask.sources.arrays.lazy import LazyArray
from dr_dask.sources.arrays.shards import Shard
from dr_dask.store.location import Location


def shards_in(file: Location, job: Job) -> list[Shard]:
    stamp, found = formats.stamp_of(file), formats.arrays_in(file)
    array = found.get("") or found.get("images") or found.get("features")
    if not array:
        raise InputError(f"{file} holds no array called images or features. Save the rows under such a name.")
    columns = {role: found[name] for role, name in (("label", "labels"), ("id", "names")) if name in found}
    return [Shard(array, str(file), stamp, columns)]


def labels_in(file: Location, job: Job) -> list[LazyArray]:
    found = formats.arrays_in(file)
    array = found.get("") or found.get("labels")
    if not array:
        raise InputError(f"{file} holds no array called labels. Save the labels under that name.")
    return [array]
