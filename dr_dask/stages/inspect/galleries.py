"""The head of each list, as the page shows it."""

from typing import NamedTuple

import numpy as np

from dr_dask.core import views
from dr_dask.findings import Card, Entry, Twins
from dr_dask.options.job import Job
from dr_dask.stages.context import Context
from dr_dask.stages.inspect.doubts import Doubts
from dr_dask.stages.inspect.lists import class_names
from dr_dask.stages.inspect.thumbnails import thumbnails
from dr_dask.stages.rows.passes import take
from dr_dask.store.schema import Dataset
from dr_dask.study import has_images

PAIRS, SUSPECTS, OUTLIERS, SETS, SET_MEMBERS = 24, 48, 48, 24, 4


class Pick(NamedTuple):
    """A card, before its rows are read."""

    rows: list[tuple[Dataset, int]]
    remark: str = ""


def across(one: Dataset, rows: np.ndarray, other: Dataset, others: np.ndarray) -> list[Pick]:
    """Pairs that are evenly spread over a list, and so are the first quarter, which the page shows open."""
    places = [at for start in range(4) for at in views.spread(len(rows), PAIRS)[start::4]]
    return [Pick([(one, int(rows[at])), (other, int(others[at]))]) for at in places]


def of_lists(dataset: Dataset, twins: Twins, doubts: Doubts) -> dict[str, list[Pick]]:
    identical, near = twins.identical, twins.near
    firsts = np.flatnonzero(identical.row == identical.first)[:SETS]
    sets = [near.row[near.first == first].tolist() for first in near.first[near.row == near.first][:SETS]]
    suspects = zip(*(column[:SUSPECTS].tolist() for column in doubts.suspects), strict=True)
    outliers = zip(*(column[:OUTLIERS].tolist() for column in doubts.outliers), strict=True)
    return {
        "suspects": [
            Pick([(dataset, row), (dataset, other)], f"score {score:.2f}") for row, other, score in suspects
        ],
        "outliers": [Pick([(dataset, row)], f"{score:.3g}× the usual") for row, _, score in outliers],
        "duplicates": [
            Pick([(dataset, int(identical.row[at])), (dataset, int(identical.twin[at]))]) for at in firsts
        ],
        "near_copies": [
            Pick(
                [(dataset, row) for row in rows[:SET_MEMBERS]],
                f"of {len(rows):,}" if rows[SET_MEMBERS:] else "",
            )
            for rows in sets
        ],
    }


def cards(ctx: Context, picks: dict[str, list[Pick]], jobs: dict[str, Job]) -> dict[str, list[Card]]:
    """`jobs` has the job that read each data group, by its key."""
    wanted = [one for own in picks.values() for pick in own for one in pick.rows]
    entries = {
        dataset.key: _entries(
            ctx, jobs[dataset.key], dataset, {row for one, row in wanted if one.key == dataset.key}
        )
        for dataset in {dataset.key: dataset for dataset, _ in wanted}.values()
    }
    return {
        name: [Card([entries[dataset.key][row] for dataset, row in pick.rows], pick.remark) for pick in own]
        for name, own in picks.items()
    }


def _entries(ctx: Context, job: Job, dataset: Dataset, wanted: set[int]) -> dict[int, Entry]:
    rows = sorted(wanted)
    id, label = (take(ctx, dataset.location / name, np.array(rows)) for name in ("id", "label"))
    ids = dict(zip(rows, id.tolist(), strict=True))
    pictures = thumbnails(ctx, job, dataset, ids) if has_images(dataset) else {}
    return {
        row: Entry(ids[row], name, pictures.get(row))
        for row, name in zip(rows, class_names(dataset)[label], strict=True)
    }
