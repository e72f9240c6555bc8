"""The pruned sweep: every prefix length in one pass over the leaves.

A distance over a prefix of the coordinates is a lower bound for every longer prefix. So a query leaves a leaf
as soon as no lane is within its best at the largest length, and skips a leaf whose box is too far at every
length. Queries go in teams of near neighbours, so that a leaf is fetched once for a whole team.

Half a segment's squared distance is summed modulo 65536, as |q|²/2 + |r|²/2 - q·r. What overflows comes out
too small, which lets a pair through and never rules one out.
"""

import numpy as np

from dr_dask.core.neighbors.kernels import lanes, shortlists
from dr_dask.core.neighbors.kernels.lanes import at, filled, inlined, kernel, load, store
from dr_dask.core.neighbors.kernels.packing import encode, transpose
from dr_dask.core.neighbors.kernels.shortlists import first_bits
from dr_dask.core.neighbors.kernels.tree import POSITION
from dr_dask.core.neighbors.structs import (
    BOXED,
    CODE,
    F32,
    I8,
    LEAF,
    SEEDS,
    TEAM,
    U16,
    U32,
    Leaves,
    Quantizer,
    Scratch,
    Sweep,
    Team,
)

PAIRS = 2 * LEAF
SQUAD = 32
"""Members that meet a box at once."""


