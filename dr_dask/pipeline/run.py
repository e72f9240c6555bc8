"""`run`: fit, score every setting, deliver the recommended one, and report."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from dr_dask.core import scores
from dr_dask.core.reducers import PRINCIPAL, UNREDUCED
from dr_dask.core.scores import Fidelity, Reduction, Setting
from dr_dask.core.votes import Ballot
from dr_dask.options.job import Job
from dr_dask.pipeline.intake import Intake
from dr_dask.report import notes, page
from dr_dask.stages import coding
from dr_dask.stages.context import Context
from dr_dask.stages.evaluate import Evaluation, evaluate, refuse_too_many
from dr_dask.stages.fit import Models, fit
from dr_dask.stages.inspect import inspect
from dr_dask.stages.results import models, tables
from dr_dask.stages.results.export import export
from dr_dask.stages.results.group import ResultsGroup
from dr_dask.stages.results.models import Delivered
from dr_dask.stages.results.predictions import Predictions
from dr_dask.stages.split import Split, split
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.study import Nearest, Study

LISTED_CLASSES = 1000


def stages(job: Job, ctx: Context, intake: Intake, folder: Location) -> dict[str, Any]:
    dataset = intake.dataset
    job = job.for_rows(bool(dataset.classes), bool(dataset.recipe["image_shape"]))
    with ctx.timed("folds"):
        parts = split(ctx, job, dataset, intake.test)
    refuse_too_many(job, parts.least_training_rows)
    with ctx.timed("fit"):
        fitted = coding.scaled(ctx, job, parts.references, fit(ctx, job, parts.references).values())
    ctx.pool.chores = [page.preload]
    with ctx.timed("search"):
        evaluation = evaluate(ctx, job, parts, fitted)
    chosen, setting = _recommend(job, evaluation.settings, evaluation.fidelities)
    with ctx.timed("results"):
        position = evaluation.answers_to(chosen)[1]
        delivered = Delivered.of(
            ctx, dataset, fitted[chosen.method], position, chosen.precision, chosen.used_dims
        )
        ballot = Ballot(job.weights, job.temperature)
        delivered = replace(delivered, vote=setting.vote if setting else 1, ballot=ballot).keeping(dataset)
        results = _deliver(ctx, job, parts, evaluation, chosen, delivered, folder)
        study = _study(job, intake, folder, results, parts, evaluation, chosen, setting)
        tables.write_scores(study)
    anonymous = bool(dataset.recipe["dicom"]) if job.anonymous is None else job.anonymous
    told: dict[str, Any] = {"headline": "", "notes": []}
    if setting and not intake.test:
        with ctx.timed("report"):
            findings = inspect(ctx, study)
            page.write_report(study, findings, anonymous)
        told = {
            "headline": notes.headline(study),
            "notes": notes.notes(study, findings),
            "findings": findings.summary(),
        }
    tables.write_timing(study, ctx.seconds, evaluation.timed_references)
    settled = job.model_dump(mode="json", include={"methods", "score", "repeats"})
    return (
        _scores(study, chosen)
        | told
        | {
            "job": settled | {"dims": list(job.dims_for(dataset.features)), "anonymous": anonymous},
            "results": results,
            "scaling": job.scaling,
            "delivered": delivered.describe(),
            "models": {
                method: _model(job, evaluation, one, dataset.features) for method, one in fitted.items()
            },
        }
    )


def _recommend(
    job: Job, settings: list[Setting], fidelities: list[Fidelity]
) -> tuple[Reduction, Setting | None]:
    """What to deliver, and its row of accuracy.csv if there are labels."""
    if job.score == "accuracy":
        return (setting := scores.recommend(settings)), setting
    smallest = scores.smallest_reaching(fidelities, job.target_recall)
    own = [setting for setting in settings if setting.key == smallest.key]
    return smallest, scores.recommend(own) if own else None


def _deliver(
    ctx: Context,
    job: Job,
    parts: Split,
    evaluation: Evaluation,
    chosen: Reduction,
    delivered: Delivered,
    folder: Location,
) -> Location:
    dataset, (answers, position) = parts.references.dataset, evaluation.answers_to(chosen)
    group = ResultsGroup(
        ctx, dataset, delivered, [found.folder.name for found in evaluation.answers.values()]
    )
    if not group.is_stored:
        if parts.fold is not None:
            group.add_folds(parts.fold)
        for method, one in evaluation.models.items():
            models.write_method(group.location / method, one, delivered, dataset.features)
            group.add_neighbors(method, evaluation.answers[method, chosen.precision], parts)
    scratch = ctx.scratch("predictions", name_for(answers.folder.name, position, delivered.vote))
    fold = parts.references.fold.location if parts.references.fold else None
    vote = job.vote.index(delivered.vote) if delivered.vote > 1 else None
    predictions = Predictions(answers, position, parts.queries, dataset, scratch, parts.sample, fold, vote)
    group.finish(predictions.steps)
    predictions.join(folder / "predictions.csv")
    if job.export:
        export(dataset, group.location, folder, job.export, delivered.dims)
    return group.location


def _study(
    job: Job,
    intake: Intake,
    folder: Location,
    results: Location,
    parts: Split,
    evaluation: Evaluation,
    chosen: Reduction,
    setting: Setting | None,
) -> Study:
    def nearest(reduction: Reduction) -> Nearest:
        answers, position = evaluation.answers_to(reduction)
        return Nearest(*(answers.read(n, 0, answers.queries, (position,))[:, 0] for n in ("row", "distance")))

    settings = evaluation.settings
    guess = scores.guess(np.bincount(parts.truth if intake.test else parts.label)) if settings else None
    pca = evaluation.models.get(PRINCIPAL)
    return Study(
        job=job,
        dataset=intake.dataset,
        counts=intake.counts,
        folder=folder,
        results=results,
        label=parts.label,
        fold=parts.fold,
        queried=parts.queried,
        pca=pca.final[0].model if pca else None,
        fit_seconds={method: one.seconds for method, one in evaluation.models.items()},
        settings=settings,
        recommended=setting,
        fidelities=evaluation.fidelities,
        smallest=chosen if isinstance(chosen, Fidelity) else None,
        guess=guess,
        beats_guessing=bool(guess and scores.beats_guessing(settings, guess)),
        nearest=nearest(chosen),
        unreduced=next((nearest(one) for one in settings if one.method == UNREDUCED), None),
        query_seconds=evaluation.query_seconds,
    )


def _scores(study: Study, chosen: Reduction) -> dict[str, Any]:
    found: dict[str, Any] = {"queries": len(study.queried), "recommended": {}}
    if study.recommended and study.guess:
        sizes = np.bincount(study.label)[:LISTED_CLASSES].tolist()
        best = map(tables.as_row, scores.best_per_method(study.settings))
        found |= {
            "beats_guessing": study.beats_guessing,
            "guess": asdict(study.guess),
            "recommended": tables.as_row(study.recommended),
            "best": {row["method"]: row["accuracy"] for row in best},
            "accuracy": list(map(tables.as_row, study.settings)),
            "classes": dict(
                zip(study.dataset.column("classes", slice(len(sizes))).tolist(), sizes, strict=True)
            ),
        }
    if study.smallest:
        found |= {
            "recommended": tables.as_row(study.smallest) | found["recommended"],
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
