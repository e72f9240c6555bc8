"""`predict`: each new row's nearest stored rows, in a stored model's coordinates."""

from typing import Any

from dr_dask.pipeline.stored import Stored
from dr_dask.planning import costs, tiling
from dr_dask.progress import log
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import Ingested
from dr_dask.stages.results.group import Group
from dr_dask.stages.results.models import Delivery
from dr_dask.stages.results.predictions import Predictions
from dr_dask.stages.search import Answers, Quest, Rows, search
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

SHOWN_CLASSES = 3


def stages(stored: Stored, ctx: Context, ingested: Ingested, folder: Location) -> dict[str, Any]:
    new, old = ingested.dataset, stored.dataset
    fitted, scales = stored.adopt(ctx)
    delivery, neighbors = Delivery.of(fitted, scales, 0), min(ctx.job.neighbors, old.rows)
    if neighbors < ctx.job.neighbors:
        log.warning("Only %d rows are stored, so each new row gets that many neighbours", neighbors)
    comparable = _share_classes(new, old)
    key = name_for(new.key, old.key, delivery.key, neighbors)
    answers = Answers(ctx.kept("search", key), fitted.method, 1, 1, new.rows, neighbors)
    problem = tiling.Problem(fitted.method, old.rows, old.features, old.dtype, [new.rows], neighbors)
    views = [tiling.View(fitted.final[0], delivery.ranges)]
    costs.require(
        f"Finding {neighbors:,} neighbours",
        tiling.least_bytes(problem, tuple(views)),
        ctx.pool.resources,
        "fewer --neighbors",
    )
    is_stored = answers.mark.exists()
    log.info("search: %s", "reused" if is_stored else "no answers are stored for these rows and this model")
    with ctx.timed("search"):
        queries = Rows(new.location / "features", dtype=old.dtype)
        search(
            ctx,
            [] if is_stored else [Quest(problem, views, answers)],
            queries,
            Rows(old.location / "features"),
        )
    with ctx.timed("results"):
        group = Group(ctx, new, delivery, key)
        if not group.is_stored:
            group.add_ranks(answers)
        predictions = Predictions(answers, 0, new, old, ctx.scratch("predictions", key))
        group.finish(predictions.steps)
        right, labelled = predictions.join(folder / "predictions.csv")
    labelled *= comparable
    accuracy = round(100 * right / labelled, 4) if labelled else None
    return {
        "job": stored.options | {"method": fitted.method, "dims": [delivery.dims], "neighbors": neighbors},
        "results": group.location,
        "delivered": {"method": delivery.method, "dims": delivery.dims},
        "stored_rows": old.rows,
        "predicted": {"right": right, "labelled": labelled, "accuracy": accuracy},
        "best": {fitted.method: accuracy} if labelled else {},
    }


def _share_classes(new: Dataset, old: Dataset) -> bool:
    """Folders such as 2024/ and 2025/ look like labels, and would score 0."""
    known, names = set(old.column("classes").tolist()), new.column("classes").tolist()
    unknown = [name for name in names if name not in known]
    shared = len(unknown) < len(names)
    if known and unknown:
        shown = ", ".join(map(repr, unknown[:SHOWN_CLASSES])) + ", ..." * (len(unknown) > SHOWN_CLASSES)
        outcome = "New rows with such a label count as wrong" if shared else "There is no accuracy to give"
        log.warning("No stored row has the label %s. %s", shown, outcome)
    return shared
