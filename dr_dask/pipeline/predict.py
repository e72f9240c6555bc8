"""`predict`: each new row's nearest stored rows, in a saved model's coordinates, and their vote."""

from dataclasses import replace
from typing import Any

import numpy as np

from dr_dask.array.tile import Points
from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.pipeline.adoption import adopt
from dr_dask.pipeline.intake import Intake, unknown_classes
from dr_dask.pipeline.saved import SavedModel
from dr_dask.planning import costs, tiling
from dr_dask.progress import log
from dr_dask.sources.labels.spellings import respelled
from dr_dask.stages.answers import Answers, Marking
from dr_dask.stages.classes import relabelling
from dr_dask.stages.context import Context
from dr_dask.stages.folded import Folded
from dr_dask.stages.inspect.lists import write_leaks
from dr_dask.stages.likeness.twins import SAME_GROUP, find_leaks
from dr_dask.stages.results.group import ResultsGroup
from dr_dask.stages.results.models import Delivered
from dr_dask.stages.results.predictions import Predictions
from dr_dask.stages.rows.passes import take
from dr_dask.stages.search import Search, run_searches
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


def stages(saved: SavedModel, job: Job, ctx: Context, intake: Intake, folder: Location) -> dict[str, Any]:
    new, old = intake.dataset, saved.dataset
    delivered, ranks = adopt(ctx, job, saved, new)[1], min(job.neighbors, old.rows)
    if delivered.vote > old.rows:
        raise InputError(f"--vote {delivered.vote:,} needs as many stored rows, and there are {old.rows:,}.")
    if ranks < job.neighbors:
        log.warning("Only %d rows are stored, so each new row gets that many neighbours", ranks)
    comparable, votes = _share_classes(job, new, old), delivered.vote > 1 and old.classes > 0
    with ctx.timed("search"):
        answers = _search(ctx, new, saved, delivered, ranks, votes)
    with ctx.timed("results"):
        delivered, key = delivered.keeping(new), answers.folder.name
        group = ResultsGroup(ctx, new, delivered, key)
        if not group.is_stored:
            group.add_ranks(answers)
        scratch = ctx.scratch("predictions", key)
        predictions = Predictions(answers, 0, new, old, scratch, vote=0 if votes else None, ranks=ranks)
        group.finish(predictions.steps)
        right, labelled = predictions.join(folder / "predictions.csv")
    labelled *= comparable
    accuracy = round(100 * right / labelled, 4) if labelled else None
    predicted = {"right": right, "labelled": labelled, "accuracy": accuracy}
    if labelled and job.group_duplicates:
        with ctx.timed("report"):
            predicted |= _without_leaks(ctx, new, old, answers, votes, folder)
    asked = {
        "method": delivered.method,
        "dims": [delivered.dims],
        "neighbors": ranks,
        "vote": [delivered.vote],
    }
    return {
        "job": saved.options | asked | vars(delivered.ballot),
        "results": group.location,
        "delivered": delivered.describe(),
        "stored_rows": old.rows,
        "predicted": predicted,
        "label_dtype": old.recipe.get("label_dtype", "str"),
        "best": {delivered.method: accuracy} if labelled else {},
    }


def _search(
    ctx: Context, new: Dataset, saved: SavedModel, delivered: Delivered, ranks: int, votes: bool
) -> Answers:
    old, k = saved.dataset, max(ranks, delivered.vote)
    key = name_for(new.key, old.key, delivered.key, delivered.describe(), ranks)
    answers = Answers(ctx.kept("search", key), 1, 1, new.rows, k, ranks)
    problem = tiling.Problem(delivered.method, old.rows, old.features, old.dtype, [new.rows], k)
    least = tiling.least_bytes(problem, (delivered.space,))
    costs.require(f"Finding {k:,} neighbours", least, ctx.pool.resources, "fewer --neighbors")
    marking = Marking(old, (delivered.vote,) if votes else (), delivered.ballot)
    search = Search(problem, [[replace(delivered.space, delivered=saved.delivered())]], answers, marking)
    if search.is_stored(ctx):
        log.info("search: reused")
    else:
        log.info("search: no answers are stored for these rows and this model")
        run_searches(ctx, [search], Points(new.array("features")), Folded(old))
    return answers


def _without_leaks(
    ctx: Context, new: Dataset, old: Dataset, answers: Answers, votes: bool, folder: Location
) -> dict[str, Any]:
    """A new row with a copy or its group among the stored ones says nothing of how other rows will do."""
    label = new.column("label")
    leaks = find_leaks(ctx, old, new, np.flatnonzero(label >= 0))
    if leaks.doubt:
        log.warning("%s", leaks.doubt)
    write_leaks(ctx, folder / "leaks.csv", old, new, leaks)
    if votes:
        predicted = answers.read("predicted", 0, new.rows, (0, 0))
    else:
        predicted = take(ctx, old.location / "label", answers.read("row", 0, new.rows, (0,))[:, 0])
    label[leaks.row] = -1
    right = (relabelling(new, old)[label] == predicted)[(label >= 0) & (predicted >= 0)]
    accuracy = round(100 * float(right.mean()), 4) if len(right) else None
    by_group = int(np.count_nonzero(leaks.kind == SAME_GROUP))
    return {"leaks": len(leaks.row), "leaks_by_group": by_group, "accuracy_without_leaks": accuracy}


def _share_classes(job: Job, new: Dataset, old: Dataset) -> bool:
    """Folders such as 2024/ and 2025/ look like labels, and would score 0."""
    is_stored = relabelling(new, old)[:-1] >= 0
    stored, others, shared = (
        old.column("classes").tolist(),
        new.column("classes")[~is_stored],
        bool(is_stored.any()),
    )
    if shared and job.similar_labels != "keep" and (twins := next(respelled(others.tolist(), stored), None)):
        raise InputError(
            f"The new label {twins[0]!r} may be the stored {twins[1]!r}, and would count as wrong. "
            "Spell it as that is, or give --similar-labels keep if it is another class."
        )
    if old.classes and (unknown := unknown_classes(new, old)):
        outcome = "New rows with such a label count as wrong" if shared else "There is no accuracy to give"
        log.warning("No stored row has the label %s. %s", unknown, outcome)
    return shared
