"""The audit of a collection: its copies, suspects and outliers. It needs no model and no score."""

from typing import NamedTuple

import numpy as np

from dr_dask.core.audit import cleaning
from dr_dask.core.duplicates import Duplicates
from dr_dask.findings import Twins
from dr_dask.options.job import Job
from dr_dask.sources.names import split_name
from dr_dask.stages.context import Context
from dr_dask.stages.inspect import galleries, lists
from dr_dask.stages.inspect.doubts import Doubted, Doubts, find_doubts
from dr_dask.stages.inspect.galleries import Pick
from dr_dask.stages.inspect.keeping import write_clean
from dr_dask.stages.likeness.descriptions import describe, for_audit
from dr_dask.stages.likeness.twins import find_twins
from dr_dask.stages.rows.census import Strata
from dr_dask.stages.rows.cutting import sample
from dr_dask.stages.rows.passes import take
from dr_dask.stages.split import Split
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset

BESIDE_A_TEST = 100_000
"""A small test set makes a quick study of any number of training rows. Their audit must not undo that."""


class Audit(NamedTuple):
    twins: Twins
    rows: int
    """So many were audited."""
    counts: dict[str, int]
    picks: dict[str, list[Pick]]


def prepare(dataset: Dataset, ctx: Context) -> None:
    """The part that need not wait for the copies to be found."""
    describe(ctx, for_audit(dataset), dataset, dataset)


def audit(job: Job, dataset: Dataset, split: Split, folder: Location, ctx: Context) -> Audit:
    """Its lists are written as CSV files in `folder`."""
    rows = split.queried
    if split.fold is None:
        rows = sample(ctx, Strata(dataset), job.queries or max(split.queries.rows, BESIDE_A_TEST), job.seed)
    twins = split.twins or find_twins(ctx, dataset, rows if job.group_duplicates else None)
    doubts = find_doubts(ctx, dataset, rows, twins)
    doubts = doubts._replace(suspects=_after_conflicts(doubts.suspects, twins))
    for name, listing in lists.of_rows(ctx, dataset, twins, doubts).items():
        listing.write(
            folder / f"{name}.csv", dataset.rows if name == "duplicates" else len(rows), dataset.rows
        )
    flagged, reason = _reasons(ctx, dataset, twins, doubts, job.test_split)
    write_clean(ctx, folder / "clean.csv", dataset, flagged, reason)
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
    return Audit(twins, len(rows), counts, galleries.of_lists(dataset, twins, doubts))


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
