"""From a finished study to its findings, whose lists are also written as CSV files in the run's folder."""

from dataclasses import replace
from typing import NamedTuple

from dr_dask.core.audit import mistakes
from dr_dask.core.reducers import PRINCIPAL
from dr_dask.findings import Findings
from dr_dask.stages.context import Context
from dr_dask.stages.evaluate import Evaluation
from dr_dask.stages.inspect import galleries, lists
from dr_dask.stages.inspect.audit import Audit
from dr_dask.stages.inspect.galleries import Pick
from dr_dask.stages.inspect.samples import views_of
from dr_dask.stages.likeness.twins import Leaks
from dr_dask.stages.split import Split
from dr_dask.store.schema import Dataset
from dr_dask.study import Study

Picks = dict[str, list[Pick]]


class Inspected(NamedTuple):
    split: Split
    evaluation: Evaluation
    leaks: Leaks | None
    collection: Dataset
    """The source's rows: under --test-split, those of all its splits."""
    rejected: int


def inspect(ctx: Context, study: Study, given: Inspected) -> tuple[Findings, Picks]:
    """All that need not wait for the audit."""
    split, pca = given.split, given.evaluation.models.get(PRINCIPAL)
    dims = study.chosen.used_dims if study.chosen.method == PRINCIPAL else None
    views = views_of(study.dataset, pca.final[0].model if pca else None, dims)
    rejects = lists.rejects(study.folder, given.rejected)
    findings = Findings(lists.class_names(study.dataset), None, None, views, rejects, split.twins)
    picks: Picks = {}
    if study.accuracy:
        findings, picks["mistakes"] = _mistakes(study, given, findings)
    if given.leaks:
        lists.write_leaks(ctx, study.folder / "leaks.csv", study.dataset, split.queries, given.leaks)
        picks["leaks"] = galleries.across(split.queries, given.leaks.row, study.dataset, given.leaks.twin)
    return findings, picks


def with_audit(
    ctx: Context, study: Study, given: Inspected, findings: Findings, picks: Picks, audit: Audit
) -> Findings:
    split, job = given.split, study.job
    audited = audit.rows, given.collection.rows
    findings = replace(findings, twins=audit.twins, audited=audited, counts=audit.counts)
    if job.anonymous:
        return findings
    jobs = {
        split.queries.key: job.for_test() if job.test else job,
        study.dataset.key: job,
        given.collection.key: job,
    }
    return replace(findings, galleries=galleries.cards(ctx, picks | audit.picks, jobs))


def _mistakes(study: Study, given: Inspected, findings: Findings) -> tuple[Findings, list[Pick]]:
    assert study.accuracy
    split, (answers, position) = given.split, given.evaluation.answers_to(study.chosen)
    vote = study.job.vote.index(study.accuracy.recommended.vote)
    predicted = answers.read("predicted", 0, answers.queries, (vote, position))
    recall, confusions = mistakes.recall(split.truth, predicted), mistakes.confusions(split.truth, predicted)
    for name, listing in lists.of_classes(findings.classes, recall, confusions).items():
        listing.write(study.folder / f"{name}.csv", study.scored, split.queries.rows)
    wrong = predicted != split.truth
    nearest = answers.read("row", 0, answers.queries, (position,))[wrong, 0]
    picks = galleries.across(split.queries, split.queried[wrong], study.dataset, nearest)
    return replace(findings, recall=recall, confusions=confusions), picks
