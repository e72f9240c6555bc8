"""`run`: fit, score every setting, deliver the recommended one, and report."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dr_dask.core import scores
from dr_dask.core.scores import Fidelity, Setting
from dr_dask.core.votes import Ballot
from dr_dask.options.job import Job
from dr_dask.pipeline import notes, scales
from dr_dask.pipeline.intake import Intake
from dr_dask.progress import log
from dr_dask.report import page
from dr_dask.sources import clean_list
from dr_dask.stages import coding, expectation
from dr_dask.stages.context import Context
from dr_dask.stages.evaluate import Evaluation, evaluate, refuse_too_many
from dr_dask.stages.fit import Models, fit
from dr_dask.stages.inspect.audit import Audit, audit, prepare
from dr_dask.stages.inspect.stage import Inspected, inspect, with_audit
from dr_dask.stages.likeness.twins import SAME_GROUP, Leaks, find_leaks
from dr_dask.stages.results import models, tables
from dr_dask.stages.results.export import export
from dr_dask.stages.results.group import ResultsGroup
from dr_dask.stages.results.models import Delivered
from dr_dask.stages.results.predictions import Predictions
from dr_dask.stages.split import Split, split
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.study import Study

LISTED_CLASSES = 1000


def stages(job: Job, ctx: Context, intake: Intake, folder: Location) -> dict[str, Any]:
    dataset = intake.dataset
    job = job.for_rows(bool(dataset.classes), bool(dataset.recipe["image_shape"]))
    magnitudes = scales.of(dataset)
    if intake.test:
        scales.check_test(job, intake.test, dataset, magnitudes)
    if "temperature" in job.model_fields_set and job.weights != "softmax":
        log.warning("--temperature does nothing without --weights softmax")
    if pooled := notes.pooled_splits(dataset, intake.test):
        log.warning("%s", pooled)
    collection, is_new = intake.whole or dataset, job.audit and intake.counts["decoded"]
    with ctx.timed("folds"), ctx.meanwhile(partial(prepare, collection) if is_new else lambda _: None):
        parts, leaks = split(ctx, job, dataset, intake.test), None
        if intake.test and job.group_duplicates:
            leaks = find_leaks(ctx, dataset, intake.test, parts.queried)
    refuse_too_many(job, parts.least_training_rows)
    ctx.pool.chores = [partial(import_module, "dask.array")]
    with ctx.timed("fit"):
        fitted = coding.scaled(ctx, job, parts.references, fit(ctx, job, parts.references).values())
    ctx.pool.chores = [page.preload]
    auditing = partial(audit, job, collection, parts, folder) if job.audit else lambda _: None
    with threadpool_limits(1), ctx.meanwhile(auditing) as audited:
        with ctx.timed("search"):
            evaluation = evaluate(ctx, job, parts, fitted)
        with ctx.timed("results"):
            study, delivered = _conclude(ctx, job, intake, parts, leaks, evaluation, folder)
        with ctx.meanwhile(partial(_deliver, study, parts, evaluation, delivered)) as stored:
            with ctx.timed("report"):
                inspected = Inspected(parts, evaluation, leaks, collection, intake.counts["rejected"])
                told = _report(ctx, study, inspected, audited)
            with ctx.timed("results"):
                results = stored()
    tables.write_timing(study, ctx.seconds, evaluation.timed_references)
    settled = job.model_dump(mode="json", include={"methods", "score", "repeats", "anonymous"})
    return (
        _scores(study, parts.class_sizes)
        | told
        | {
            "job": settled | {"dims": list(job.dims_for(dataset.features))},
            "results": results,
            "scaling": job.scaling,
            "magnitudes": magnitudes,
            "delivered": delivered.describe(),
            "models": {
                method: _model(job, evaluation, one, dataset.features) for method, one in fitted.items()
            },
        }
    )


def _conclude(
    ctx: Context,
    job: Job,
    intake: Intake,
    parts: Split,
    leaks: Leaks | None,
    evaluation: Evaluation,
    folder: Location,
) -> tuple[Study, Delivered]:
    """Choose a setting, and write the tables of scores."""
    dataset, (chosen, rivals) = intake.dataset, _recommend(job, evaluation.settings, evaluation.fidelities)
    leaked = leaks.row if leaks else np.empty(0, int)
    accuracy = expectation.accuracy(ctx, parts, evaluation, rivals, leaked, job.seed) if rivals else None
    position = evaluation.answers_to(chosen)[1]
    delivered = Delivered.of(
        ctx, dataset, evaluation.models[chosen.method], position, chosen.precision, chosen.used_dims
    )
    ballot = Ballot(job.weights, job.temperature)
    delivered = replace(delivered, vote=accuracy.recommended.vote if accuracy else 1, ballot=ballot).keeping(
        dataset
    )
    study = Study(
        job=job,
        dataset=dataset,
        test=intake.test,
        folder=folder,
        scored=len(parts.queried),
        leaked=len(leaked),
        leaked_by_group=int(np.count_nonzero(leaks.kind == SAME_GROUP)) if leaks else 0,
        doubt=leaks.doubt if leaks else None,
        accuracy=accuracy,
        fidelities=evaluation.fidelities,
        chosen=chosen,
        fit_seconds={method: one.seconds for method, one in evaluation.models.items()},
        query_seconds=evaluation.query_seconds,
    )
    tables.write_scores(study)
    return study, delivered


def _recommend(
    job: Job, settings: list[Setting], fidelities: list[Fidelity]
) -> tuple[Setting | Fidelity, list[Setting]]:
    """What to deliver, and the rows of accuracy.csv among which its vote is chosen."""
    if job.score == "accuracy":
        return scores.recommend(settings), settings
    smallest = scores.smallest_reaching(fidelities, job.target_recall)
    return smallest, [setting for setting in settings if setting.key == smallest.key]


def _report(
    ctx: Context, study: Study, inspected: Inspected, audited: Callable[[], Audit | None]
) -> dict[str, Any]:
    findings, picks = inspect(ctx, study, inspected)
    charts = page.write_charts(study, findings)
    if done := audited():
        findings = with_audit(ctx, study, inspected, findings, picks, done)
    headline, remarks = notes.headline(study), notes.notes(study, findings)
    page.write_report(study, findings, charts, headline, remarks)
    told = {"headline": headline, "notes": remarks, "findings": findings.counts | {"leaks": study.leaked}}
    if not study.job.audit:
        return told
    cleaned = inspected.collection.location.url.removeprefix(ctx.out.url.rstrip("/") + "/")
    return told | {"cleaned": cleaned, "origin": clean_list.reading_options(study.job, ctx.out)}


def _deliver(
    study: Study, parts: Split, evaluation: Evaluation, delivered: Delivered, ctx: Context
) -> Location:
    job, chosen, folder = study.job, study.chosen, study.folder
    dataset, (answers, position) = parts.references.dataset, evaluation.answers_to(chosen)
    group = ResultsGroup(
        ctx, dataset, delivered, [found.folder.name for found in evaluation.answers.values()]
    )
    if not group.is_stored:
        if parts.folds:
            group.add_folds(parts.folds.column)
        for method, one in evaluation.models.items():
            group.add_models(one)
            group.add_neighbors(method, evaluation.answers[method, chosen.precision], parts)
    scratch = ctx.scratch("predictions", name_for(answers.folder.name, position, delivered.vote))
    fold = parts.references.fold.location if parts.references.fold else None
    vote = job.vote.index(delivered.vote) if delivered.vote > 1 else None
    predictions = Predictions(answers, position, parts.queries, dataset, scratch, parts.sample, fold, vote)
    group.finish(predictions.steps)
    predictions.join(folder / "predictions.csv")
    if job.export:
        export(ctx, dataset, group.location, folder, job.export, delivered.dims)
    return group.location


def _scores(study: Study, class_sizes: np.ndarray) -> dict[str, Any]:
    found: dict[str, Any] = {"queries": study.scored, "recommended": {}}
    if study.test:
        found["test_rows"] = study.test.rows
    if accuracy := study.accuracy:
        sizes = class_sizes[:LISTED_CLASSES].tolist()
        best = map(tables.as_row, scores.best_per_method(accuracy.settings))
        expected = (
            [round(one, tables.DECIMALS) for one in accuracy.fair.expected] if accuracy.fair else [None]
        )
        found |= {
            "beats_guessing": accuracy.beats_guessing,
            "guess": asdict(accuracy.guess),
            "recommended": tables.as_row(accuracy.recommended),
            "expected_accuracy": expected[0],
            "expected_interval": expected[1:] or None,
            "best": {row["method"]: row["accuracy"] for row in best},
            "accuracy": list(map(tables.as_row, accuracy.settings)),
            "classes": dict(
                zip(study.dataset.column("classes", slice(len(sizes))).tolist(), sizes, strict=True)
            ),
        }
    if study.fidelities:
        found |= {
            "recommended": tables.as_row(study.chosen) | found["recommended"],
            "fidelity": list(map(tables.as_row, study.fidelities)),
            "reaches_target": study.reaches_target,
        }
    return found


def _model(job: Job, evaluation: Evaluation, fitted: Models, features: int) -> dict[str, Any]:
    """`advised` is the method's own recommended number of dimensions."""
    described = models.describe(fitted, features)
    settings = [one for one in evaluation.settings if one.method == fitted.method]
    fidelities = [one for one in evaluation.fidelities if one.method == fitted.method]
    return described | {"advised": described["dims"][str(_recommend(job, settings, fidelities)[0].dims)]}
