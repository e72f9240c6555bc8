"""The commands as Python functions, with a keyword for each flag.

`data` is a path, a URL, a job file, or a NumPy, Dask or Zarr array of rows or images; with an array, `labels`
may be an array too. Beside a job file, `source=` overrides the file's. Without `out`, results go to a
temporary folder that lasts as long as this process. The caller's `distributed.Client` does the work where
there is one. Failures raise `DrDaskError`, and mistakes in the input `InputError`.
"""

import atexit
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from dr_dask import alarms, arguments, progress
from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.options.signatures import with_options
from dr_dask.pipeline import commands
from dr_dask.pipeline.intake import Given
from dr_dask.results import Results
from dr_dask.sample import ARCHIVE
from dr_dask.secrets import redacting
from dr_dask.store import history
from dr_dask.store.location import Location
from dr_dask.store.record import Record

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from dr_dask.planning.costs import Plan

    Source = str | os.PathLike[str] | ArrayLike | None

Path = str | os.PathLike[str]
T = TypeVar("T")

may_use_temporary_folder = ContextVar("may_use_temporary_folder", default=True)
"""Not for the command, whose results would be gone when it ends."""
DEMO_OUT = "dr-dask-demo"
_ARRAY = "(array)"
"""Stands in the job for a test set that is in memory."""


@with_options
def run(data: "Source" = None, out: Path | None = None, **options: Any) -> Results:
    """Compare methods and dimensions by their neighbours' accuracy or recall, and write the report."""
    return _call("run", _publishing(commands.run), data, out=out, **options)


@with_options
def plan(data: "Source" = None, **options: Any) -> "Plan":
    """What `run` would do: rows, memory per worker, disk, tasks and a rough time. Writes nothing."""
    return _call("plan", commands.plan, data, **options)


@with_options
def ingest(data: "Source" = None, out: Path | None = None, **options: Any) -> Results:
    """Store the source as a Zarr array, and nothing more."""
    return _call("ingest", _publishing(commands.ingest), data, out=out, **options)


@with_options
def reduce(data: "Source" = None, out: Path | None = None, **options: Any) -> Results:
    """Write the reduced rows: by `method` (pca) at `dims` (95%), or by a stored `model`."""
    return _call("reduce", _publishing(commands.reduce), data, out=out, **options)


@with_options
def predict(model: Path | Results, data: "Source" = None, out: Path | None = None, **options: Any) -> Results:
    """Find each new row's nearest rows among those stored in the output folder `model`."""
    folder = arguments.model_folder(model)

    def with_model(job: Job, given: Given) -> Record:
        return commands.predict(job.model_copy(update={"model": folder}), given)

    return _call("predict", _publishing(with_model), data, out=out, **options)


@with_options
def demo(out: Path | None = None, **options: Any) -> Results:
    """Run the whole job on 3,000 Fashion-MNIST images that come with the package."""
    return _call("demo", _publishing(commands.run), ARCHIVE, out=DEMO_OUT if out is None else out, **options)


def status(out: Path | Results) -> dict[str, Any]:
    """The `state` of the last or current run in an output folder, the `published` run, and the `history`."""
    return history.status(Location.of(out))


def open(out: Path, run: str | None = None) -> Results:
    """The results last published in an output folder, or those of an earlier `run` that it has kept."""
    return Results(out, history.published(Location.of(out), run))


@redacting()
def export(model: Path | Results, file: Path) -> str:
    """Write the delivered model by the file's extension: .npz, .onnx or .faiss. Returns the file's path."""
    return (model if isinstance(model, Results) else open(model)).export(file)


def _call(command: str, work: Callable[[Job, Given], T], data: Any, /, **options: Any) -> T:
    level = logging.WARNING if options.pop("quiet", False) else logging.INFO
    with redacting(), progress.showing(level), arguments.taking_cluster(options):
        held = _take_test_arrays(options)
        job, given = arguments.job_and_arrays(command, data, options)
        if any(hasattr(rows, "to_dask_array") for rows in (given.data, held.get("test"))):
            raise InputError(
                "Give a Dask DataFrame as the path of its files, which keeps its columns' names, "
                "or as frame.to_dask_array(lengths=True)."
            )
        return work(job, given._replace(**held))


def _take_test_arrays(options: dict[str, Any]) -> dict[str, Any]:
    held, labels = {}, options.get("test_labels")
    if not isinstance(options.get("test"), str | os.PathLike | None):
        held["test"], options["test"] = options["test"], _ARRAY
    if not arguments.name_files(labels, source_is_path=not held) and labels is not None:
        held["test_labels"] = options.pop("test_labels")
    return held


def _publishing(command: Callable[[Job, Given], Record]) -> Callable[[Job, Given], Results]:
    def publish(job: Job, given: Given) -> Results:
        out = job.out or _temporary_folder()
        results = Results(out, command(job.model_copy(update={"out": out}), given))
        alarms.check(job, results)
        return results

    return publish


def _temporary_folder() -> str:
    """It outlives the Results, whose lazy arrays may still be read."""
    if not may_use_temporary_folder.get():
        raise InputError("Say where the results go, with --out DIR.")
    folder = tempfile.mkdtemp(prefix="dr-dask-results-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
