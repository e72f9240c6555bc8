"""Suspects and outliers, from one search among the rows' descriptions."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dr_dask.array.tasks import prefixed
from dr_dask.core.audit import outliers, suspects
from dr_dask.core.audit.miniatures import batches
from dr_dask.core.neighbors.index import Neighbors
from dr_dask.core.space import Arrays
from dr_dask.findings import Twins
from dr_dask.stages.answers import Answers, Marking
from dr_dask.stages.checkpoints import Checkpoints
from dr_dask.stages.context import Context
from dr_dask.stages.likeness.descriptions import Searchable, describe, for_audit, neighbors
from dr_dask.stages.likeness.pairs import digest
from dr_dask.stages.rows.census import label_sizes
from dr_dask.stages.rows.passes import take
from dr_dask.stages.rows.units import groups, with_copies
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

VOTED_AT_ONCE = 2**13


class Doubted(NamedTuple):
    """Rows, most doubted first, each with the neighbour to judge it by."""

    row: np.ndarray
    neighbor: np.ndarray
    score: np.ndarray


class Doubts(NamedTuple):
    suspects: Doubted
    """Each neighbour has the suggested label."""
    outliers: Doubted
    """Scores are multiples of the median."""
    flagged: int
    """So many of the outliers are far out."""


def find_doubts(ctx: Context, dataset: Dataset, rows: np.ndarray, twins: Twins) -> Doubts:
    """Among `rows`. A row's own group and copies would vouch for it, so they are no neighbours of it."""
    units = groups(dataset) if twins.by_chance else with_copies(ctx, dataset, twins.identical, twins.near)
    key = name_for("doubts", dataset.key, digest(rows), units.key)
    kept, place = Checkpoints(ctx, ctx.kept("findings", key)), ctx.scratch("findings", key)
    if not kept.names():
        points = describe(ctx, for_audit(dataset), dataset, dataset)
        references, unit = (
            Searchable(dataset, units.column, points=points),
            take(ctx, units.column.location, rows),
        )
        arrays.write_array(place / "rows", rows, ("row",))
        arrays.write_array(place / "sizes", label_sizes(ctx, dataset), ("class",))
        k, marking = suspects.K if dataset.classes else outliers.K, _Judging(dataset, place=place)
        answers = neighbors(ctx, place, references, points, rows, unit, k, marking)
        kept.settle("rank", [kept("ranked", partial(_rank, answers, twins.by_chance))])
    found = kept.receipt("ranked")
    return Doubts(
        Doubted(**found.load("suspects/")), Doubted(**found.load("outliers/")), int(found.load("flagged")[""])
    )


@dataclass(frozen=True, kw_only=True)
class _Judging(Marking):
    place: Location
    """Of the judged rows' numbers, and the classes' sizes."""

    def marked(self, ranks: int, repeat: int, start: int, distances: np.ndarray, rows: np.ndarray) -> Arrays:
        own = arrays.read(self.place / "rows", slice(start, start + rows.shape[1]))
        both, sizes = np.column_stack([own, rows[0].clip(0)]), arrays.read(self.place / "sizes")
        labels = arrays.take(self.references.location / "label", both.ravel()).reshape(both.shape)
        parts = [
            _judged(own[some], Neighbors(np.square(distances[0, some]), rows[0, some]), labels[some], sizes)
            for some in batches(len(own), VOTED_AT_ONCE)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _judged(rows: np.ndarray, near: Neighbors, labels: np.ndarray, sizes: np.ndarray) -> Arrays:
    """`labels` are each row's own, and then its neighbours'."""
    own, theirs = labels[:, 0], labels[:, 1:]
    votes = suspects.vote(own, near, theirs, sizes[own])
    first_rival = (theirs == votes.rival[:, None]).argmax(axis=1)
    return prefixed("votes/", votes._asdict()) | {
        "row": rows,
        "label": own,
        "witness": near.rows[np.arange(len(rows)), first_rival],
        "nearest": near.rows[:, 0],
        "remoteness": outliers.remoteness(near.squared),
    }


def _rank(answers: Answers, in_steps: bool) -> Arrays:
    def column(name: str) -> np.ndarray:
        return np.concatenate([answers.load(name, 0, block) for block in range(len(answers.spans))])

    row, nearest, remoteness = column("row"), column("nearest"), column("remoteness")
    score = suspects.score(
        suspects.Votes(*(column(f"votes/{n}") for n in suspects.Votes._fields)), column("label")
    )
    doubted, (far, flagged) = suspects.ranked(score), outliers.ranked(remoteness, in_steps)
    far = far[nearest[far] >= 0]
    usual = np.median(remoteness) or remoteness.mean() or 1
    return {
        **prefixed("suspects/", Doubted(row[doubted], column("witness")[doubted], score[doubted])._asdict()),
        **prefixed("outliers/", Doubted(row[far], nearest[far], remoteness[far] / usual)._asdict()),
        "flagged": np.array(flagged),
    }
