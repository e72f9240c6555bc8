"""The findings as CSV files. In each, the last column says how much of the collection the list covers."""

import csv
import io
from collections.abc import Iterator
from itertools import islice, repeat

import numpy as np

from dr_dask.report.checks import Duplicates, Links
from dr_dask.report.findings import Findings, Rejects
from dr_dask.stages.inspect.samples import rows_of
from dr_dask.store import arrays
from dr_dask.store.csv_files import encode
from dr_dask.study import Study

LONGEST = 100_000
BATCH = 10_000
REJECTS_SHOWN = 20
REASONS = np.array(["nearest has another label", "identical with another label"], object)

Columns = dict[str, np.ndarray]


class Ids:
    """The ids of the rows that are listed, read in one pass, and of no others."""

    def __init__(self, study: Study, lists: list[Links], copies: Duplicates) -> None:
        self.rows = np.union1d(rows_of(links.pick(slice(LONGEST)) for links in lists), copies.row[:LONGEST])
        self.ids = arrays.take(study.dataset.location / "id", self.rows)

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self.ids[np.searchsorted(self.rows, rows)]


def rejects(study: Study) -> Rejects:
    with io.TextIOWrapper((study.folder / "rejected.csv").open(), encoding="utf-8", newline="") as file:
        first = [(row["id"], row["reason"]) for row in islice(csv.DictReader(file), REJECTS_SHOWN)]
    return Rejects(study.counts["rejected"], first)


def write_lists(study: Study, findings: Findings, ids: Ids) -> None:
    rows, queried = study.dataset.rows, len(study.queried)
    for name, length, columns in _lists(study, findings, ids):
        whole = queried == rows or name == "duplicates"
        covers = "all rows" if whole else f"a sample of {queried} of {rows} rows"
        covers += f"; the first {LONGEST} of {length} entries" if length > LONGEST else ""
        with (study.folder / f"{name}.csv").writer() as file:
            file.write(encode([(*columns, "covers")]))
            for start in range(0, min(length, LONGEST), BATCH):
                batch = (column[start : start + BATCH].tolist() for column in columns.values())
                file.write(encode(zip(*batch, repeat(covers))))


def _lists(study: Study, findings: Findings, ids: Ids) -> Iterator[tuple[str, int, Columns]]:
    """(name, entries, the columns of the first LONGEST)."""
    yield "recall", len(findings.recall.label), _recall(findings)
    yield "confusions", len(findings.confusions.label), _confusions(findings)
    yield "duplicates", len(findings.duplicates.row), _duplicates(study, findings, ids)
    yield "near_copies", len(findings.near_copies.row), _pairs(study, findings, ids, findings.near_copies)
    yield "suspects", len(findings.suspects.row), _suspects(study, findings, ids)
    yield "outliers", len(findings.outliers.row), _pairs(study, findings, ids, findings.outliers)


def _recall(findings: Findings) -> Columns:
    label, scored, right = (column[:LONGEST] for column in findings.recall)
    percent = np.round(100 * right / scored, 2)
    return {"label": findings.classes[label], "rows": scored, "right": right, "recall": percent}


def _confusions(findings: Findings) -> Columns:
    label, predicted, times = (column[:LONGEST] for column in findings.confusions)
    return {
        "label": findings.classes[label],
        "predicted": findings.classes[predicted],
        "rows": times,
        "percent_of_label": np.round(100 * times / findings.recall.scored_of(label), 2),
    }


def _duplicates(study: Study, findings: Findings, ids: Ids) -> Columns:
    row, first, _, conflicting = (column[:LONGEST] for column in findings.duplicates)
    return {
        "id": ids.of(row),
        "label": findings.classes[study.label[row]],
        "set": np.cumsum(row == first),
        "conflicting": np.where(conflicting, "yes", "no"),
    }


def _suspects(study: Study, findings: Findings, ids: Ids) -> Columns:
    identical = np.arange(min(LONGEST, len(findings.suspects.row))) < findings.conflicting
    return {**_pairs(study, findings, ids, findings.suspects), "reason": REASONS[identical.astype(int)]}


def _pairs(study: Study, findings: Findings, ids: Ids, links: Links) -> Columns:
    row, neighbor, distance = links.pick(slice(LONGEST))
    return {
        "id": ids.of(row),
        "label": findings.classes[study.label[row]],
        "neighbor": ids.of(neighbor),
        "neighbor_label": findings.classes[study.label[neighbor]],
        "distance": np.fromiter((float(f"{value:.6g}") for value in distance), np.float64),
    }
