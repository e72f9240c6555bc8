"""Teams that are also leaves: a visit's sums are read by rows for the team, and by columns for the leaf.

There is one prefix length, and no box is tried. Each team's Sweep lasts through all the visits.
"""

import numpy as np

from dr_dask.core.neighbors.kernels import lanes, shortlists
from dr_dask.core.neighbors.kernels.lanes import filled, inlined, kernel, load, store
from dr_dask.core.neighbors.kernels.shortlists import first_bits
from dr_dask.core.neighbors.kernels.sweep import advance, arrive
from dr_dask.core.neighbors.structs import FULL, I64, LEAF, SWEEPS, TEAM, U8, U16, Scratch


@kernel
def begin(teams: SWEEPS, count: int) -> None:
    for team in range(count):
        for member in range(teams[team].team.size):
            shortlists.start(teams[team], member, 0)


@kernel
def meet(teams: SWEEPS, hosts: SWEEPS, columns: U16, folds: I64, own: int, fold: int, is_same: int) -> None:
    """Team `own`, just ranked, visits each host. If the hosts are the teams, earlier ones have visited it.

    It passes by the hosts whose `folds` are its own.
    """
    quantizer, leaves, scratch, _, team = teams[own]
    for leaf in range(own if is_same else 0, (leaves.size + LEAF - 1) // LEAF):
        if folds[leaf] == fold:
            continue
        theirs = load(hosts[leaf].scratch.limits, 0, TEAM)
        widest = FULL - lanes.least(filled(np.uint16(FULL), TEAM) - theirs)
        visitors, limits = first_bits(team.size), lanes.larger(load(scratch.limits, 0, TEAM), widest)
        arrive(scratch, visitors)
        for segment in range(quantizer.segments):
            advance(quantizer, leaves, scratch, leaf, segment, visitors)
            visitors &= lanes.at_most(load(scratch.smallest, 0, TEAM), limits)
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
def conclude(teams: SWEEPS, count: int, answered: U8) -> None:
    for team in range(count):
        sweep = teams[team]
        for member in range(sweep.team.size):
            answered[sweep.team.queries[member]] = shortlists.settle(sweep, member, 0, 0)
