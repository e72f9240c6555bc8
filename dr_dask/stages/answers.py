"""A finished search, stored in blocks of queries: neighbours, votes, and counts of what was right."""

from dataclasses import dataclass, replace

import numpy as np

from dr_dask.core import votes
from dr_dask.core.space import Arrays
from dr_dask.core.votes import Ballot
from dr_dask.planning.tiling import block_rows
from dr_dask.stages.checkpoints import spans
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays
from dr_dask.store.schema import Dataset

FEW_ROWS = 2**13


@dataclass(frozen=True)
class Answers:
    """Each block has these arrays, as far as they were asked for.

    row, distance       (dims, query, rank), nearest first; only the first repeat has distances
    predicted, share    (vote, dims, query): the winning class, and its share of the vote
    right               (vote, dims, class): how many queries of each class were right
    hits                (dims, recall_at + 1): how many queries found so many of their true neighbours
    """

    folder: Location
    repeats: int
    dims: int
    """How many dimensions were requested."""
    queries: int
    k: int
    """Neighbours that are searched for."""
    ranks: int
    """Those of them that are kept."""

    @property
    def block(self) -> int:
        """Several, where that lets workers share the merging."""
        return min(block_rows(self.dims, self.k), max(FEW_ROWS, 1 << (self.queries // 8).bit_length()))

    @property
    def spans(self) -> list[tuple[int, int]]:
        return spans(self.queries, self.block)

    def name(self, repeat: int, block: int) -> str:
        return f"answers-{repeat}-{self.block}-{block}"

    def load(self, name: str, repeat: int, block: int) -> np.ndarray:
        return load_arrays(self.folder / f"{self.name(repeat, block)}.npz", name)[""]

    def read(
        self, name: str, start: int, stop: int, at: tuple[int | slice, ...], repeat: int = 0
    ) -> np.ndarray:
        """For queries start to stop, of which there is at least one. `at` indexes the axes before theirs."""
        parts, axis = [], sum(isinstance(index, slice) for index in at)
        for edge in range(start - start % self.block, stop, self.block):
            stored = self.load(name, repeat, edge // self.block)
            parts.append(stored[*at, max(start - edge, 0) : stop - edge].copy())
        return np.concatenate(parts, axis=axis)

    def total(self, name: str, repeat: int = 0) -> np.ndarray:
        return np.sum([self.load(name, repeat, block) for block in range(len(self.spans))], axis=0)


@dataclass(frozen=True)
class Marking:
    """What becomes of a block's neighbours before they are stored."""

    references: Dataset
    vote: tuple[int, ...] = ()
    """Empty where the references have no labels."""
    ballot: Ballot = Ballot()
    truth: Location | None = None
    """The queries' labels, as the references number them."""
    recall_at: int = 0
    baseline: Answers | None = None
    """The true neighbours. None where these are they."""

    def against(self, baseline: Answers | None) -> "Marking":
        return replace(self, baseline=baseline)

    def marked(self, ranks: int, repeat: int, start: int, distances: np.ndarray, rows: np.ndarray) -> Arrays:
        """rows (dims, query, k) for the queries from `start`, and distances of those that stay or vote."""
        made, stop = {"row": rows[..., :ranks]}, start + rows.shape[1]
        if self.vote:
            predicted, share = self._votes(distances, rows)
            made |= {"predicted": predicted} | ({"share": share} if max(self.vote) > 1 and not repeat else {})
        if self.truth:
            truth, classes = arrays.read(self.truth, slice(start, stop)), self.references.classes
            right = [
                [np.bincount(truth[one == truth], minlength=classes) for one in own] for own in predicted
            ]
            made["right"] = np.array(right, np.int32)
        if self.recall_at and not repeat:
            true = self.baseline.read("row", start, stop, (0,)) if self.baseline else rows[0]
            hits = votes.hits(rows[..., : self.recall_at], true[:, : self.recall_at])
            made["hits"] = np.array([np.bincount(one, minlength=self.recall_at + 1) for one in hits])
        return made if repeat else made | {"distance": distances[..., :ranks]}

    def _votes(self, distances: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = self.references.tie_order()
        rank, order = np.append(np.argsort(order), -1).astype(np.int32), np.append(order, -1).astype(np.int32)
        voters = rows[..., : max(self.vote)]
        labels = rank[arrays.take(self.references.location / "label", voters.ravel())].reshape(
            -1, max(self.vote)
        )
        distances = distances.reshape(len(labels), -1)
        won = [self.ballot.winners(labels[:, :k], distances[:, :k]) for k in self.vote]
        winners, shares = (np.stack(part).reshape(-1, *rows.shape[:2]) for part in zip(*won, strict=True))
        return order[winners], shares
