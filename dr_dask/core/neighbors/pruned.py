"""The pruned sweep: every prefix length in one pass over the leaves.

A distance over a prefix of the coordinates is a lower bound for every longer prefix. So a query leaves a leaf
as soon as no lane is within its best at the largest length, and skips a leaf whose box is too far at every
length. Queries go in teams of near neighbours, so that a leaf is fetched once for a whole team.
"""

from typing import NamedTuple

import numpy as np

from dr_dask.core.neighbors import lanes
from dr_dask.core.neighbors.compiled import compiled
from dr_dask.core.neighbors.exact import Contest, limit, offer
from dr_dask.core.neighbors.leaves import LEAF, Leaves, aligned, spatial_order

TEAM = 64
SEEDS = 4
"""Nearest leaves that each query visits first, to start the rest of its search with a tight bound."""
RESTS = (5, 10, 15, 25, 40, 60, 80, 100, 130)
LONGEST_STRIDE = 50


class Team(NamedTuple):
    """Up to TEAM queries and their working space."""

    queries: np.ndarray  # (count,) positions in the contest
    points: np.ndarray  # (count, coordinate)
    fold: np.ndarray  # (count,)
    across: np.ndarray  # (boxed coordinate, TEAM): the points again, a lane for each query
    limits: np.ndarray  # (sweep, TEAM)
    sums: np.ndarray  # (TEAM, LEAF) running squared distances
    active: np.ndarray  # (TEAM,)
    zeros: np.ndarray  # (TEAM,)


class Stops(NamedTuple):
    """Where to look at the running distances."""

    after: np.ndarray  # rising numbers of coordinates
    sweep: np.ndarray  # which prefix length each stop answers; -1 where it only prunes


def search(contest: Contest, points: np.ndarray, fold: np.ndarray, leaves: Leaves) -> None:
    """Offer each query every reference of another fold that could win. points (m, width) are the queries'."""
    lengths = contest.dims - (contest.dims[-1] - points.shape[1])  # A filter may drop leading coordinates.
    stops = _stops(lengths)
    boxed = leaves.low.shape[1]
    order = spatial_order(np.ascontiguousarray(points[:, :boxed]))
    across, limits, sums = aligned((boxed, TEAM)), aligned((len(contest.dims), TEAM)), aligned((TEAM, LEAF))
    space = across, limits, sums, np.zeros(TEAM + 1, np.int64), aligned((TEAM,))
    nearness, seeds = np.empty(len(leaves.low), np.float32), np.empty(len(leaves.low), np.int64)
    for start in range(0, len(order), TEAM):
        queries = order[start : start + TEAM]
        team = Team(queries, points[queries], fold[queries].astype(np.float32), *space)
        across[:, : len(queries)] = team.points[:, :boxed].T
        across[:, len(queries) :] = across[:, :1]
        _rank_leaves(team, leaves, nearness, seeds, np.empty((SEEDS, TEAM), np.int64))
        _visit_all(contest, team, leaves, stops, nearness.argsort(), seeds)


