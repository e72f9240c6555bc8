"""What the kernels are given. Each field is one 64-bit word: a number, or the address of an array.

A kernel sees an array as a flat pointer in C order, and checks no bounds.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

I8 = Annotated[Any, np.int8]
U8 = Annotated[Any, np.uint8]
I16 = Annotated[Any, np.int16]
I32 = Annotated[Any, np.int32]
U16 = Annotated[Any, np.uint16]
U32 = Annotated[Any, np.uint32]
I64 = Annotated[Any, np.int64]
F32 = Annotated[Any, np.float32]
F64 = Annotated[Any, np.float64]

LEAF = 64
TEAM = 64
BOXED = 16
"""Leading coordinates that leaves are split and bounded on."""
UNCODED, MOST_UNCODED = 32, 256
"""Leading coordinates that leaves also keep as floats: usually, and where codes tell little."""
SEEDS = 4
"""Nearest leaves that each query visits first, to start the rest of its search with a tight bound."""
CODE = 90
"""The largest code: two products of a code and CODE - code must fit in a signed 16-bit sum."""
FULL = 2**16 - 1
"""Running sums stop here."""
RUN = 16
"""Sums that are kept in order by one vector operation."""
CLIP = 1e12
STRIP, BLOCK, DEPTH = 6, 120, 256
"""A projection sums STRIP rows in registers, and holds BLOCK rows of DEPTH features in the cache."""
PITCH = DEPTH + 8
"""Rows a power of two apart would compete for the same lines of the cache."""
LINE = 32
"""Pixels along the side of the pictures that the audit compares."""
PLAIN = 2.0**256
"""Distances from 1 / PLAIN to PLAIN are ordered by their squares. Far beyond, no float64 holds a square."""
ROUNDING = 1 + 1e-9
"""A factor that covers float64's rounding of a distance."""
ABROAD = 2**32 - 1
"""The place of a query's fold that no reference is in."""
ROW, FOLD, NEXT, NEXT_FOLD, LINKS = range(5)
"""Of a reference: its row number, its fold, its next copy by row number, and its next in another fold."""


class Matrix(NamedTuple):
    """Rows of bytes, float32 or float64."""

    memory: U8
    itemsize: int
    stride: int


class Quantizer(NamedTuple):
    """Coordinates in segments, each with its own step. A sweep looks at its distances after each."""

    segments: int
    edges: I64  # (segment + 1,) in coordinates
    pairs: I64  # (segment + 1,) the same in pairs of codes; a segment of odd length is padded
    length: I64  # (segment,) which prefix length ends with it, or -1
    end: I64  # (length,) the segment that ends it
    stride: I64  # (segment,) the last of its stride, whose segments share a step and can be added at once
    step: F64  # (segment,)
    weight: U16  # (segment,) turns half a squared distance in steps into 65536ths of a unit
    unit: float  # of squared distance
    uncoded: int
    doubt: float  # by how much codes seldom understate a distance; infinite where they often do


class Coded(NamedTuple):
    """One segment of a leaf's or a team's points, with a lane for each."""

    across: F32  # (coordinate + 1, LEAF)
    pairs: U16  # (pair, LEAF) CODE + code for two codes
    total: I32  # (LEAF,) of the codes
    squares: I32
    moved: F64  # (LEAF,) squared, by rounding, up to this segment's end


class Leaves(NamedTuple):
    """Distinct references in runs of LEAF that lie close. The last leaf is padded with its last member."""

    size: int
    boxed: int
    has_cells: int  # Then a box would rule out too little to be worth a test.
    members: I64  # (size,) positions among the references
    fold: U32  # (leaf, LEAF) the place of its chain's fold among the folds
    reflected: I64  # (leaf,) a bit for each lane whose codes understate its distances
    lowest: I64  # (leaf,) row number
    codes: I8  # (leaf, pair, LEAF, 2)
    bias: U16  # (leaf, segment, LEAF) the part of a distance that depends on the reference alone
    leading: F32  # (leaf, uncoded, LEAF)
    boxes: F32  # (leaf, low | high | centre, BOXED) with zeros beyond `boxed`
    error: F64  # (segment,) the farthest that rounding moved any reference, up to this segment's end


class Contest(NamedTuple):
    """Queries, the references on offer, and the best so far."""

    queries: Matrix
    fold: I64  # (query,)
    references: Matrix
    links: I64  # (reference, LINKS)
    dims: I64  # (length,)
    lengths: int
    asked: int
    k: int
    places: int  # those after the first k are only for references within `tolerance` of the k-th
    tolerance: F64  # (length,)
    squared: F64  # (length, query, place) rising
    winners: I64  # (length, query, place)


class Team(NamedTuple):
    """Up to TEAM queries that are near each other."""

    size: int
    queries: I64  # (size,) positions in the contest
    fold: U32  # (size,) as in the leaves
    points: F32  # (size, coordinate)
    seedbed: int  # so many of the leaves nearest to its middle hold its members' seeds
    scale: float
    stretch: float
    slack: F64  # (size,) a pair at distance D has points at most D * scale * stretch + slack apart


class Scratch(NamedTuple):
    """A team's working space."""

    coded: Coded
    codes: U32  # (pair, TEAM) CODE - code for two codes, twice over
    bias: U16  # (segment, TEAM)
    biases: U16  # (leaf | team, 64) of the segments that are being added
    error: F64  # (member, segment)
    across: F32  # (uncoded, TEAM) the leading coordinates, a lane for each member
    guessing: U8  # (TEAM,)
    reach: F64  # (length, TEAM) the scaled distance that is sought, known or guessed
    box_limits: F32  # (length, TEAM)
    limits: U16  # (length, TEAM) in units
    sums: U16  # (TEAM, LEAF) running squared distances in units
    floats: F32  # (TEAM, LEAF) running squared distances of the uncoded points, where they were needed
    floated: I64  # (TEAM,) how many coordinates those cover in the low half, under their leaf
    smallest: U16  # (TEAM,) of each member's sums
    nearest: F32  # (SEEDS + 1, TEAM)
    seeds: I64  # (SEEDS, TEAM)
    ranked: int
    least: U16  # (member, length, ranked)
    room: int
    shortlists: I64  # (member, length, room) a place in the leaves in the low half, under its sum
    waiting: I64  # (length, TEAM) entries on each shortlist
    expected: I64  # (leaf,) a bit for each member that has yet to go there
    order: I64  # (leaf,) a leaf in the low half, under its distance from the team


class Sweep(NamedTuple):
    quantizer: Quantizer
    leaves: Leaves
    scratch: Scratch
    contest: Contest
    team: Team


SWEEPS = Annotated[Any, Sweep]


def matrix(rows: np.ndarray) -> Matrix:
    return Matrix(rows.view(np.uint8), rows.itemsize, rows.shape[1])
