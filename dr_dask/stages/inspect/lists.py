"""The findings as CSV files. In each, the last column says how much of the collection the list covers."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from dr_dask.report.checks import Duplicates, Links
from dr_dask.report.findings import Findings, Rejects
from dr_dask.stages.inspect.samples import rows_of
from dr_dask.store import arrays
from dr_dask.store.csv_files import encode
from dr_dask.study import Study

LISTS = ("recall.csv", "confusions.csv", "duplicates.csv", "near_copies.csv", "suspects.csv", "outliers.csv")
LONGEST = 100_000
REJECTS_SHOWN = 20

Columns = dict[str, Sequence[Any] | np.ndarray]


def ids(study: Study, lists: list[Links], copies: Duplicates) -> dict[int, str]:
    """The ids of the rows that are listed, and of no others."""
    rows = np.union1d(rows_of(links.pick(slice(LONGEST)) for links in lists), copies.row[:LONGEST])
    return dict(zip(rows.tolist(), arrays.take(study.dataset.location / "id", rows).tolist(), strict=True))


def rejects(study: Study) -> Rejects:
    with io.TextIOWrapper((study.folder / "rejected.csv").open(), encoding="utf-8", newline="") as file:
        first = [(row["id"], row["reason"]) for row in islice(csv.DictReader(file), REJECTS_SHOWN)]
    return Rejects(study.counts["rejected"], first)


def write_lists(study: Study, findings: Findings) -> None:
    rows, queried = study.dataset.rows, len(study.queried)
    for name, (length, columns) in zip(LISTS, _lists(study, findings), strict=True):
        whole = queried == rows or name == "duplicates.csv"
        covers = "all rows" if whole else f"a sample of {queried} of {rows} rows"
        covers += f"; the first {LONGEST} of {length} entries" if length > LONGEST else ""
        lines = zip(*(np.asarray(column[:LONGEST], object) for column in columns.values()), strict=True)
        content = encode([(*columns, "covers")]) + encode((*line, covers) for line in lines)
        (study.folder / name).write_bytes(content)


def _lists(study: Study, findings: Findings) -> Iterator[tuple[int, Columns]]:
    """(entries, columns) in the order of LISTS."""
    yield len(findings.recall.label), _recall(findings)
    yield len(findings.confusions.label), _confusions(findings)
    yield len(findings.duplicates.row), _duplicates(study, findings)
    yield len(findings.near_copies.row), _pairs(study, findings, findings.near_copies)
    yield len(findings.suspects.row), _suspects(study, findings)
    yield len(findings.outliers.row), _pairs(study, findings, findings.outliers)


def _recall(findings: Findings) -> Columns:
    label, scored, right = findings.recall
    percent = np.round(100 * right / scored, 2)
    return {"label": findings.classes[label], "rows": scored, "right": right, "recall": percent}


def _confusions(findings: Findings) -> Columns:
    label, predicted, times, scored = (column[:LONGEST] for column in findings.confusions)
    return {
        "label": findings.classes[label],
        "predicted": findings.classes[predicted],
        "rows": times,
        "percent_of_label": np.round(100 * times / scored, 2),
    }


def _duplicates(study: Study, findings: Findings) -> Columns:
    row, first, _, conflicting = (column[:LONGEST] for column in findings.duplicates)
    return {
        "id": _named(findings, row),
        "label": findings.classes[study.label[row]],
        "set": np.cumsum(row == first),
        "conflicting": np.where(conflicting, "yes", "no"),
    }


def _suspects(study: Study, findings: Findings) -> Columns:
    identical = np.arange(min(LONGEST, len(findings.suspects.row))) < findings.conflicting
    reason = np.where(identical, "identical with another label", "nearest has another label")
    return {**_pairs(study, findings, findings.suspects), "reason": reason}


def _pairs(study: Study, findings: Findings, links: Links) -> Columns:
    row, neighbor, distance = links.pick(slice(LONGEST))
    return {
        "id": _named(findings, row),
        "label": findings.classes[study.label[row]],
        "neighbor": _named(findings, neighbor),
        "neighbor_label": findings.classes[study.label[neighbor]],
        "distance": [f"{value:.6g}" for value in distance.tolist()],
    }


def _named(findings: Findings, rows: np.ndarray) -> list[str]:
    return [findings.ids[row] for row in rows.tolist()]
