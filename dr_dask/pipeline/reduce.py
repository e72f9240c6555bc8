"""`reduce`: the reduced rows of a whole collection, by a model fitted to it or by a saved one."""

from dataclasses import replace
from typing import Any

from dr_dask.core.reducers import reducer
from dr_dask.core.votes import Ballot
from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.pipeline import scales
from dr_dask.pipeline.adoption import adopt
from dr_dask.pipeline.intake import Intake
from dr_dask.pipeline.saved import SavedModel
from dr_dask.progress import log
from dr_dask.stages import coding
from dr_dask.stages.context import Context
from dr_dask.stages.fit import Models, fit
from dr_dask.stages.folded import Folded
from dr_dask.stages.results import models
from dr_dask.stages.results.export import export
from dr_dask.stages.results.group import ResultsGroup
from dr_dask.stages.results.models import Delivered
from dr_dask.store.location import Location
from dr_dask.store.record import read_record
from dr_dask.store.schema import Dataset


def stages(
    saved: SavedModel | None, job: Job, ctx: Context, intake: Intake, folder: Location
) -> dict[str, Any]:
    dataset = intake.dataset
    if job.vote[0] > dataset.rows:
        raise InputError(f"--vote {job.vote[0]:,} needs as many rows, and there are {dataset.rows:,}.")
    with ctx.timed("fit"):
        fitted, delivered = adopt(ctx, job, saved, dataset) if saved else _fit(ctx, job, dataset)
    with ctx.timed("results"):
        delivered = delivered.keeping(dataset)
        group = ResultsGroup(ctx, dataset, delivered, "reduce", fitted.dims)
        if not group.is_stored:
            group.add_models(fitted)
        earlier, previous = None, read_record(ctx.out)
        if saved and not group.is_stored and previous.get("command") == "reduce":
            from dr_dask.pipeline import refresh

            earlier = refresh.earlier(ctx, previous, saved, delivered, dataset)
        group.finish([], earlier)
        projected = 0 if group.is_stored else earlier.matching.counts()["fresh"] if earlier else dataset.rows
        log.info("results: %s of %s rows were projected", f"{projected:,}", f"{dataset.rows:,}")
        if job.export:
            export(ctx, dataset, group.location, folder, job.export, delivered.dims)
    model = models.describe(fitted, dataset.features) | {"advised": delivered.dims}
    fixed = saved.options if saved else {"scaling": job.scaling}
    return {
        "job": fixed | {"method": fitted.method, "dims": list(fitted.dims)},
        "counts": {"projected": projected},
        "results": group.location,
        "scaling": fixed["scaling"],
        "magnitudes": saved.record.get("magnitudes", []) if saved else scales.of(dataset),
        "delivered": delivered.describe(),
        "models": {
            fitted.method: model | ({"key": saved.model_key, "components": saved.dims} if saved else {})
        },
    }


def _fit(ctx: Context, job: Job, dataset: Dataset) -> tuple[Models, Delivered]:
    if not dataset.classes and reducer(job.methods[0]).uses_labels:
        raise InputError(
            f"--method {job.methods[0]} needs labels, and these rows have none. Give class folders, "
            "--labels, --label-pattern or --label-column; or use another --method."
        )
    rows = Folded(dataset)
    [fitted] = coding.scaled(ctx, job, rows, fit(ctx, job, rows).values()).values()
    delivered, [asked] = (
        Delivered.of(ctx, dataset, fitted, 0, job.precision[0]),
        job.dims_for(dataset.features),
    )
    if isinstance(asked, int) and asked != delivered.dims:
        log.warning("%s gives %d dimensions for these rows, not %d", fitted.method, delivered.dims, asked)
    return fitted, replace(delivered, vote=job.vote[0], ballot=Ballot(job.weights, job.temperature))
