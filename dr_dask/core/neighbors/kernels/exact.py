"""The float64 decision between the candidates that the filter lets through."""

from typing import Any

import numpy as np

from dr_dask.core.neighbors.kernels import lanes
from dr_dask.core.neighbors.kernels.lanes import at, inlined, kernel, load, square_root, view
from dr_dask.core.neighbors.structs import FOLD, I64, LINKS, NEXT, NEXT_FOLD, PLAIN, ROW, U8, Contest, Matrix

SQUARE = PLAIN * PLAIN
RESCALING = 2.0**600
CACHE_LINE, PREFETCHED = 64, 2048


@inlined
def row_of(rows: Matrix, row: int) -> U8:
    return at(rows.memory, row * rows.stride * rows.itemsize)


@inlined
def prefetch_row(rows: Matrix, row: int, width: int) -> None:
    for line in range(min(width * rows.itemsize, PREFETCHED) // CACHE_LINE + 1):
        lanes.prefetch(at(row_of(rows, row), line * CACHE_LINE))


@inlined
def value(row: U8, itemsize: int, column: int) -> float:
    if itemsize == 8:
        return view(row, np.float64)[column]
    return np.float64(view(row, np.float32)[column]) if itemsize == 4 else np.float64(row[column])


@inlined
def eight(row: U8, itemsize: int, column: int) -> Any:
    if itemsize == 8:
        return load(view(row, np.float64), column, 8)
    if itemsize == 4:
        return lanes.converted(load(view(row, np.float32), column, 8), np.float64)
    return lanes.converted(load(row, column, 8), np.float64)


@kernel
def squared_distance(one: U8, itemsize: int, other: U8, other_itemsize: int, length: int) -> float:
    """Eight running sums in a fixed order, so the bits are the same on every processor."""
    if itemsize == 1 and other_itemsize == 1:
        return _of_bytes(one, other, length)
    if itemsize == 8 and other_itemsize == 8:  # Each of these loops is compiled for its own types.
        total = _of_floats(one, 8, other, 8, length)
    elif itemsize == 4 and other_itemsize == 4:
        total = _of_floats(one, 4, other, 4, length)
    else:
        total = _of_floats(one, itemsize, other, other_itemsize, length)
    if 1 / SQUARE <= total <= SQUARE:
        return total
    return _rescaled(one, itemsize, other, other_itemsize, length, total < 1)


@inlined
def _of_floats(one: U8, itemsize: int, other: U8, other_itemsize: int, length: int) -> float:
    sums, whole = lanes.filled(0.0, 8), length >> 3
    for run in range(whole):
        sums += lanes.squared(eight(one, itemsize, 8 * run) - eight(other, other_itemsize, 8 * run))
    total = lanes.pairwise_sum(sums)
    for column in range(8 * whole, length):
        difference = value(one, itemsize, column) - value(other, other_itemsize, column)
        total += difference * difference
    return total


@kernel
def _of_bytes(one: U8, other: U8, length: int) -> float:
    total = 0
    for start in range(0, length, 2**15):  # A longer sum could overflow 32 bits.
        part = np.int32(0)
        for i in range(start, min(start + 2**15, length)):
            difference = np.int16(np.int16(one[i]) - np.int16(other[i]))
            part = np.int32(part + np.int32(difference) * np.int32(difference))
        total += int(part)
    return float(total)


@kernel
def _rescaled(one: U8, itemsize: int, other: U8, other_itemsize: int, length: int, small: bool) -> float:
    """What stands for the square of an extreme distance: see `Neighbors`."""
    before, after, total = 1.0 if small else 1 / RESCALING, RESCALING if small else 1.0, 0.0
    for column in range(length):
        apart = (
            value(one, itemsize, column) * before - value(other, other_itemsize, column) * before
        ) * after
        total += apart * apart
    if small:
        return square_root(square_root(total) * (PLAIN / RESCALING)) / SQUARE
    return square_root(square_root(total) * (RESCALING / PLAIN)) * SQUARE


@inlined
def scaled_distance(squared: float, scale: float) -> float:
    if squared < 1 / SQUARE:
        return (squared * SQUARE) * (squared * SQUARE) * scale / PLAIN
    if squared > SQUARE:
        return (squared / SQUARE) * (squared / SQUARE) * scale * PLAIN
    return square_root(squared) * scale


@inlined
def last_place(contest: Contest, query: int, length: int) -> int:
    return (length * contest.asked + query + 1) * contest.places - 1


@inlined
def offer(contest: Contest, query: int, length: int, reference: int, link: int) -> bool:
    """Enter a reference and its copies among the best, if their (distance, row number) is low enough."""
    links, fold, first = (
        contest.links,
        contest.fold[query],
        last_place(contest, query, length) + 1 - contest.places,
    )
    queries, references = contest.queries, contest.references
    copy, entered = _outside(links, link, fold), False
    one, other = row_of(queries, query), row_of(references, reference)
    distance = squared_distance(one, queries.itemsize, other, references.itemsize, contest.dims[length])
    squared, winners = at(contest.squared, first), at(contest.winners, first)
    while copy >= 0 and _enter(squared, winners, contest.places, distance, links[copy * LINKS + ROW]):
        copy, entered = _outside(links, links[copy * LINKS + NEXT], fold), True
    return entered


@inlined
def _outside(links: I64, copy: int, fold: int) -> int:
    return links[copy * LINKS + NEXT_FOLD] if copy >= 0 and links[copy * LINKS + FOLD] == fold else copy


@inlined
def _enter(squared: Any, winners: I64, k: int, distance: float, row: int) -> bool:
    if distance > squared[k - 1]:
        return False
    place = k
    while place and (
        distance < squared[place - 1] or (distance == squared[place - 1] and row < winners[place - 1])
    ):
        place -= 1
    if place == k or (place and winners[place - 1] == row):  # A second search meets the same rows again.
        return False
    for later in range(k - 1, place, -1):
        squared[later], winners[later] = squared[later - 1], winners[later - 1]
    squared[place], winners[place] = distance, row
    return True


@kernel
def scan(references: I64, count: int, contest: Contest) -> None:
    """Offer every one of these references to every query."""
    for place in range(count):
        for query in range(contest.asked):
            for length in range(contest.lengths):
                offer(contest, query, length, references[place], references[place])


@kernel
def offer_all(offers: I64, count: int, contest: Contest) -> None:
    """offers is (count, query | length | reference | link)."""
    for place in range(count):
        one = at(offers, 4 * place)
        offer(contest, one[0], one[1], one[2], one[3])
