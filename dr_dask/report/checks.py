"""What is wrong with a collection, from labels and nearest neighbours. Arrays in, arrays out."""

from typing import NamedTuple

import numpy as np

FAR_SHARE = 0.01
FEWEST_OUTLIERS = 10


class Links(NamedTuple):
    """Rows, each with its nearest row in another fold and the distance between their stored features."""

    row: np.ndarray
    neighbor: np.ndarray
    distance: np.ndarray

    def pick(self, selection: np.ndarray | slice) -> "Links":
        return Links(*(column[selection] for column in self))

    def closest_first(self) -> "Links":
        return self.pick(np.argsort(self.distance, kind="stable"))


class Recall(NamedTuple):
    """Per class that has scored rows, worst first."""

    label: np.ndarray
    scored: np.ndarray
    right: np.ndarray

    def scored_of(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(self.label, self.scored)[labels]


class Confusions(NamedTuple):
    """Per pair of true and predicted class, commonest first."""

    label: np.ndarray
    predicted: np.ndarray
    times: np.ndarray


class Duplicates(NamedTuple):
    """Every row that equals another: set by set, those with conflicting labels first.

    `first` is the lowest row of the set, and `twin` another row of it, of another label where there is one.
    """

    row: np.ndarray
    first: np.ndarray
    twin: np.ndarray
    conflicting: np.ndarray

    @property
    def sets(self) -> int:
        return int(np.count_nonzero(self.row == self.first))


def recall(label: np.ndarray, predicted: np.ndarray) -> Recall:
    scored = np.bincount(label)
    right = np.bincount(label[label == predicted], minlength=len(scored))
    present = np.flatnonzero(scored)
    order = present[np.argsort(right[present] / scored[present], kind="stable")]
    return Recall(order, scored[order], right[order])


def confusions(label: np.ndarray, predicted: np.ndarray) -> Confusions:
    """Only pairs that occur are held: the full matrix of 20,000 classes would take 3 GB."""
    wrong = label != predicted
    pairs, times = np.unique(label[wrong].astype(np.int64) << 32 | predicted[wrong], return_counts=True)
    order = np.argsort(-times, kind="stable")
    true, taken_for = (pairs >> 32).astype(np.int32)[order], pairs.astype(np.int32)[order]
    return Confusions(true, taken_for, times[order])


def duplicates(row_hash: np.ndarray, label: np.ndarray) -> Duplicates:
    row = _repeated(row_hash)
    _, start, of_set = np.unique(row_hash[row], return_index=True, return_inverse=True)
    first = row[start][of_set]
    dissents = label[row] != label[first]
    conflicting = (np.bincount(of_set, dissents) > 0)[of_set]
    other = np.zeros(len(start), np.int64)
    np.maximum.at(other, of_set, np.where(dissents == conflicting, row, 0))
    twin = np.where(np.where(conflicting, dissents, row != first), first, other[of_set])
    order = np.lexsort((first, ~conflicting))
    return Duplicates(row[order], first[order], twin[order], conflicting[order])


def _repeated(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return np.empty(0, np.int64)
    return np.flatnonzero(twice.take(np.searchsorted(twice, values), mode="clip") == values)


def suspects(links: Links, label: np.ndarray, copies: Duplicates) -> Links:
    """Distinct rows whose label is in doubt: conflicting duplicates, then the outvoted, closest first."""
    row, twin = copies.row[copies.conflicting], copies.twin[copies.conflicting]
    doubted = np.flatnonzero(_outvoted(links, label) & ~np.isin(links.row, row))
    doubted = doubted[np.argsort(links.distance[doubted], kind="stable")]
    heads = row, twin, np.zeros(len(row))
    return Links(*(np.concatenate([head, rest[doubted]]) for head, rest in zip(heads, links, strict=True)))


def _outvoted(links: Links, label: np.ndarray) -> np.ndarray:
    """Which links join two labels, less those where the neighbour's is the likelier fault.

    A row is cleared by any row that has it for its nearest and shares its label, or by a neighbour that
    nobody agrees with and that has more rows against it.
    """
    split = label[links.row] != label[links.neighbor]
    backed = np.zeros(len(label), bool)
    backed[links.row[~split]] = backed[links.neighbor[~split]] = True
    against = _opponents(links, split, len(label))
    victim = ~backed[links.neighbor] & (against[links.neighbor] > against[links.row])
    return split & ~backed[links.row] & ~victim


def _opponents(links: Links, split: np.ndarray, rows: int) -> np.ndarray:
    """For each row, how many others a split link joins it to. A mutual pair counts once."""
    nearest = np.full(rows, -1, np.min_scalar_type(-rows))
    nearest[links.row] = links.neighbor
    one_way = split & (nearest[links.neighbor] != links.row)
    against = np.bincount(links.neighbor[one_way], minlength=rows).astype(np.int32)
    against[links.row] += split
    return against


def outliers(links: Links) -> Links:
    """The hundredth of the rows that are farthest from their nearest neighbour, farthest first."""
    count = min(len(links.row), max(FEWEST_OUTLIERS, int(FAR_SHARE * len(links.row))))
    far = np.flatnonzero(links.distance >= np.partition(links.distance, -count)[-count])
    return links.pick(far[np.argsort(-links.distance[far], kind="stable")[:count]])


def mistakes(links: Links, label: np.ndarray, count: int) -> Links:
    """Wrong predictions, evenly spread over the collection."""
    wrong = np.flatnonzero(label[links.row] != label[links.neighbor])
    return links.pick(wrong[spread(len(wrong), count)])


def spread(length: int, count: int) -> np.ndarray:
    """At most `count` distinct positions below `length`, evenly spaced."""
    count = min(count, length)
    return (2 * np.arange(count) + 1) * length // max(1, 2 * count)


def one_per_pair(links: Links, count: int) -> Links:
    """The first `count` links, leaving out any that is an earlier one turned round."""
    head = links.pick(slice(2 * count))
    _, first = np.unique(np.sort([head.row, head.neighbor], axis=0), axis=1, return_index=True)
    return head.pick(np.sort(first)[:count])
