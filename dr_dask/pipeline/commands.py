"""Each command, from a job to its record. The stages are imported while the workers start."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dr_dask.cluster import Pool
from dr_dask.errors import InputError
from dr_dask.options.fields import flag
from dr_dask.options.job import Job
from dr_dask.pipeline.session import Command, Given, execute
from dr_dask.progress import log
from dr_dask.secrets import redacting
from dr_dask.stages.context import Context
from dr_dask.store.record import Record, read_record

if TYPE_CHECKING:
    from dr_dask.planning.costs import Plan
    from dr_dask.store.schema import Shape


def run(job: Job, given: Given) -> Record:
    return execute(job, given, Command("run", partial(_stages, "run"), _announce, need_labels=True))


@redacting()
def plan(job: Job, given: Given) -> "Plan":
    from dr_dask.planning import costs
    from dr_dask.sources.source import open_source

    with Pool(job) as pool, open_source(job, *given) as source:
        return costs.plan(job, source.shape, pool.resources)


def ingest(job: Job, given: Given) -> Record:
    return execute(job, given, Command("ingest", lambda *_: {"results": None}))


def reduce(job: Job, given: Given) -> Record:
    _one_dimension(job)
    if job.model:
        return execute(job, given, _with_model("reduce", job))
    method = job.method or "pca"
    job = job.model_copy(update={"methods": (method,), "dims": job.dims or ("95%",), "fit": "all-rows"})
    stages, announce = partial(_stages, "reduce", None), partial(_announce, validated=False)
    return execute(job, given, Command("reduce", stages, announce, need_labels=method == "lda"))


def predict(job: Job, given: Given) -> Record:
    _one_dimension(job)
    return execute(job, given, _with_model("predict", job))


def _with_model(name: str, job: Job) -> Command:
    """The model's folder may be read-only, so nothing holds it. A pruned model gives way to the new one."""
    from dr_dask.pipeline.stored import Stored

    stored = Stored.of(job)
    if name == "reduce":
        _agree_with_model(job, stored.options)

    def successor() -> Command | None:
        is_kept = stored.record["folder"] in read_record(stored.folder).get("kept", [stored.record["folder"]])
        return None if is_kept else _with_model(name, job)

    recipe = stored.record["recipe"]
    return Command(
        name,
        partial(_stages, name, stored),
        recipe=recipe,
        inputs=[stored.key, stored.dataset.key] if name == "predict" else stored.key,
        arrange=partial(_by_name, recipe=recipe),
        successor=successor,
    )


def _stages(command: str, *arguments: Any) -> dict[str, Any]:
    return import_module(f"dr_dask.pipeline.{command}").stages(*arguments)


def _announce(ctx: Context, shape: "Shape", validated: bool = True) -> None:
    from dr_dask.planning import costs

    for line in str(costs.plan(ctx.job, shape, ctx.pool.resources, validated)).splitlines():
        log.info("%s", line)


def _one_dimension(job: Job) -> None:
    if job.dims and len(job.dims) > 1:
        raise InputError("Give --dims one number or one rule. To compare several, use `dr-dask run`.")


def _agree_with_model(job: Job, stored: dict[str, Any]) -> None:
    asked = job.model_dump(mode="json", exclude_unset=True)
    for name, value in stored.items():
        if asked.get(name, value) != value:
            raise InputError(
                f"The model in {job.model} was made with another {flag(name)}. Leave that option out."
            )


def _by_name(given: Given, recipe: dict[str, Any]) -> Given:
    """A DataFrame's columns in the order of the stored table's."""
    if not hasattr(given.data, "columns") or not recipe.get("table", {}).get("named"):
        return given
    from dr_dask.sources.tables import TableLayout, names

    own = {names.key(str(column)): column for column in given.data.columns}
    needed = TableLayout.from_json(recipe["table"]).feature_names
    if absent := [name for name in needed if names.key(name) not in own]:
        raise InputError(
            f"The stored model needs columns that this DataFrame lacks: {names.listed(absent)}. "
            "Add them, or save the table and give its path."
        )
    return given._replace(data=given.data[[own[names.key(name)] for name in needed]])
