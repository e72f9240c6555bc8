"""`reduce`: the reduced rows of a whole collection, by a model fitted to it or by a stored one."""

from typing import Any

from dr_dask.pipeline.stored import Stored
from dr_dask.progress import log
from dr_dask.stages.context import Context
from dr_dask.stages.fit import fit
from dr_dask.stages.ingest import Ingested
from dr_dask.stages.ranges import ranges
from dr_dask.stages.results import models
from dr_dask.stages.results.export import export
from dr_dask.stages.results.group import Group
from dr_dask.store.location import Location


def stages(stored: Stored | None, ctx: Context, ingested: Ingested, folder: Location) -> dict[str, Any]:
    dataset = ingested.dataset
    with ctx.timed("fit"):
        if stored:
            fitted, scales = stored.adopt(ctx)
        else:
            [fitted] = fit(ctx, dataset, None, "", ctx.job.methods).values()
            scales = ranges(ctx, dataset, None, "", [fitted])
    delivery, scaling = models.Delivery.of(fitted, scales, 0), "minmax" if scales else "none"
    asked = ctx.job.dims[0] if ctx.job.dims and not stored else None
    if isinstance(asked, int) and asked != delivery.dims:
        log.warning("%s gives %d dimensions for these rows, not %d", fitted.method, delivery.dims, asked)
    with ctx.timed("results"):
        group = Group(ctx, dataset, delivery, "reduce", fitted.dims)
        if not group.is_stored:
            models.write_method(group.location / fitted.method, fitted, scales, delivery, dataset.features)
        group.finish([])
        if ctx.job.export:
            export(dataset, group.location, folder, ctx.job.export)
    model = models.describe(fitted, scaling) | {"advised": delivery.dims}
    fixed = stored.options if stored else {}
    return {
        "job": fixed | {"method": fitted.method, "dims": list(fitted.dims), "scaling": scaling},
        "results": group.location,
        "scaling": scaling,
        "delivered": {"method": delivery.method, "dims": delivery.dims},
        "models": {fitted.method: model | ({"key": stored.model_key} if stored else {})},
    }
