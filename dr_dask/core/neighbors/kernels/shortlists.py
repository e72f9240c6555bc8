"""Deciding late: references that pass the filter wait on a shortlist, and most are dropped from it unseen.

Codes nearly always give the true distance to within a step or two. So the k-th least sum is a good guess at
the k-th distance, and serves as the limit. Nothing rests on it: a member whose guess turns out to have been
too small searches again, without guessing. A slot is one member at one prefix length.
"""

import numpy as np

from dr_dask.core.neighbors.kernels import lanes
from dr_dask.core.neighbors.kernels.exact import last_place, offer, prefetch_row, scaled_distance
from dr_dask.core.neighbors.kernels.lanes import at, filled, inlined, kernel, load, square_root, store
from dr_dask.core.neighbors.kernels.tree import POSITION
from dr_dask.core.neighbors.structs import ABROAD, FULL, I64, LEAF, LINKS, ROUNDING, RUN, TEAM, U16, Sweep

COARSE = 128
"""Units. Under a lower limit, rounding lets many more through than are within reach."""


@inlined
def first_bits(count: int) -> int:
    return -1 if count >= 64 else (1 << count) - 1


@inlined
def _least_sums(sweep: Sweep, member: int, length: int) -> U16:
    """The k least so far, rising."""
    return at(sweep.scratch.least, (member * sweep.contest.lengths + length) * sweep.scratch.ranked)


@inlined
def _entries(sweep: Sweep, member: int, length: int) -> I64:
    return at(sweep.scratch.shortlists, (member * sweep.contest.lengths + length) * sweep.scratch.room)


@kernel
def start(sweep: Sweep, member: int, length: int) -> None:
    least = _least_sums(sweep, member, length)
    for place in range(0, sweep.scratch.ranked, RUN):
        store(least, place, filled(np.uint16(FULL), RUN))
    sweep.scratch.waiting[length * TEAM + member], sweep.scratch.floated[member] = 0, -1
    sweep.scratch.reach[length * TEAM + member] = np.inf
    _tighten(sweep, member, length, _known(sweep, member, length))


@inlined
def _known(sweep: Sweep, member: int, length: int) -> float:
    """The scaled distance beyond which no reference can take a place."""
    contest, scale = sweep.contest, sweep.team.scale
    last = last_place(contest, sweep.team.queries[member], length)
    worst = scaled_distance(contest.squared[last], scale)
    if contest.places == contest.k:
        return worst
    kth = scaled_distance(contest.squared[last - contest.places + contest.k], scale)
    return min(worst, kth * ROUNDING + contest.tolerance[length] * scale)


@inlined
def _tighten(sweep: Sweep, member: int, length: int, reach: float) -> None:
    """Set the squared distances, of points and of codes, that admit every reference within `reach`."""
    quantizer, scratch, slot = sweep.quantizer, sweep.scratch, length * TEAM + member
    segment = quantizer.end[length]
    scratch.reach[slot] = reach = min(reach, scratch.reach[slot])
    reach = reach * sweep.team.stretch + sweep.team.slack[member]
    scratch.box_limits[slot] = reach * reach
    reach += scratch.error[member * quantizer.segments + segment] + sweep.leaves.error[segment]
    units = reach * reach * (ROUNDING / quantizer.unit) + 0.5 * (
        segment + 1
    )  # Each segment's halving may round up.
    scratch.limits[slot] = int(units if units < FULL else FULL)


