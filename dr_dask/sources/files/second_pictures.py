"""Masks and other second pictures of a sample. As rows of their own they would give its class away."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, islice, pairwise, starmap
from operator import eq
from os.path import commonprefix

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.files import flat_masks
from dr_dask.sources.files.catalog import Catalog

MASKS_TRIED = 1000
_WORDS = (
    *("mask", "seg", "segm", "segmentation", "gt", "groundtruth", "ground_truth", "label"),
    *("anno", "annotation", "trimap", "matte", "depth", "superpixel"),
)
_WORD = f"(?:{'|'.join(_WORDS)})s?"
_MASK = re.compile(
    rf"(?<![^/]){_WORD}(?=/)|(?<![^/]){_WORD}[ _.-](?=[^/]+\.\w+$)|[ _.-]{_WORD}(?=([ _.-]\w+)?\.\w+$)",
    re.IGNORECASE,
)
_MASK_FOLDER = re.compile(
    r"(?<![^/])[^/]*?(masks|labels|annotations|trimaps|segmentation|ground[ _-]?truth|_gt(?=/))[^/]*(?=/)",
    re.IGNORECASE,
)
"""Not `mask` or `label`, which occur in the names of classes."""
_PICTURE = re.compile(r"(?<![^/])(?:jpeg)?(?:images?|imgs?|scans?)(?=/)", re.IGNORECASE)
_PICTURE_WORD = re.compile(r"[ _.-](image|img|input|rgb|sat)$|(?<![^/])(image|img)[ _.-](?=[^/]*$)", re.I)

Ids = Callable[[], Iterable[str]]


def refuse_second_pictures(catalog: Catalog, keep: np.ndarray) -> None:
    """Among the rows of this mask."""
    kept = keep.tobytes()  # far quicker to go through

    def ids() -> Iterator[str]:
        return compress(catalog.ids(), kept)

    samples = compress(catalog.samples(), kept)
    if (
        found := _mask(ids)
        or _mask_folder(ids)
        or _second_member(ids, samples)
        or flat_masks.find(catalog, keep)
    ):
        picture, second, glob = found
        raise InputError(
            f"'{second}' seems to be a mask or second picture of '{picture}'. Leave one kind out, as with "
            f"--exclude {shlex.quote(glob)}. If both are to be rows, keep them in one fold: --group-pattern."
        )


def _mask(ids: Ids) -> tuple[str, str, str] | None:
    """1_mask.png beside 1.jpg, or masks/1.png beside images/1.jpg."""
    masks = {}
    for match in islice(_marked(iter(ids()), _MASK), MASKS_TRIED):
        before, after = match.string[: match.start()], match.string[match.end() :]
        if after.startswith("/"):
            masks[_plain(f"{before}*{_MASK.sub('', after)}")] = match.string, match[0]
        elif match[0][0].isalpha():
            masks[_plain(before + after)] = match.string, f"{match[0]}*"
        else:
            masks[_plain(f"{before}.")] = match.string, f"*{match[0]}{after[0]}*"
    for id in ids() if masks else ():
        mask = masks.get(_plain(id)) or masks.get(_plain(_PICTURE.sub("*", id, 1)))
        if mask and not _MASK.search(id):
            return id, *mask
    return None


def _mask_folder(ids: Ids) -> tuple[str, str, str] | None:
    """annotations/trimaps/1.png and Original/1.jpg, unless several folders have a picture of that name."""
    masks = {_name(match.string): match for match in islice(_marked(iter(ids()), _MASK_FOLDER), MASKS_TRIED)}
    pictures: dict[str, str | None] = {}
    for id in ids() if masks else ():
        if (name := _name(id)) in masks and not _MASK_FOLDER.search(id):
            pictures[name] = None if name in pictures else id
    pairs = [(id, masks[name].string, masks[name][0]) for name, id in pictures.items() if id]
    return pairs[0] if 2 * len(pairs) > len(masks) else None


def _name(id: str) -> str:
    return _plain(_MASK.sub("", id.rpartition("/")[2]))


def _marked(ids: Iterator[str], pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
    """Looking for the words in many ids at once is far quicker than the pattern."""
    while some := list(islice(ids, 4096)):
        if any(map("/".join(some).lower().__contains__, (*_WORDS, "truth"))):
            yield from filter(None, map(pattern.search, some))


def _plain(id: str) -> str:
    return _PICTURE_WORD.sub("", id.rpartition(".")[0])


def _second_member(ids: Ids, samples: Iterable[str]) -> tuple[str, str, str] | None:
    """s0.input.jpg and s0.output.png, where that is the rule: a stray copy in another format is a row."""
    repeats = np.fromiter(starmap(eq, pairwise(samples)), bool)
    starts = repeats & ~np.r_[False, repeats][:-1]
    several = np.count_nonzero(starts)
    if several <= 1 or 2 * several <= len(repeats) + 1 - np.count_nonzero(repeats):
        return None
    pairs = list(islice(compress(pairwise(ids()), starts), MASKS_TRIED))
    endings = [second[len(commonprefix([first, second]).rpartition(".")[0]) :] for first, second in pairs]
    [(ending, count)] = Counter(endings).most_common(1)
    return (*pairs[endings.index(ending)], f"*{ending}") if 2 * count > len(pairs) else None
