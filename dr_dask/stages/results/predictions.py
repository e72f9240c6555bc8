"""predictions.csv: tasks write its parts, and the driver joins them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dr_dask.stages.answers import Answers
from dr_dask.stages.checkpoints import Step, spans
from dr_dask.stages.classes import relabelling
from dr_dask.stages.rows import parts
from dr_dask.store import arrays, csv_files
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json, save_json
from dr_dask.store.schema import Dataset

PART_CELLS = 2**15
"""Neighbours in one part. Each part reads the ids of all rows, so more rows make larger parts."""


@dataclass(frozen=True)
class Predictions:
    answers: Answers
    position: int
    queries: Dataset
    references: Dataset
    scratch: Location
    sample: Location | None = None
    """The rows of `queries` that were answered, unless all were."""
    fold: Location | None = None
    vote: int | None = None
    """Where several neighbours vote, which of the answers' votes counts."""
    ranks: int = 1

    @property
    def steps(self) -> list[Step]:
        return [Step(self._tally(span), partial(self._write_part, span)) for span in self._spans]

    def join(self, to: Location) -> tuple[int, int]:
        """Returns how many queries were right, and how many have a label to be right about."""
        ranks = ["", *(f"_{rank}" for rank in range(2, self.ranks + 1))]
        found = [name + rank for rank in ranks for name in ("predicted", "neighbor", "distance")]
        found += [] if self.vote is None else ["share"]
        header = csv_files.encode([["id", "label", *(["fold"] if self.fold else []), *found]])
        parts.join(to, header, map(self._part, self._spans))
        right, labelled = np.sum([load_json(self._tally(span)) for span in self._spans], axis=0).tolist()
        return right, labelled

    @property
    def _spans(self) -> list[tuple[int, int]]:
        cells = PART_CELLS * (4 if self.references.rows > 2**20 else 1)
        return spans(self.answers.queries, max(1, cells // self.ranks))

    def _part(self, span: tuple[int, int]) -> Location:
        return self.scratch / f"{span[0]}.csv"

    def _tally(self, span: tuple[int, int]) -> Location:
        return self.scratch / f"{span[0]}.json"

    def _write_part(self, span: tuple[int, int]) -> None:
        rows = arrays.read(self.sample, slice(*span)) if self.sample else np.arange(*span)
        found, distance = (
            self.answers.read(name, *span, (self.position,))[:, : self.ranks] for name in ("row", "distance")
        )
        classes, known = _classes(self.references), relabelling(self.queries, self.references)
        ids, labels = _names(self.queries, rows, np.where(known < 0, _classes(self.queries), classes[known]))
        neighbors, predicted = (
            names.reshape(found.shape) for names in _names(self.references, found.ravel(), classes)
        )
        shares = []
        if self.vote is not None:
            winners, share = (
                self.answers.read(n, *span, (self.vote, self.position)) for n in ("predicted", "share")
            )
            predicted[:, 0], shares = classes[winners], [share]
        columns = [ids, labels, *([arrays.take(self.fold, rows)] if self.fold else [])]
        for rank in range(found.shape[1]):
            columns += [predicted[:, rank], neighbors[:, rank], distance[:, rank]]
        self._part(span).write_bytes(csv_files.encode_columns(columns + shares))
        labelled = (labels != "") & (predicted[:, 0] != "")
        save_json(
            self._tally(span), [int(np.sum(labelled & (labels == predicted[:, 0]))), int(labelled.sum())]
        )


def _names(dataset: Dataset, rows: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ids, labels = (arrays.take(dataset.location / name, rows) for name in ("id", "label"))
    return ids, classes[labels]


def _classes(dataset: Dataset) -> np.ndarray:
    """As text, with an empty one for no label."""
    return np.array([*dataset.column("classes").tolist(), ""], np.dtypes.StringDType())
