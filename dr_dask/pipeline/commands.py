"""Each command, from a job to its record. The stages are imported while the workers start."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dr_dask.cluster import Pool
from dr_dask.core.reducers import PRINCIPAL, reducer
from dr_dask.errors import InputError
from dr_dask.options.fields import flag
from dr_dask.options.job import Job
from dr_dask.pipeline.intake import Given, for_test
from dr_dask.pipeline.session import Command, execute
from dr_dask.planning.resources import Resources
from dr_dask.progress import log
from dr_dask.secrets import redacting
from dr_dask.stages.context import Context
from dr_dask.store import history
from dr_dask.store.location import Location
from dr_dask.store.record import Record, read_record

if TYPE_CHECKING:
    from dr_dask.planning.costs import Plan
    from dr_dask.store.schema import Shape


def run(job: Job, given: Given) -> Record:
    _check_test(job, given)
    return execute(
        job, given, Command("run", partial(_stages, "run"), partial(_announce, job), need_labels=True)
    )


def _check_test(job: Job, given: Given) -> None:
    if (job.test_labels or given.test_labels is not None) and not job.test:
        raise InputError("--test-labels labels the rows of --test. Give that too, or use --labels.")
    if job.test and given.test is None and not _exists(job.test):
        raise InputError(f"{Location.of(job.test)} does not exist. Check the path of --test.")


def _exists(source: str) -> bool:
    from dr_dask.sources.names import has_wildcard

    return has_wildcard(source) or Location.of(source).exists()


@redacting()
def plan(job: Job, given: Given) -> "Plan":
    from dr_dask.sources.source import open_source

    _check_test(job, given)
    if job.test:
        with open_source(for_test(job, given), given.test, given.test_labels, need_labels=False) as test:
            job = job.model_copy(update={"queries": min(job.queries or test.shape.rows, test.shape.rows)})
    with Pool(job) as pool, open_source(job, given.data, given.labels) as source:
        return _plan(job, source.shape, pool.resources)


def ingest(job: Job, given: Given) -> Record:
    return execute(job, given, Command("ingest", lambda *_: {"results": None}))


def reduce(job: Job, given: Given) -> Record:
    _one_setting(job)
    if job.model:
        return execute(job, given, _with_model("reduce", job))
    method = job.method or PRINCIPAL
    job = job.model_copy(
        update={"methods": (method,), "dims": job.dims or ("95%",), "fit": "all-rows", "repeats": 1}
    )
    stages, announce = partial(_stages, "reduce", None), partial(_announce, job, validated=False)
    return execute(job, given, Command("reduce", stages, announce, need_labels=reducer(method).uses_labels))


def predict(job: Job, given: Given) -> Record:
    _one_setting(job)
    return execute(job, given, _with_model("predict", job))


def _with_model(name: str, job: Job) -> Command:
    """The model's folder may be read-only, so nothing holds it. A pruned model gives way to the new one."""
    from dr_dask.pipeline.saved import SavedModel
    from dr_dask.store.group_names import plain_recipe

    folder = Location.of(str(job.model))
    saved = SavedModel.of(folder, history.published(folder), job.method, job.dims[0] if job.dims else None)
    if name == "reduce":
        _agree_with_model(job, saved.options)

    def successor() -> Command | None:
        is_kept = saved.record["folder"] in read_record(saved.folder).get("kept", [saved.record["folder"]])
        return None if is_kept else _with_model(name, job)

    recipe = saved.record["recipe"] if name == "predict" else plain_recipe(saved.record["recipe"])
    return Command(
        name,
        partial(_stages, name, saved),
        recipe=recipe,
        inputs=[saved.key, saved.dataset.key] if name == "predict" else saved.key,
        successor=successor,
    )


def _stages(command: str, *arguments: Any) -> dict[str, Any]:
    return import_module(f"dr_dask.pipeline.{command}").stages(*arguments)


def _plan(job: Job, shape: "Shape", resources: Resources, validated: bool = True) -> "Plan":
    from dr_dask.planning import costs

    if validated:
        job = job.for_rows(bool(shape.classes or job.labels or job.label_pattern), shape.dtype == "uint8")
    return costs.plan(job, shape, resources, validated)


def _announce(job: Job, ctx: Context, shape: "Shape", validated: bool = True) -> None:
    for line in str(_plan(job, shape, ctx.pool.resources, validated)).splitlines():
        log.info("%s", line)
    ctx.pool.chores = [partial(import_module, "dr_dask.pipeline.run")]


def _one_setting(job: Job) -> None:
    for name, one in (("dims", "one number or one rule"), ("vote", "one number"), ("precision", "one type")):
        if len(getattr(job, name) or ()) > 1:
            raise InputError(f"Give {flag(name)} {one}. To compare several, use `dr-dask run`.")


def _agree_with_model(job: Job, saved: dict[str, Any]) -> None:
    asked = job.model_dump(mode="json", exclude_unset=True)
    for name, value in saved.items():
        if asked.get(name, value) != value:
            raise InputError(
                f"The model in {job.model} was made with another {flag(name)}. Leave that option out."
            )
