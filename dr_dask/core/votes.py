"""From the nearest neighbours' labels to a prediction."""

from dataclasses import dataclass

import numpy as np

NO_CLASS = -1


@dataclass(frozen=True)
class Ballot:
    """How neighbours vote. `softmax` takes cosine distances, and weighs by exp(cosine / temperature)."""

    weights: str = "uniform"
    temperature: float = 0.07

    def weigh(self, distances: np.ndarray) -> np.ndarray:
        """distances (m, k), rising -> weights (m, k)."""
        if self.weights == "softmax":
            return np.exp((distances[:, :1] - distances) / self.temperature)
        if self.weights == "uniform":
            return np.ones(distances.shape)
        # As in scikit-learn, neighbours at no distance take the whole vote.
        touching = distances[:, :1] == 0
        return np.where(touching, distances == 0, 1 / np.where(touching, 1, distances))

    def shares(self, labels: np.ndarray, distances: np.ndarray, classes: int) -> np.ndarray:
        """Each class's share of the vote, (m, classes)."""
        cells = np.arange(len(labels))[:, None] * classes + labels
        totals = np.bincount(cells.ravel(), self.weigh(distances).ravel(), len(labels) * classes)
        totals = totals.reshape(len(labels), classes)
        return totals / totals.sum(axis=1, keepdims=True)

    def winners(self, labels: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """labels (m, k) -> the winning label (m,) and its share. Ties go to the lowest label."""
        if labels.shape[1] == 1:
            return labels[:, 0], np.ones(len(labels))
        # Classes are numbered afresh within each query, so that their number costs no memory.
        order = np.argsort(labels, axis=1, kind="stable")
        ordered, local = np.take_along_axis(labels, order, 1), np.empty(labels.shape, np.intp)
        numbers = np.cumsum(np.diff(ordered, axis=1, prepend=ordered[:, :1]) != 0, axis=1)
        np.put_along_axis(local, order, numbers, 1)
        shares = self.shares(local, distances, labels.shape[1])
        shares[ordered[:, 0] == NO_CLASS, 0] = 0
        each, best = np.arange(len(labels)), shares.argmax(axis=1)
        return ordered[each, (numbers == best[:, None]).argmax(axis=1)], shares[each, best]


def hits(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """How many of each query's true neighbours (m, k) are among those found (..., m, k)."""
    narrow = np.int32 if max(found.max(initial=0), truth.max(initial=0)) < 2**31 else np.int64
    both = np.concatenate([found, np.broadcast_to(truth, found.shape)], axis=-1, dtype=narrow)
    both.sort()
    return np.einsum("...k->...", both[..., 1:] == both[..., :-1], dtype=np.int32)