def _stops(dims: np.ndarray) -> Stops:
    rests = (*RESTS, *range(RESTS[-1] + LONGEST_STRIDE, dims[-1], LONGEST_STRIDE))
    needed = [rest for rest in rests if rest < dims[-1] and np.abs(dims - rest).min() > min(rest // 5, 20)]
    after = np.union1d(dims, needed).astype(np.int64)
    return Stops(after, np.where(np.isin(after, dims), dims.searchsorted(after), -1))


@compiled
def _rank_leaves(
    team: Team, leaves: Leaves, nearness: np.ndarray, seeds: np.ndarray, top: np.ndarray
) -> None:
    """Each leaf's distance from the team, and in `seeds` a bit for each query that should start there."""
    best, distances = team.sums[:SEEDS], team.sums[SEEDS]
    best.fill(np.inf)
    top.fill(0)
    for leaf in range(len(nearness)):
        total = lanes.load(team.zeros, 0, TEAM)
        for column in range(len(team.across)):
            across = lanes.load(team.across, column * TEAM, TEAM)
            total = lanes.add_squared_difference(total, across, leaves.centre[leaf, column])
        nearness[leaf], seeds[leaf] = lanes.least(total), 0
        closer = lanes.at_most(total, lanes.load(best[SEEDS - 1], 0, TEAM))
        lanes.store(distances, 0, total)
        while closer:
            member, place = lanes.lowest_bit(closer), SEEDS - 1
            closer &= closer - 1
            while place and distances[member] < best[place - 1, member]:
                best[place, member], top[place, member] = best[place - 1, member], top[place - 1, member]
                place -= 1
            best[place, member], top[place, member] = distances[member], leaf
    for place in range(SEEDS):
        for member in range(len(team.queries)):
            seeds[top[place, member]] |= 1 << member


@compiled
def _visit_all(
    contest: Contest, team: Team, leaves: Leaves, stops: Stops, order: np.ndarray, seeds: np.ndarray
) -> None:
    team.limits.fill(-1.0)  # No distance is negative, so empty lanes are never interested.
    for member in range(len(team.queries)):
        for sweep in range(len(contest.dims)):
            team.limits[sweep, member] = limit(contest, team.queries[member], sweep)
    for flip in (0, -1):
        for leaf in order:
            visitors = seeds[leaf] ^ flip
            if visitors:
                _visit(
                    contest, team, leaves, stops, leaf, visitors & _interested(contest, team, leaves, leaf)
                )


@compiled
def _interested(contest: Contest, team: Team, leaves: Leaves, leaf: int) -> int:
    """A bit for each query that the leaf's box is near enough to, at some prefix length."""
    total, interested, sweep = lanes.load(team.zeros, 0, TEAM), 0, 0
    last = len(contest.dims) - 1
    for column in range(len(team.across)):
        across = lanes.load(team.across, column * TEAM, TEAM)
        total = lanes.add_squared_gap(total, across, leaves.low[leaf, column], leaves.high[leaf, column])
        if sweep < last and contest.dims[sweep] == column + 1:
            interested |= lanes.at_most(total, lanes.load(team.limits, sweep * TEAM, TEAM))
            sweep += 1
    return interested | lanes.at_most(total, lanes.load(team.limits, last * TEAM, TEAM))


@compiled
def _visit(contest: Contest, team: Team, leaves: Leaves, stops: Stops, leaf: int, visitors: int) -> None:
    active, sums, points, limits = team.active, team.sums, leaves.points[leaf], team.limits
    count, start, last = 0, 0, len(contest.dims) - 1
    while visitors:
        member = lanes.lowest_bit(visitors)
        visitors &= visitors - 1
        barred = lanes.infinite_where_equal(lanes.load(leaves.fold, leaf * LEAF, LEAF), team.fold[member])
        lanes.store(sums, member * LEAF, barred)
        active[count] = member
        count += 1
    for stop in range(len(stops.after)):
        if not count:
            return
        end, sweep, staying = stops.after[stop], stops.sweep[stop], 0
        for place in range(count):
            member = np.uint64(active[place])
            total, query = lanes.load(sums, member * LEAF, LEAF), team.points[member]
            for column in range(np.uint64(start), np.uint64(end)):
                total = lanes.add_squared_difference(
                    total, lanes.load(points, column * LEAF, LEAF), query[column]
                )
            lanes.store(sums, member * LEAF, total)
            least = lanes.least(total)
            if sweep >= 0 and least <= limits[sweep, member]:
                _decide(contest, team, leaves.members[leaf], active[place], sweep, least)
            # No branch: whether a query stays is too hard to predict.
            active[staying] = member
            staying += least <= limits[last, member]
        count, start = staying, end


@compiled
def _decide(
    contest: Contest, team: Team, references: np.ndarray, member: int, sweep: int, least: float
) -> None:
    """Offer the lanes within the limit, the nearest first, since it usually rules out the others."""
    total, query = lanes.load(team.sums, member * LEAF, LEAF), team.queries[member]
    candidates, offered = lanes.at_most(total, least), 0
    while candidates:
        lane = lanes.lowest_bit(candidates)
        offered |= 1 << lane
        if offer(contest, query, sweep, references[lane]):
            team.limits[sweep, member] = limit(contest, query, sweep)
        candidates = lanes.at_most(total, team.limits[sweep, member]) & ~offered
