"""Rows on another scale than those that a model was fitted to, whose neighbours would mean nothing."""

from collections.abc import Iterable, Sequence

import numpy as np

from dr_dask.core.magnitudes import SAMPLE, are_apart, magnitudes
from dr_dask.core.reducers import reducer
from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.pipeline.saved import SavedModel
from dr_dask.progress import log
from dr_dask.store.schema import Dataset


def of(dataset: Dataset) -> list[float]:
    return magnitudes(dataset.sample(SAMPLE))


def check_test(job: Job, test: Dataset, training: Dataset, known: Sequence[float]) -> None:
    """Bytes against bytes may only be very dark pictures."""
    if _matters(job.metric, job.methods) and are_apart(own := of(test), known):
        _tell(_words("test", own, "training", known), is_sure={test.dtype, training.dtype} != {"uint8"})


def check_new(saved: SavedModel, rows: np.ndarray) -> None:
    """Bytes against floats are surely a slip. Rows of the same kind may only be unusual."""
    own, known = magnitudes(rows), saved.record.get("magnitudes", [])
    if _matters(saved.setting["metric"], [saved.method]) and are_apart(own, known):
        is_sure = is_recast(saved, rows)
        otherwise = f" If they are, give them as {saved.record['dtype']}." * is_sure
        _tell(_words("new", own, "stored", known) + otherwise, is_sure)


def is_recast(saved: SavedModel, rows: np.ndarray) -> bool:
    return (rows.dtype == np.uint8) != (saved.record["dtype"] == "uint8")


def _matters(metric: str, methods: Iterable[str]) -> bool:
    """A cosine is the same on any scale, unless a mean is first taken off."""
    return metric != "cosine" or any(reducer(method).fit for method in methods)


def _tell(words: str, is_sure: bool) -> None:
    if is_sure:
        raise InputError(words)
    log.warning("%s", words)


def _words(name: str, own: Sequence[float], other_name: str, other: Sequence[float]) -> str:
    return (
        f"The {name} rows are on another scale: their values reach {own[1]:.3g}, and those of the "
        f"{other_name} rows {other[1]:.3g}. They must be scaled as those were."
    )
