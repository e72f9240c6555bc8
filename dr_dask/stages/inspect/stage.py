"""From a finished study to its findings, whose lists are also written as CSV files in the run's folder."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dr_dask.core.audit import cleaning, mistakes
from dr_dask.core.duplicates import Duplicates
from dr_dask.core.reducers import PRINCIPAL
from dr_dask.findings import Findings, Twins
from dr_dask.sources.names import split_name
from dr_dask.stages.context import Context
from dr_dask.stages.evaluate import Evaluation
from dr_dask.stages.inspect import galleries, lists
from dr_dask.stages.inspect.doubts import Doubted, Doubts, find_doubts
from dr_dask.stages.inspect.galleries import Pick
from dr_dask.stages.inspect.keeping import write_clean
from dr_dask.stages.inspect.samples import views_of
from dr_dask.stages.likeness.twins import Leaks, find_twins
from dr_dask.stages.rows.census import Strata
from dr_dask.stages.rows.cutting import sample
from dr_dask.stages.rows.passes import take
from dr_dask.stages.split import Split
from dr_dask.store.schema import Dataset
from dr_dask.study import Study

BESIDE_A_TEST = 100_000
"""A small test set makes a quick study of any number of training rows. Their audit must not undo that."""


class Inspected(NamedTuple):
    split: Split
    evaluation: Evaluation
    leaks: Leaks | None
    collection: Dataset
    """The source's rows: under --test-split, those of all its splits."""
    rejected: int


def inspect(ctx: Context, study: Study, given: Inspected) -> Findings:
    split, pca, job = given.split, given.evaluation.models.get(PRINCIPAL), study.job
    dims = study.chosen.used_dims if study.chosen.method == PRINCIPAL else None
    views = views_of(study.dataset, pca.final[0].model if pca else None, dims)
    rejects = lists.rejects(study.folder, given.rejected)
    findings = Findings(lists.class_names(study.dataset), None, None, views, rejects, split.twins)
    picks: dict[str, list[Pick]] = {}
    if study.accuracy:
        findings, picks["mistakes"] = _mistakes(study, given, findings)
    if given.leaks:
        lists.write_leaks(ctx, study.folder / "leaks.csv", study.dataset, split.queries, given.leaks)
        picks["leaks"] = galleries.across(split.queries, given.leaks.row, study.dataset, given.leaks.twin)
    if not job.audit:
        return findings
    findings, listed = _audit(ctx, study, given, findings)
    if job.anonymous:
        return findings
    jobs = {
        split.queries.key: job.for_test() if job.test else job,
        study.dataset.key: job,
        given.collection.key: job,
    }
    return replace(findings, galleries=galleries.cards(ctx, picks | listed, jobs))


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


def _audit(
    ctx: Context, study: Study, given: Inspected, findings: Findings
) -> tuple[Findings, dict[str, list[Pick]]]:
    job, dataset, rows = study.job, given.collection, given.split.queried
    if study.test:
        rows = sample(ctx, Strata(dataset), job.queries or max(study.test.rows, BESIDE_A_TEST), job.seed)
    twins = findings.twins or find_twins(ctx, dataset, rows if job.group_duplicates else None)
    doubts = find_doubts(ctx, dataset, rows, twins)
    doubts = doubts._replace(suspects=_after_conflicts(doubts.suspects, twins))
    for name, listing in lists.of_rows(ctx, dataset, twins, doubts).items():
        listing.write(
            study.folder / f"{name}.csv", dataset.rows if name == "duplicates" else len(rows), dataset.rows
        )
    flagged, reason = _reasons(ctx, dataset, twins, doubts, job.test_split)
    write_clean(ctx, study.folder / "clean.csv", dataset, flagged, reason)
    counts = {
        "duplicates": len(twins.identical.row),
        "duplicate_sets": twins.identical.sets,
        "conflicting": int(twins.identical.conflicting.sum()),
        "near_copies": len(twins.near.row),
        "near_copy_sets": twins.near.sets,
        "suspects": len(doubts.suspects.row),
        "outliers": doubts.flagged,
        "dropped": int(np.count_nonzero(~cleaning.keep(reason))),
    }
    audited = replace(findings, twins=twins, audited=(len(rows), dataset.rows), counts=counts)
    return audited, galleries.of_lists(dataset, twins, doubts)


def _reasons(
    ctx: Context, dataset: Dataset, twins: Twins, doubts: Doubts, test_split: str | None
) -> tuple[np.ndarray, np.ndarray]:
    identical = Duplicates.none() if twins.by_chance else twins.identical
    label, is_test = take(ctx, dataset.location / "label", identical.row), np.zeros(len(identical.row), bool)
    if test_split:
        split = take(ctx, dataset.location / "split", identical.row)
        is_test = split == dataset.recipe["splits"].index(split_name(test_split))
    outliers = doubts.outliers.row[: doubts.flagged]
    return cleaning.reasons(identical, label, twins.near, doubts.suspects.row, outliers, is_test)


def _after_conflicts(suspects: Doubted, twins: Twins) -> Doubted:
    """Of identical rows with different labels one is surely wrong, so they come first."""
    if twins.by_chance:
        return suspects
    row, _, twin, conflicting = twins.identical
    heads, rest = (
        (row[conflicting], twin[conflicting], np.ones(conflicting.sum())),
        ~np.isin(suspects.row, row[conflicting]),
    )
    return Doubted(
        *(np.concatenate([head, column[rest]]) for head, column in zip(heads, suspects, strict=True))
    )