@kernel
def rank(quantizer: Quantizer, leaves: Leaves, scratch: Scratch, team: Team) -> None:
    """Encode the team, and find each leaf's distance from its middle."""
    _encode_team(quantizer, scratch, team)
    for column in range(BOXED):
        across = load(scratch.across, column * TEAM, TEAM)
        scratch.nearest[column] = lanes.pairwise_sum(across) / TEAM if column < leaves.boxed else 0
    middle = load(scratch.nearest, 0, BOXED)
    for leaf in range((leaves.size + LEAF - 1) // LEAF):
        apart = load(leaves.boxes, (3 * leaf + 2) * BOXED, BOXED) - middle
        scratch.order[leaf] = lanes.bits_of(lanes.pairwise_sum(apart * apart)) << 32 | leaf


@inlined
def _from_centre(leaves: Leaves, scratch: Scratch, leaf: int) -> F32:
    """Each member's squared distance."""
    centre, total = at(leaves.boxes, (3 * leaf + 2) * BOXED), filled(np.float32(0), TEAM)
    for column in range(leaves.boxed):
        apart = load(scratch.across, column * TEAM, TEAM) - centre[column]
        total = lanes.add_product(total, apart, apart)
    return total


@inlined
def _find_seeds(leaves: Leaves, scratch: Scratch, team: Team) -> None:
    """Each member's nearest leaves, which come early in `order`."""
    best, seeds, distances = scratch.nearest, scratch.seeds, at(scratch.nearest, SEEDS * TEAM)
    for place in range(SEEDS * TEAM):
        best[place], seeds[place] = np.inf, 0
    for turn in range(min((leaves.size + LEAF - 1) // LEAF, team.seedbed)):
        leaf = scratch.order[turn] & POSITION
        total = _from_centre(leaves, scratch, leaf)
        store(distances, 0, total)
        closer = lanes.at_most(total, load(best, (SEEDS - 1) * TEAM, TEAM)) & first_bits(team.size)
        while closer:
            member = lanes.lowest_bit(closer)
            closer &= closer - 1
            place = (SEEDS - 1) * TEAM + member
            while place >= TEAM and distances[member] < best[place - TEAM]:
                best[place], seeds[place] = best[place - TEAM], seeds[place - TEAM]
                place -= TEAM
            best[place], seeds[place] = distances[member], leaf


@inlined
def _encode_team(quantizer: Quantizer, scratch: Scratch, team: Team) -> None:
    segments, width = quantizer.segments, quantizer.edges[quantizer.segments]
    coded, sure = scratch.coded, -1 if quantizer.doubt < np.inf else 0
    transpose(team.points, team.size, width, quantizer.uncoded, TEAM, scratch.across)
    for segment in range(segments):
        sure &= ~encode(quantizer, team.points, team.size, (team.size + 7) & -8, segment, coded)
        for member in range(team.size):
            scratch.bias[segment * TEAM + member] = (coded.squares[member] + 1) >> 1
            scratch.error[member * segments + segment] = lanes.square_root(coded.moved[member])
        begin = quantizer.pairs[segment]
        for pair in range(quantizer.pairs[segment + 1] - begin):
            put_pair(scratch, begin + pair, load(coded.pairs, pair * TEAM, TEAM))
    for member in range(team.size):
        scratch.guessing[member] = sure >> member & 1


@inlined
def put_pair(scratch: Scratch, pair: int, raised: U16) -> None:
    """From each member's CODE + code, for two codes."""
    lowered = filled(np.uint16(2 * CODE * 0x101), TEAM) - raised
    store(scratch.codes, pair * TEAM, lanes.converted(lowered, np.uint32) * 0x10001)


@kernel
def search(sweep: Sweep) -> None:
    """Offer each member every reference of another fold that could win."""
    members, last = first_bits(sweep.team.size), sweep.contest.lengths - 1
    _find_seeds(sweep.leaves, sweep.scratch, sweep.team)
    while members:
        for member in range(sweep.team.size):
            for length in range(last + 1):
                shortlists.start(sweep, member, length)
        _visit_all(sweep, members, last)
        members = unsettled = 0
        for member in range(sweep.team.size):
            sweep.scratch.guessing[member] = False
            for length in range(last + 1):
                if not shortlists.settle(sweep, member, length, 0):
                    members, unsettled = members | 1 << member, max(unsettled, length)
        last = unsettled  # Guesses fail at the shortest lengths, so a second search is short.


@inlined
def _visit_all(sweep: Sweep, members: int, last: int) -> None:
    """Every member's nearest seed, then every second nearest, and at last the other leaves in `order`."""
    scratch, size, leaves = sweep.scratch, sweep.team.size, (sweep.leaves.size + LEAF - 1) // LEAF
    for leaf in range(leaves):
        scratch.expected[leaf] = members
    for turn in range(SEEDS * TEAM + leaves):
        if turn < SEEDS * TEAM:
            leaf, visitors = scratch.seeds[turn], 0
            for member in range(size if turn % TEAM < size else 0):
                visitors |= (scratch.seeds[turn - turn % TEAM + member] == leaf) << member
        else:
            leaf, visitors = scratch.order[turn - SEEDS * TEAM] & POSITION, -1
        visitors &= scratch.expected[leaf]
        if visitors:
            scratch.expected[leaf] ^= visitors
            visitors &= -1 if sweep.leaves.has_cells else _interested(sweep, leaf, last)
            _visit(sweep, leaf, visitors, last)


@inlined
def _interested(sweep: Sweep, leaf: int, last: int) -> int:
    """A bit for each member that the leaf's box is near enough to, at some prefix length up to `last`."""
    _, leaves, scratch, contest, team = sweep
    box, interested = at(leaves.boxes, 3 * leaf * BOXED), 0
    for first in range(0, team.size, SQUAD):
        total, done, length = filled(np.float32(0), SQUAD), 0, -1
        while length < last:
            length = length + 1 if contest.dims[length + 1] <= leaves.boxed else last
            for column in range(done, min(contest.dims[length], leaves.boxed)):
                across = load(scratch.across, column * TEAM + first, SQUAD)
                gap = across - lanes.within(across, box[column], box[BOXED + column])
                total = lanes.add_product(total, gap, gap)
            done, limits = contest.dims[length], load(scratch.box_limits, length * TEAM + first, SQUAD)
            interested |= lanes.at_most(total, limits) << first
    return interested


@inlined
def _visit(sweep: Sweep, leaf: int, visitors: int, last_length: int) -> None:
    quantizer, leaves, scratch, _, _ = sweep
    arrive(scratch, visitors, filled(np.uint16(0), LEAF))
    first, end = 0, quantizer.end[last_length]
    for line in range(2 * end + 2 if visitors else 0):
        lanes.prefetch(at(leaves.bias, leaf * quantizer.segments * LEAF + line * LEAF // 2))
    while visitors and first <= end:
        last, striding = min(quantizer.stride[first], end), visitors
        for segment in range(first, last):
            striding &= ~_within(scratch, quantizer.length[segment])
        advance(quantizer, leaves, scratch, leaf, first, last, striding)
        for segment in range(first, last + 1):
            advance(quantizer, leaves, scratch, leaf, segment, segment, visitors ^ striding)
            length = quantizer.length[segment]
            hits = (visitors if segment == last else visitors ^ striding) if length >= 0 else 0
            hits = hits & _within(scratch, length) if hits else 0
            while hits:
                shortlists.note(sweep, leaf, lanes.lowest_bit(hits), length)
                hits &= hits - 1
        first, visitors = last + 1, visitors & _within(scratch, last_length)


@inlined
def _within(scratch: Scratch, length: int) -> int:
    """A bit for each member that has a lane within its limit at this length, by the sums so far."""
    return lanes.at_most(load(scratch.smallest, 0, TEAM), load(scratch.limits, length * TEAM, TEAM))


@inlined
def arrive(scratch: Scratch, visitors: int, start: U16) -> None:
    while visitors:
        store(scratch.sums, lanes.lowest_bit(visitors) * LEAF, start)
        visitors &= visitors - 1


@inlined
def advance(
    quantizer: Quantizer, leaves: Leaves, scratch: Scratch, leaf: int, first: int, last: int, visitors: int
) -> None:
    """Add these segments of one stride to the visitors' sums."""
    if not visitors:
        return
    theirs = own = filled(np.uint16(0), LEAF)
    for segment in range(first, last + 1):
        theirs += load(leaves.bias, (leaf * quantizer.segments + segment) * LEAF, LEAF)
        own += load(scratch.bias, segment * TEAM, TEAM)
    store(scratch.biases, 0, theirs)
    store(scratch.biases, LEAF, own)
    begin, count = quantizer.pairs[first], quantizer.pairs[last + 1] - quantizer.pairs[first]
    codes = at(leaves.codes, (leaf * quantizer.pairs[quantizer.segments] + begin) * PAIRS)
    pairs, weight = at(scratch.codes, begin * TEAM), quantizer.weight[first]
    _add(codes, pairs, count, scratch.biases, weight, scratch.sums, scratch.smallest, visitors)


@inlined
def _add(
    codes: I8, pairs: U32, count: int, biases: U16, weight: int, sums: U16, smallest: U16, visitors: int
) -> None:
    """Visitors go in twos, which halves the loads; an odd one is its own partner.

    The codes that follow are fetched meanwhile.
    """
    ahead = at(codes, count * PAIRS)
    while visitors:
        one, rest = lanes.lowest_bit(visitors), visitors & (visitors - 1)
        two, visitors = lanes.lowest_bit(rest if rest else visitors), rest & (rest - 1)
        a, b = load(biases, 0, LEAF) + biases[LEAF + one], load(biases, 0, LEAF) + biases[LEAF + two]
        for pair in range(count):
            shared = load(codes, pair * PAIRS, PAIRS)
            a = lanes.add_pairs(a, shared, pairs[pair * TEAM + one])
            b = lanes.add_pairs(b, shared, pairs[pair * TEAM + two])
        a = lanes.add_weighted(load(sums, one * LEAF, LEAF), a, weight)
        b = lanes.add_weighted(load(sums, two * LEAF, LEAF), b, weight)
        store(sums, one * LEAF, a)
        store(sums, two * LEAF, b)
        smallest[one], smallest[two] = lanes.least(a), lanes.least(b)
        lanes.prefetch(ahead)
        lanes.prefetch(at(ahead, 64))
        ahead = at(ahead, 128)
