"""The findings as CSV files. In most, `covers` says how much of the collection the list covers."""

import csv
import io
from itertools import islice
from typing import NamedTuple

import numpy as np

from dr_dask.core.audit import cleaning
from dr_dask.core.audit.mistakes import ClassRecall, Confusions
from dr_dask.findings import Rejects, Twins
from dr_dask.stages.checkpoints import spans
from dr_dask.stages.context import Context
from dr_dask.stages.inspect.doubts import Doubts
from dr_dask.stages.likeness.pairs import distances
from dr_dask.stages.likeness.twins import IDENTICAL, KINDS, Leaks
from dr_dask.stages.rows.passes import take
from dr_dask.store.csv_files import encode, encode_columns
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset

LONGEST = 100_000
BATCH = 10_000
REJECTS_SHOWN = 20
REASONS = np.array(["nearest has another label", cleaning.TEXT[cleaning.Reason.CONFLICT]], object)

Columns = dict[str, np.ndarray]


class Listing(NamedTuple):
    """The first LONGEST of so many entries. `later` are the columns that follow `covers`."""

    entries: int
    columns: Columns
    later: Columns | None = None

    def write(self, file: Location, covered: int, rows: int) -> None:
        covers = "all rows" if covered == rows else f"a sample of {covered} of {rows} rows"
        covers += f"; the first {LONGEST} of {self.entries} entries" if self.entries > LONGEST else ""
        same = np.broadcast_to(np.array(covers, object), min(self.entries, LONGEST))
        write_columns(file, self.columns | {"covers": same} | (self.later or {}))


def write_columns(file: Location, columns: Columns) -> None:
    with file.writer() as stream:
        stream.write(encode([list(columns)]))
        for span in spans(min(map(len, columns.values())), BATCH):
            stream.write(encode_columns([column[slice(*span)] for column in columns.values()]))


def class_names(dataset: Dataset) -> np.ndarray:
    """With an empty one for no label."""
    return np.array([*dataset.column("classes").tolist(), ""], object)


def rejects(folder: Location, total: int) -> Rejects:
    with io.TextIOWrapper((folder / "rejected.csv").open(), encoding="utf-8", newline="") as file:
        return Rejects(
            total, [(row["id"], row["reason"]) for row in islice(csv.DictReader(file), REJECTS_SHOWN)]
        )


def of_classes(classes: np.ndarray, recall: ClassRecall, confusions: Confusions) -> dict[str, Listing]:
    label, scored, right = recall
    percent = np.round(100 * right / scored, 2)
    recalled = {"label": classes[label], "rows": scored, "right": right, "recall": percent}
    label, predicted, times = (column[:LONGEST] for column in confusions)
    confused = {"label": classes[label], "predicted": classes[predicted], "rows": times}
    confused["percent_of_label"] = np.round(100 * times / recall.scored_of(label), 2)
    return {"recall": Listing(len(scored), recalled), "confusions": Listing(len(confusions.label), confused)}


def write_leaks(ctx: Context, file: Location, training: Dataset, test: Dataset, leaks: Leaks) -> None:
    distance, near = np.zeros(len(leaks.row)), leaks.kind != IDENTICAL
    distance[near] = distances(ctx, test, leaks.row[near], training, leaks.twin[near])
    columns = {
        "id": take(ctx, test.location / "id", leaks.row),
        "twin": take(ctx, training.location / "id", leaks.twin),
    }
    kind = np.array(KINDS, object)[leaks.kind]
    write_columns(file, columns | {"distance": _rounded(distance), "kind": kind})


def of_rows(ctx: Context, dataset: Dataset, twins: Twins, doubts: Doubts) -> dict[str, Listing]:
    near, suspects, outliers = twins.near, doubts.suspects, doubts.outliers
    by_set = np.lexsort((near.row, near.first))
    linked = {
        "near_copies": (near.row[by_set], near.partner[by_set]),
        "suspects": suspects[:2],
        "outliers": outliers[:2],
    }
    row, neighbor = (np.concatenate([pair[side][:LONGEST] for pair in linked.values()]) for side in (0, 1))
    same, first, _, conflicting = (column[:LONGEST] for column in twins.identical)
    listed, count = np.concatenate([row, neighbor, same]), len(row)
    ids = take(ctx, dataset.location / "id", listed)
    labels = class_names(dataset)[take(ctx, dataset.location / "label", listed)]
    pairs = {
        "id": ids[:count],
        "label": labels[:count],
        "neighbor": ids[count : 2 * count],
        "neighbor_label": labels[count : 2 * count],
        "distance": _rounded(distances(ctx, dataset, row, dataset, neighbor)),
    }
    edges = np.cumsum([min(len(rows), LONGEST) for rows, _ in linked.values()])[:-1]
    copied, doubted, far = (
        dict(zip(pairs, own, strict=True))
        for own in zip(*(np.split(c, edges) for c in pairs.values()), strict=True)
    )
    is_identical = np.isin(suspects.row, twins.identical.row[twins.identical.conflicting]) & (
        suspects.score == 1
    )
    identical = {"id": ids[2 * count :], "label": labels[2 * count :], "set": np.cumsum(same == first)}
    return {
        "duplicates": Listing(len(twins.identical.row), identical | {"conflicting": _yes(conflicting)}),
        "near_copies": Listing(len(near.row), copied, {"set": np.cumsum((near.row == near.first)[by_set])}),
        "suspects": Listing(
            len(suspects.row),
            doubted | {"reason": REASONS[is_identical.astype(np.int8)]},
            {"score": suspects.score.round(4), "suggested": doubted["neighbor_label"]},
        ),
        "outliers": Listing(
            len(outliers.row),
            far,
            {
                "score": _rounded(outliers.score),
                "flagged": _yes(np.arange(len(outliers.row)) < doubts.flagged),
            },
        ),
    }


def _yes(mask: np.ndarray) -> np.ndarray:
    return np.array(["no", "yes"], object)[mask.astype(np.int8)]


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.fromiter((float(f"{value:.6g}") for value in values), np.float64)
