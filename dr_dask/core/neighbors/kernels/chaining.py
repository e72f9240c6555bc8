"""Chaining identical references, so that a search meets each distinct row once."""

import numpy as np

from dr_dask.core.neighbors.kernels.exact import row_of, squared_distance
from dr_dask.core.neighbors.kernels.lanes import at, kernel, prefetch, view
from dr_dask.core.neighbors.structs import FOLD, I64, LINKS, NEXT, NEXT_FOLD, U8, U32, Matrix

GLANCE = 32


@kernel
def link_copies(
    rows: Matrix,
    width: int,
    falling: I64,
    count: int,
    salts: U32,
    table: I64,
    slots: int,
    crowds: U8,
    links: I64,
) -> None:
    """Leaves in `table` (slots, hash | position) the first of each chain. `falling` is by row number."""
    size, buckets = width * rows.itemsize, 8 * slots
    for position in range(count):  # A row whose first bytes are its own need not be read any further.
        prefetch(row_of(rows, position + 8))
        links[position * LINKS + NEXT] = hashed = _hash(row_of(rows, position), min(size, GLANCE), salts)
        crowds[hashed % buckets] = min(2, crowds[hashed % buckets] + 1)
    for place in range(count):
        position = falling[place]
        row, link = row_of(rows, position), at(links, position * LINKS)
        hashed = link[NEXT] if crowds[link[NEXT] % buckets] == 1 else _hash(row, size, salts)
        slot = hashed % slots
        while table[2 * slot + 1] >= 0:
            if table[2 * slot] == hashed:
                other = row_of(rows, table[2 * slot + 1])
                if squared_distance(row, rows.itemsize, other, rows.itemsize, width) == 0:
                    break
            slot = (slot + 1) % slots
        copy = table[2 * slot + 1]
        link[NEXT] = link[NEXT_FOLD] = copy
        if copy >= 0 and links[copy * LINKS + FOLD] == link[FOLD]:
            link[NEXT_FOLD] = links[copy * LINKS + NEXT_FOLD]
        table[2 * slot], table[2 * slot + 1] = hashed, position


@kernel
def _hash(row: U8, size: int, salts: U32) -> int:
    words, total = view(row, np.uint32), np.uint64(0)
    for word in range(size >> 2):
        total += np.uint64(words[word]) * np.uint64(salts[word])
    for byte in range(size & 3):
        total += np.uint64(row[size - 1 - byte]) * np.uint64(salts[(size >> 2) + byte])
    return int(np.int64((total * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(8)))
