"""Masks whose names do not say so, as `0-lesion.png` beside `0.png`. Their flat regions tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np

from dr_dask.sources import images
from dr_dask.sources.files.catalog import Catalog
from dr_dask.sources.files.reader import Unread

NAMES_TRIED = 1000
COMMON = 0.05
"""The least share of the files that a kind of mask makes up."""
PAIRS_READ = 4
LARGEST_BYTES = 2**26
FLAT = 0.2
"""From one pixel to the next, a mask changes at most this much as often as its picture."""

_RECIPE = images.PixelRecipe((512, 512), resize="shrink")
_ENDING = re.compile(r"(?:[ _.-][A-Za-z]+\d?)+$")
_START = re.compile(r"[A-Za-z]+[ _.-]")

Row = tuple[int, str]
"""A number in the catalog, and the id."""


class Look(NamedTuple):
    shape: tuple[int, ...]
    changes: int


def find(catalog: Catalog, keep: np.ndarray) -> tuple[str, str, str] | None:
    """A picture, its mask, and a glob for such masks. Only files whose names pair up are opened."""
    rows = np.flatnonzero(keep)
    tried = np.random.default_rng(0).choice(rows, min(len(rows), NAMES_TRIED), replace=False)
    named = [(row, id, *kind) for row, id in catalog.named(tried) for kind in _kinds(id)]
    counts = Counter(glob for *_, glob in named)
    seconds = defaultdict[str, list[tuple[Row, str]]](list)
    for row, id, stem, glob in named:
        if counts[glob] >= COMMON * len(tried):
            seconds[stem].append(((row, id), glob))
    pairs = _pairs(compress(enumerate(catalog.ids()), keep), seconds) if seconds else {}
    probed = np.array([row for some in pairs.values() for pair in some for row, _ in pair], int)
    looks = dict(_looks(catalog, np.unique(probed))) if pairs else {}
    for glob, some in pairs.items():
        masks = [(one, other) for (at, one), (to, other) in some if _is_mask(looks.get(at), looks.get(to))]
        if 2 * len(masks) >= len(some):
            return (*masks[0], glob)
    return None


def _stem(id: str) -> str:
    return id.rpartition("/")[2].rpartition(".")[0]


def _kinds(id: str) -> Iterator[tuple[str, str]]:
    """The stem without its last words, or without its first, each with a glob for those words."""
    stem = _stem(id)
    if ending := _ENDING.search(stem, 1):
        yield stem[: ending.start()], f"*{ending[0]}.*"
    if start := _START.match(stem):
        yield stem[start.end() :], f"{start[0]}*"


def _pairs(
    rows: Iterable[Row], seconds: dict[str, list[tuple[Row, str]]]
) -> dict[str, list[tuple[Row, Row]]]:
    """For each glob, some pictures with their seconds. In one folder, each may have an ending of its own."""
    pairs = defaultdict[str, list[tuple[Row, Row]]](list)
    has_endings = any(glob.startswith("*") for some in seconds.values() for _, glob in some)
    for first in rows:
        stem = _stem(first[1])
        found = seconds.get(stem, [])
        if has_endings and not found:
            folder, others = first[1].rpartition("/")[0], seconds.get(_ENDING.sub("", stem), [])
            found = [one for one in others if one[0][1].rpartition("/")[0] == folder]
        for second, glob in found:
            if second != first and len(pairs[glob]) < PAIRS_READ:
                pairs[glob].append((first, second))
    return pairs


def _looks(catalog: Catalog, rows: np.ndarray) -> Iterator[tuple[int, Look]]:
    with catalog.reader() as reader:
        for row, file in catalog.files(rows):
            with suppress(Unread, images.Unreadable):  # ingest rejects it
                pixels = images.decode(reader.read(file, LARGEST_BYTES), _RECIPE).pixels
                yield row, Look(pixels.shape, int(np.count_nonzero(pixels[1:] != pixels[:-1])))


def _is_mask(picture: Look | None, second: Look | None) -> bool:
    return bool(
        picture and second and picture.shape == second.shape and second.changes < FLAT * picture.changes
    )
