"""A Python caller's arguments, sorted into a Job and the arrays that stand in for paths."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from dr_dask.errors import InputError
from dr_dask.options.commands import make_job
from dr_dask.options.job import Job
from dr_dask.pipeline.intake import Given

_COLUMN_OPTIONS = ("label_column", "id_column", "group_column")


def job_and_arrays(command: str, source: Any, options: dict[str, Any]) -> tuple[Job, Given]:
    if source is None:
        source = options.pop("source", None)
    if hasattr(options.get("out"), "__len__") and not _is_path(options["out"]):
        raise InputError("The second argument is the output folder. Give labels as labels=.")
    if _are_paths(source):
        raise InputError("Give one source. For several files, that is a glob or their folder.")
    source = _zarr_path(source) or source
    data = None if source is None or _is_path(source) else source
    labels = None if name_files(options.get("labels"), data is None) else options.pop("labels", None)
    job = make_job(command, source if data is None else None, options)
    if data is None and not job.source:
        raise InputError("Give a SOURCE: images, archives, a table, an array, or a job file that names one.")
    if data is not None and not job.labels and (unused := [n for n in _COLUMN_OPTIONS if getattr(job, n)]):
        raise InputError(
            f"{unused[0]} is for table files: every column of an array or a DataFrame is a feature. "
            "Give the features alone, with labels=; or save the table and give its path."
        )
    return job, Given(data, labels)


def model_folder(model: Any) -> str:
    if not _is_path(model) or not os.fspath(model).strip():
        raise InputError("`predict` first takes the folder that holds the model, and then the new rows.")
    return os.fspath(model)


def taking_cluster(options: dict[str, Any]) -> AbstractContextManager[Any]:
    """Where `cluster` is a Client or a cluster object, it is taken from the options and used meanwhile."""
    cluster, distributed = options.get("cluster"), sys.modules.get("distributed")
    if distributed and isinstance(cluster, distributed.Client):
        return options.pop("cluster").as_current()
    return _connected(options.pop("cluster")) if hasattr(cluster, "scheduler_address") else nullcontext()


@contextmanager
def _connected(cluster: Any) -> Iterator[None]:
    """Its address alone would lose its TLS keys, and the size to which it adapts."""
    from distributed import Client

    with Client(cluster, set_as_default=False) as client, client.as_current():
        yield


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _are_paths(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(map(_is_path, value))


def name_files(labels: Any, source_is_path: bool) -> bool:
    """A list of strings names files beside a path, and classes beside an array."""
    return _is_path(labels) or (_are_paths(labels) and (source_is_path or not isinstance(labels[0], str)))


def _zarr_path(source: Any) -> str | None:
    zarr = sys.modules.get("zarr")
    if not zarr or not isinstance(source, zarr.Group):
        return None
    if url := getattr(source.store, "url", None):  # a group of `Results`
        return f"{url}/{source.path}".rstrip("/")
    if not isinstance(source.store, zarr.storage.LocalStore):
        raise InputError("Give this Zarr group's URL; or its array of rows, with labels=.")
    return str(source.store.root / source.path)
