"""Fast 64-bit hashes that are the same on every machine."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import xxhash

from dr_dask.store.receipts import name_for

VERSION = 2
"""Of how sources are read. Raise it when the same file would give another row or label."""

of_bytes = xxhash.xxh3_64_intdigest


def key_for(*parts: object) -> str:
    """A name in the cache for what was read from a source."""
    return name_for(VERSION, *parts)


def of_pieces(pieces: Iterable[bytes]) -> int:
    """The same as `of_bytes` of the pieces joined."""
    state = xxhash.xxh3_64()
    for piece in pieces:
        state.update(piece)
    return state.intdigest()


def of_text(text: str) -> int:
    return of_bytes(text.encode(errors="surrogatepass"))


def of_texts(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(of_text, texts), np.uint64)


def of_all(texts: Iterable[str]) -> str:
    state, texts = xxhash.xxh3_128(), iter(texts)
    while some := list(islice(texts, 4096)):
        state.update("\0".join([*some, ""]).encode(errors="surrogatepass"))
    return state.hexdigest()


def of_rows(rows: np.ndarray) -> np.ndarray:
    """(n, d) -> (n,) uint64."""
    return np.fromiter(map(of_bytes, np.ascontiguousarray(rows)), np.uint64, len(rows))


def of_arrays(*arrays: np.ndarray) -> str:
    state = xxhash.xxh3_128()
    for array in arrays:
        state.update(f"{array.dtype.str}{array.shape}".encode())
        state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()
