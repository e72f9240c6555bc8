"""The commands as Python functions, with a keyword for each flag.

`data` is a path, a URL, a job file, or a NumPy, Dask or Zarr array of rows or images; with an array, `labels`
may be an array too. Beside a job file, `source=` overrides the file's. The caller's `distributed.Client` does
the work where there is one. Failures raise `DrDaskError`, and mistakes in the input `InputError`.
"""

import os
from typing import TYPE_CHECKING, Any

from dr_dask import progress
from dr_dask.errors import BelowError, InputError
from dr_dask.job import Job
from dr_dask.options import make_job
from dr_dask.pipeline import commands
from dr_dask.pipeline.session import Given
from dr_dask.results import Results
from dr_dask.store import history
from dr_dask.store.location import Location

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from dr_dask.planning import Plan

    Source = str | os.PathLike[str] | ArrayLike | None

Path = str | os.PathLike[str]
DEMO_OUT = "dr-dask-demo"


def run(data: "Source" = None, /, out: Path | None = None, **options: Any) -> Results:
    """Compare methods and dimensions by cross-validated 1-NN accuracy, and write the report."""
    return _perform("run", *_job("run", data, out=out, **options))


def plan(data: "Source" = None, /, **options: Any) -> "Plan":
    """What `run` would do: rows, memory per worker, disk, tasks and a rough time. Writes nothing."""
    with progress.showing():
        return commands.plan(*_job("plan", data, **options))


def ingest(data: "Source" = None, /, out: Path | None = None, **options: Any) -> Results:
    """Store the source as a Zarr array, and nothing more."""
    return _perform("ingest", *_job("ingest", data, out=out, **options))


def reduce(data: "Source" = None, /, out: Path | None = None, **options: Any) -> Results:
    """Write the reduced rows: by `method` (pca) at `dims` (95%), or by a stored `model`."""
    return _perform("reduce", *_job("reduce", data, out=out, **options))


def predict(
    model: Path | Results, data: "Source" = None, /, out: Path | None = None, **options: Any
) -> Results:
    """Find each new row's nearest rows among those stored in the output folder `model`."""
    job, given = _job("predict", data, out=out, **options)
    return _perform("predict", job.model_copy(update={"model": os.fspath(model)}), given)


def demo(out: Path | None = None, **options: Any) -> Results:
    """Run the whole job on 3,000 Fashion-MNIST images that come with the package."""
    from dr_dask.sample import ARCHIVE

    job = make_job("demo", ARCHIVE, {"out": out or DEMO_OUT, **options})
    return _perform("run", job, Given())


def status(out: Path | Results) -> dict[str, Any]:
    """The `state` of the last or current run in an output folder, the `published` run, and the `history`."""
    return history.status(Location.of(out))


def open(out: Path) -> Results:
    """The results last published in an output folder."""
    return Results(out, history.published(Location.of(out)))


def _job(command: str, positional: Any, /, **options: Any) -> tuple[Job, Given]:
    if positional is None:
        positional = options.pop("source", None)
    data = None if positional is None or _is_path(positional) else positional
    labels = options.get("labels")
    files = _is_path(labels) or (data is None and isinstance(labels, list | tuple))
    given = Given(data, None if files else options.pop("labels", None))
    job = make_job(command, None if data is not None else positional, options)
    if data is None and not job.source:
        raise InputError("Give a SOURCE: images, archives, a table, an array, or a job file that names one.")
    return job, given


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _perform(command: str, job: Job, given: Given) -> Results:
    with progress.showing():
        record = getattr(commands, command)(job, given)
    results = Results(job.out or "", record)
    best = max(record.get("best", {}).values(), default=None)
    if job.fail_below is not None and best is None:
        raise BelowError(
            "--fail-below needs an accuracy, and these rows have no labels to give one.", results
        )
    if job.fail_below is not None and best is not None and best < job.fail_below:
        raise BelowError(
            f"The best accuracy, {best:.2f}%, is below --fail-below {job.fail_below:g}.", results
        )
    return results
