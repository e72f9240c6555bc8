"""The kernels' working space."""

import math
from typing import Any

import numpy as np

from dr_dask.core.neighbors.quantizers import LONGEST_SEGMENT
from dr_dask.core.neighbors.sizes import shortlist_room
from dr_dask.core.neighbors.structs import BOXED, LEAF, RUN, SEEDS, TEAM, Coded, Quantizer, Scratch


def scratch_for(quantizer: Quantizer, leaves: int, members: int, k: int) -> Scratch:
    return Scratch(
        coded=coded(),
        codes=aligned((quantizer.pairs[-1], TEAM), np.uint32),
        biases=aligned((2, TEAM), np.uint16),
        sums=aligned((TEAM, LEAF), np.uint16),
        floats=aligned((TEAM, LEAF), np.float32),
        floated=np.empty(TEAM, np.int64),
        smallest=np.empty(TEAM, np.uint16),
        nearest=np.empty((SEEDS + 1, TEAM), np.float32),
        seeds=np.empty((SEEDS, TEAM), np.int64),
        expected=np.empty(leaves, np.int64),
        order=np.empty(leaves, np.int64),
        **lasting(quantizer, members, k),
    )


def lasting(quantizer: Quantizer, members: int, k: int) -> dict[str, Any]:
    """The fields that a team keeps for as long as it searches. Teams that take turns can share the others."""
    lengths, ranked, room = len(quantizer.end), RUN * math.ceil(k / RUN), shortlist_room(k)
    return {
        "bias": np.empty((quantizer.segments, TEAM), np.uint16),
        "error": np.empty((members, quantizer.segments)),
        "across": aligned((max(BOXED, quantizer.uncoded), TEAM), np.float32),
        "guessing": np.empty(TEAM, np.uint8),
        "reach": np.empty((lengths, TEAM)),
        "box_limits": np.zeros((lengths, TEAM), np.float32),
        "limits": np.zeros((lengths, TEAM), np.uint16),
        "ranked": ranked,
        "least": np.empty((members, lengths, ranked), np.uint16),
        "room": room,
        "shortlists": np.empty((members, lengths, room), np.int64),
        "waiting": np.empty((lengths, TEAM), np.int64),
    }


def coded() -> Coded:
    across = aligned((LONGEST_SEGMENT + 1, LEAF), np.float32)
    pairs = aligned((LONGEST_SEGMENT, LEAF), np.uint16)
    return Coded(across, pairs, np.empty(LEAF, np.int32), np.empty(LEAF, np.int32), np.empty(LEAF))


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
