"""`run`: fit, cross-validate, deliver the recommended setting, and report."""

from dataclasses import asdict
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from dr_dask.core import scores
from dr_dask.core.scores import Setting
from dr_dask.fitted import Fitted
from dr_dask.report import notes, page
from dr_dask.stages.context import Context
from dr_dask.stages.evaluate import Evaluation, evaluate
from dr_dask.stages.fit import fit
from dr_dask.stages.ingest import Ingested
from dr_dask.stages.inspect import inspect
from dr_dask.stages.ranges import Ranges, ranges
from dr_dask.stages.results import models, tables
from dr_dask.stages.results.export import export
from dr_dask.stages.results.group import Group
from dr_dask.stages.results.predictions import Predictions
from dr_dask.stages.split import Split, split
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset
from dr_dask.study import Study

LISTED_CLASSES = 1000


def stages(ctx: Context, ingested: Ingested, folder: Location) -> dict[str, Any]:
    job, dataset = ctx.job, ingested.dataset
    with ctx.timed("folds"):
        parts = split(ctx, dataset)
    ctx.pool.chores = [partial(import_module, "dask.array")]
    with ctx.timed("fit"):
        fitted = fit(ctx, dataset, parts.stored, parts.key, job.methods)
        scales = ranges(ctx, dataset, parts.stored, parts.key, fitted.values())
    ctx.pool.chores = [page.preload]
    with ctx.timed("search"):
        evaluation = evaluate(ctx, dataset, parts, fitted, scales)
    chosen = scores.recommend(evaluation.settings)
    delivery = models.Delivery.of(
        fitted[chosen.method], scales, evaluation.position(chosen), chosen.used_dims
    )
    with ctx.timed("results"):
        results = _deliver(ctx, dataset, parts, fitted, scales, evaluation, chosen, delivery, folder)
        study = _study(ctx, ingested, folder, results, parts, fitted, evaluation, chosen)
        tables.write_scores(study)
    anonymous = bool(dataset.recipe["dicom"]) if job.anonymous is None else job.anonymous
    with ctx.timed("report"):
        findings = inspect(ctx, study)
        page.write_report(study, findings, anonymous)
    tables.write_timing(study, ctx.seconds, evaluation.timed_references)
    return _scores(study) | {
        "job": {"dims": list(job.dims_for(dataset.features)), "anonymous": anonymous},
        "results": results,
        "notes": notes.notes(study, findings),
        "findings": findings.summary(),
        "scaling": job.scaling,
        "delivered": {"method": delivery.method, "dims": delivery.dims},
        "models": {method: _model(study, one) for method, one in fitted.items()},
    }


def _deliver(
    ctx: Context,
    dataset: Dataset,
    parts: Split,
    fitted: dict[str, Fitted],
    scales: Ranges,
    evaluation: Evaluation,
    chosen: Setting,
    delivery: models.Delivery,
    folder: Location,
) -> Location:
    answers, position = evaluation.answers[chosen.method], evaluation.position(chosen)
    group = Group(ctx, dataset, delivery, [found.folder.name for found in evaluation.answers.values()])
    if not group.is_stored:
        group.add_folds(parts)
        for method, one in fitted.items():
            models.write_method(group.location / method, one, scales, delivery, dataset.features)
            group.add_neighbors(evaluation.answers[method], parts)
    scratch = ctx.scratch("predictions", f"{answers.folder.name}-{position}")
    predictions = Predictions(answers, position, dataset, dataset, scratch, parts.sample, parts.stored)
    group.finish(predictions.steps)
    predictions.join(folder / "predictions.csv")
    if ctx.job.export:
        export(dataset, group.location, folder, ctx.job.export)
    return group.location


def _study(
    ctx: Context,
    ingested: Ingested,
    folder: Location,
    results: Location,
    parts: Split,
    fitted: dict[str, Fitted],
    evaluation: Evaluation,
    chosen: Setting,
) -> Study:
    settings = evaluation.settings
    guess = scores.guess(np.bincount(parts.label))
    return Study(
        job=ctx.job,
        dataset=ingested.dataset,
        counts=ingested.counts,
        folder=folder,
        results=results,
        label=parts.label,
        fold=parts.fold,
        queried=parts.queried,
        fitted=fitted,
        settings=settings,
        recommended=chosen,
        guess=guess,
        beats_guessing=scores.beats_guessing(settings, guess),
        nearest=evaluation.nearest(chosen),
        unreduced=next((evaluation.nearest(s) for s in settings if s.method == "none"), None),
        query_seconds=evaluation.query_seconds,
    )


def _scores(study: Study) -> dict[str, Any]:
    sizes = np.bincount(study.label)[:LISTED_CLASSES].tolist()
    best = map(tables.as_row, scores.best_per_method(study.settings))
    return {
        "headline": notes.headline(study),
        "beats_guessing": study.beats_guessing,
        "guess": asdict(study.guess),
        "recommended": tables.as_row(study.recommended),
        "best": {row["method"]: row["accuracy"] for row in best},
        "accuracy": list(map(tables.as_row, study.settings)),
        "queries": len(study.queried),
        "classes": dict(zip(study.dataset.column("classes", slice(len(sizes))).tolist(), sizes, strict=True)),
    }


def _model(study: Study, fitted: Fitted) -> dict[str, Any]:
    """`advised` is the method's own recommended number of dimensions."""
    described = models.describe(fitted, study.job.scaling)
    advised = scores.recommend([setting for setting in study.settings if setting.method == fitted.method])
    return described | {"advised": described["dims"][str(advised.dims)]}