@inlined
def note(sweep: Sweep, leaf: int, member: int, length: int) -> None:
    """Shortlist the lanes within the limit, the nearest first, since it often rules out the others."""
    quantizer, leaves, scratch, contest, team = sweep
    last, slot = last_place(contest, team.queries[member], length), length * TEAM + member
    if (
        scratch.reach[slot] == 0
        and contest.squared[last] == 0
        and contest.winners[last] < leaves.lowest[leaf]
    ):
        return
    sums, guessing = load(scratch.sums, member * LEAF, LEAF), scratch.guessing[member]
    within = lanes.at_most(sums, scratch.limits[slot]) & first_bits(leaves.size - leaf * LEAF)
    if team.fold[member] != ABROAD:
        within &= ~lanes.equal(load(leaves.fold, leaf * LEAF, LEAF), team.fold[member])
    is_rough = scratch.limits[slot] < COARSE or not guessing or within & leaves.reflected[leaf] != 0
    if is_rough and within & (within - 1) and contest.dims[length] <= 2 * quantizer.uncoded:
        within &= _near_in_floats(sweep, leaf, member, length)
    chosen = _nearest(sums, within, contest.k, scratch.smallest[member], scratch.limits[slot])
    while chosen:
        kth = _enlist(sweep, leaf, member, length, chosen)
        if guessing and kth < FULL:
            units = kth + quantizer.end[length] + 1  # Each segment may round down.
            doubt = quantizer.doubt + contest.tolerance[length] * team.scale
            _tighten(sweep, member, length, square_root(units * quantizer.unit) + doubt)
        within ^= chosen
        chosen = within = within & lanes.at_most(sums, scratch.limits[slot]) if within else 0
    if scratch.waiting[slot] > scratch.room - LEAF or (not guessing and scratch.waiting[slot] >= contest.k):
        settle(sweep, member, length, (scratch.room - LEAF) * 3 // 4 if guessing else 0)


@inlined
def _nearest(sums: U16, within: int, k: int, low: int, high: int) -> int:
    """At least k of these lanes if there are so many, and not many more. Their sums are from low to high."""
    if k == 1 and lanes.at_most(sums, low) & within:
        return lanes.at_most(sums, low) & within
    bottom, top = np.int64(low), np.int64(high)
    while lanes.count_bits(within) > k + k // 2 + 2 and top - bottom > 1:
        middle = (bottom + top) >> 1
        below = lanes.at_most(sums, middle) & within
        enough = lanes.count_bits(below) >= k
        within, bottom, top = (below, bottom, middle) if enough else (within, middle, top)
    return within


@inlined
def _near_in_floats(sweep: Sweep, leaf: int, member: int, length: int) -> int:
    """Codes cannot tell apart neighbours that are nearer than a step, nor points that were reflected.

    The sums go on from where a shorter length left them, unless they rule out the whole leaf already.
    """
    quantizer, leaves, scratch, contest, _ = sweep
    done, wanted = scratch.floated[member] - (leaf << 32), min(quantizer.uncoded, contest.dims[length])
    limit, near = scratch.box_limits[length * TEAM + member], 0
    done = done if length and 0 <= done <= wanted else 0
    if done and not lanes.at_most(load(scratch.floats, member * LEAF, LEAF), limit):
        return 0
    for lane in range(0, LEAF, 32):
        total = load(scratch.floats, member * LEAF + lane, 32) if done else filled(np.float32(0), 32)
        for column in range(done, wanted):
            leading = load(leaves.leading, (leaf * quantizer.uncoded + column) * LEAF + lane, 32)
            apart = leading - scratch.across[column * TEAM + member]
            total = lanes.add_product(total, apart, apart)
        store(scratch.floats, member * LEAF + lane, total)
        near |= lanes.at_most(total, limit) << lane
    scratch.floated[member] = leaf << 32 | wanted
    return near


@inlined
def _enlist(sweep: Sweep, leaf: int, member: int, length: int, chosen: int) -> int:
    """Returns the k-th least sum if it fell, and otherwise FULL."""
    _, leaves, scratch, contest, _ = sweep
    entries = _entries(sweep, member, length)
    least, count = _least_sums(sweep, member, length), scratch.waiting[length * TEAM + member]
    before, doubtful = least[contest.k - 1], leaves.reflected[leaf] if scratch.guessing[member] else 0
    while chosen:
        lane = lanes.lowest_bit(chosen)
        total = scratch.sums[member * LEAF + lane]
        entries[count] = total << 32 | leaf * LEAF + lane
        chosen, count = chosen & (chosen - 1), count + 1
        _insert(least, contest.k, total | (doubtful >> lane & 1) * FULL)
    scratch.waiting[length * TEAM + member] = count
    return least[contest.k - 1] if least[contest.k - 1] < before else FULL


@inlined
def _insert(least: U16, k: int, total: int) -> None:
    before = filled(np.uint16(0), RUN)
    for place in range(0, k, RUN):
        own = load(least, place, RUN)
        store(least, place, lanes.smaller(lanes.larger(lanes.shifted(own, before), total), own))
        before = own


@kernel
def settle(sweep: Sweep, member: int, length: int, spare: int) -> bool:
    """Drop the entries beyond the limit, and decide the rest unless there are at most `spare`.

    Returns whether the limit has admitted every reference that could still win.
    """
    scratch, contest, slot = sweep.scratch, sweep.contest, length * TEAM + member
    entries = _entries(sweep, member, length)
    count = _bring_forward(entries, scratch.waiting[slot], scratch.limits[slot])
    scratch.waiting[slot] = count if count <= spare else 0
    if count > spare:
        query = sweep.team.queries[member]
        likely = _bring_forward(entries, count, _least_sums(sweep, member, length)[contest.k - 1])
        for place in range(count):
            reference = sweep.leaves.members[entries[place] & POSITION]
            lanes.prefetch(at(contest.links, reference * LINKS))
            prefetch_row(contest.references, reference, contest.dims[length])
        for place in range(count):
            if entries[place] >> 32 <= scratch.limits[slot]:
                reference = sweep.leaves.members[entries[place] & POSITION]
                entered = offer(contest, query, length, reference, reference)
                if entered and place + 1 >= min(likely, contest.k):
                    _tighten(sweep, member, length, _known(sweep, member, length))
        _tighten(sweep, member, length, _known(sweep, member, length))
    return not _known(sweep, member, length) > scratch.reach[slot]


@inlined
def _bring_forward(entries: I64, count: int, limit: int) -> int:
    kept = 0
    for place in range(count):
        entry = entries[place]
        entries[place], entries[kept] = entries[kept], entry
        kept += entry >> 32 <= limit
    return kept
