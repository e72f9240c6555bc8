"""Teams that are also leaves: a visit's sums are read by rows for the team, and by columns for the leaf.

There is one prefix length, and no box is tried. Each team's Sweep lasts through all the visits.
"""

import numpy as np

from dr_dask.core.neighbors.kernels import lanes, shortlists
from dr_dask.core.neighbors.kernels.lanes import at, filled, inlined, kernel, load, store, view
from dr_dask.core.neighbors.kernels.shortlists import first_bits
from dr_dask.core.neighbors.kernels.sweep import PAIRS, advance, arrive, put_pair
from dr_dask.core.neighbors.structs import (
    CODE,
    FULL,
    I64,
    LEAF,
    SWEEPS,
    TEAM,
    U8,
    U16,
    Leaves,
    Scratch,
    Sweep,
)


@kernel
def begin(teams: SWEEPS, count: int) -> None:
    for team in range(count):
        for member in range(teams[team].team.size):
            shortlists.start(teams[team], member, 0)


@kernel
def meet(teams: SWEEPS, hosts: SWEEPS, columns: U16, is_same: int, own: int, chosen: I64, count: int) -> None:
    """Team `own` visits the chosen hosts. `is_same` says that the hosts are the teams."""
    quantizer, _, scratch, _, _ = teams[own]
    _take_codes(scratch, quantizer.pairs[quantizer.segments], hosts[0].leaves, own)
    for place in range(count):
        leaf, later = chosen[place], hosts[chosen[min(place + 1, count - 1)]].scratch.limits
        lanes.prefetch(later)
        lanes.prefetch(at(later, TEAM // 2))
        theirs = load(hosts[leaf].scratch.limits, 0, TEAM)
        visitors = _survivors(teams[own], leaf, theirs)
        hits = visitors & lanes.at_most(load(scratch.smallest, 0, TEAM), load(scratch.limits, 0, TEAM))
        residents = 0 if is_same and leaf == own else first_bits(hosts[leaf].team.size)
        residents &= lanes.at_most(_least_by_lane(scratch, visitors), theirs)
        _turn(scratch.sums, residents, columns)
        for side in range(2):
            sweep, members = (hosts[leaf], residents) if side else (teams[own], hits)
            while members:
                member = lanes.lowest_bit(members)
                if side:
                    store(sweep.scratch.sums, member * LEAF, load(columns, member * TEAM, TEAM))
                    sweep.scratch.smallest[member] = lanes.least(load(columns, member * TEAM, TEAM))
                shortlists.note(sweep, own if side else leaf, member, 0)
                members &= members - 1


@inlined
def _survivors(sweep: Sweep, leaf: int, theirs: U16) -> int:
    """The members that get through every segment, because a lane is within their limit or its own.

    Only a member's least sum is looked at, against one limit. So a lane with a lower limit than the widest
    starts from the difference, up to half their range, and every member's limit rises by that half.
    """
    quantizer, leaves, scratch, _, team = sweep
    widest = FULL - lanes.least(filled(np.uint16(FULL), LEAF) - theirs)
    middle = (widest + lanes.least(theirs)) // 2
    start = filled(np.uint16(widest), LEAF) - lanes.larger(theirs, middle)
    limits = lanes.within(load(scratch.limits, 0, TEAM), middle, FULL - (widest - middle)) + (widest - middle)
    visitors = first_bits(team.size)
    arrive(scratch, visitors, start)
    for segment in range(quantizer.segments):
        advance(quantizer, leaves, scratch, leaf, segment, segment, visitors)
        visitors &= lanes.at_most(load(scratch.smallest, 0, TEAM), limits)
    waiting = visitors
    while waiting:
        member, waiting = lanes.lowest_bit(waiting), waiting & (waiting - 1)
        sums = load(scratch.sums, member * LEAF, LEAF) - start
        store(scratch.sums, member * LEAF, sums)
        scratch.smallest[member] = lanes.least(sums)
    return visitors


@inlined
def _take_codes(scratch: Scratch, pairs: int, leaves: Leaves, leaf: int) -> None:
    """The teams share one place for their codes, which are those of their own leaf."""
    for pair in range(pairs):
        codes = load(leaves.codes, (leaf * pairs + pair) * PAIRS, PAIRS)
        store(view(scratch.coded.pairs, np.int8), 0, codes + CODE)
        put_pair(scratch, pair, load(scratch.coded.pairs, 0, TEAM))


@inlined
def _least_by_lane(scratch: Scratch, visitors: int) -> U16:
    least = filled(np.uint16(FULL), LEAF)
    while visitors:
        least = lanes.smaller(least, load(scratch.sums, lanes.lowest_bit(visitors) * LEAF, LEAF))
        visitors &= visitors - 1
    return least


@inlined
def _turn(sums: U16, chosen: int, columns: U16) -> None:
    """A visitor that left early has sums beyond every limit, and those past the team's size are ignored."""
    while chosen:
        lane = lanes.lowest_bit(chosen)
        for member in range(TEAM):
            columns[lane * TEAM + member] = sums[member * LEAF + lane]
        chosen &= chosen - 1


@kernel
def conclude(teams: SWEEPS, order: I64, count: int, answered: U8) -> None:
    for place in range(count):
        sweep = teams[order[place]]
        for member in range(sweep.team.size):
            answered[sweep.team.queries[member]] = shortlists.settle(sweep, member, 0, 0)
