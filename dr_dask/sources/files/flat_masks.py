"""Masks whose names do not say so, as `0-lesion.png` beside `0.png`. Their flat regions tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from dr_dask.sources import images
from dr_dask.sources.files.catalog import Catalog
from dr_dask.sources.files.reader import Unread, files_at
from dr_dask.sources.ids import Ids, Part

NAMES_TRIED = 1000
COMMON = 0.05
"""The least share of the files that a kind of mask makes up, and that it leaves to the pictures."""
KINDS_TRIED = 8
PAIRS_READ = 4
LARGEST_BYTES = 2**26
FLAT = 0.2
"""From one pixel to the next, a mask changes at most this much as often as its picture."""

_RECIPE = images.PixelRecipe((512, 512), resize="shrink")
_CUT = re.compile(r"(?<=[^ _.-])(?=[ _.-])|(?<=\d)(?=[^\d _.-])")
_START = re.compile(r"[A-Za-z]+[ _.-]")
_PICTURES = re.compile(r"(?<![^/])(image|img|photo|scan|input|original|raw|rgb|x)s?$", re.I)

Row = tuple[int, str]
"""A number in the catalog, and the id."""


class Look(NamedTuple):
    shape: tuple[int, ...]
    changes: int


def find(catalog: Catalog, keep: np.ndarray) -> tuple[str, str, str] | None:
    """A picture, its mask, and a glob for such masks. Only files whose names pair up are opened."""
    if not (kept := int(np.count_nonzero(keep))):
        return None
    rows = np.sort(np.random.default_rng(0).choice(kept, min(kept, NAMES_TRIED), replace=False))
    pairs = _pairs(catalog.ids, keep, catalog.ids.named(rows if keep.all() else np.flatnonzero(keep)[rows]))
    probed = np.array([row for some in pairs.values() for pair in some for row, _ in pair], int)
    looks = dict(_looks(catalog, np.unique(probed))) if pairs else {}
    for glob, some in pairs.items():
        masks = [(one, other) for (at, one), (to, other) in some if _is_mask(looks.get(at), looks.get(to))]
        if 2 * len(masks) >= len(some):
            return (*masks[0], glob)
    return None


def _parts(id: str) -> tuple[str, str]:
    """The folder and the stem."""
    folder, _, name = id.rpartition("/")
    return folder, name.rpartition(".")[0]


class _Names:
    """What many of the names begin or end with."""

    def __init__(self, ids: list[str]) -> None:
        def common(affixes: Iterable[str]) -> list[str]:
            return [
                one
                for one, count in Counter(affixes).most_common(KINDS_TRIED)
                if COMMON <= count / len(ids) <= 1 - COMMON
            ]

        folders, stems = zip(*map(_parts, ids), strict=True)
        self.starts = common(start[0] for stem in stems if (start := _START.match(stem)))
        self.endings = common(stem[cut.start() :] for stem in stems for cut in _CUT.finditer(stem))
        self.words = common(filter(str.isalpha, stems))
        self.has_pictures = any(map(_PICTURES.search, folders))

    def as_second(self, id: str) -> Iterator[tuple[str, str]]:
        """Each sample that this file could be the mask of, with a glob for its like."""
        folder, stem = _parts(id)
        yield from ((stem.removesuffix(end), f"*{end}.*") for end in self.endings if stem.endswith(end))
        yield from (
            (f"{folder}/{stem[len(start) :]}", f"{start}*") for start in self.starts if stem.startswith(start)
        )
        if stem in self.words:
            yield f"{folder}/", f"{stem}.*"
        if self.has_pictures and folder and not _PICTURES.search(folder):
            yield f"*{stem}", folder.rpartition("/")[2]

    def as_picture(self, id: str) -> Iterator[str]:
        """The samples that it could be the picture of. `1_2` beside `1_1` is just the next picture."""
        folder, stem = _parts(id)
        yield from (stem, f"{folder}/{stem}")
        yield from (
            sample for sample, glob in self.as_second(id) if glob[-1] == "*" and glob.lower() != glob.upper()
        )
        if self.has_pictures and _PICTURES.search(folder):
            yield f"*{stem}"


def _pairs(ids: Ids, keep: np.ndarray, tried: list[Row]) -> dict[str, list[tuple[Row, Row]]]:
    """For each glob, a few of the files tried, with their pictures."""
    names, seconds = _Names([id for _, id in tried]), defaultdict(list)
    for second in tried:
        for sample, glob in names.as_second(second[1]):
            seconds[sample].append((second, glob))
    pairs = defaultdict[str, list[tuple[Row, Row]]](list)
    found = ids.scan("masks", partial(_pairs_in, names, seconds), keep) if seconds else []
    for start, [some] in zip(ids.starts.tolist(), found, strict=False):
        for glob, own in some.load().items():
            pairs[glob] += [((start + row, id), second) for (row, id), second in own]
            del pairs[glob][PAIRS_READ:]
    return dict(islice(((glob, some) for glob, some in pairs.items() if some), KINDS_TRIED))


def _pairs_in(
    names: _Names, seconds: dict[str, list[tuple[Row, str]]], part: Part, keep: np.ndarray
) -> list[dict[str, list[tuple[Row, Row]]]]:
    pairs = defaultdict[str, list[tuple[Row, Row]]](list)
    for first in compress(enumerate(part.ids()), keep.tobytes()):
        for sample in filter(seconds.__contains__, names.as_picture(first[1])):
            for second, glob in seconds[sample]:
                if len(pairs[glob]) < PAIRS_READ and (sample, glob) not in names.as_second(first[1]):
                    pairs[glob].append((first, second))
    return [pairs]


def _looks(catalog: Catalog, rows: np.ndarray) -> Iterator[tuple[int, Look]]:
    with catalog.reader() as reader:
        for row, file in files_at(catalog.ids, rows):
            with suppress(Unread, images.Unreadable):  # ingest rejects it
                pixels = images.decode(reader.read(file, LARGEST_BYTES), _RECIPE).pixels
                yield row, Look(pixels.shape, int(np.count_nonzero(pixels[1:] != pixels[:-1])))


def _is_mask(picture: Look | None, second: Look | None) -> bool:
    return bool(
        picture and second and picture.shape == second.shape and second.changes < FLAT * picture.changes
    )
