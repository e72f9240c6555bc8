"""Masks and other second pictures of a sample. As rows of their own they would give its class away."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, compress, islice, pairwise, starmap
from operator import eq
from os.path import commonprefix

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources import names
from dr_dask.sources.files import flat_masks
from dr_dask.sources.files.catalog import Catalog, CatalogPart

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

Search = Callable[[Callable[[list[str]], Iterable]], Iterator]
"""What a function finds among the ids, a part at a time."""


def refuse_second_pictures(catalog: Catalog, keep: np.ndarray) -> None:
    """Among the rows of this mask."""
    search = partial(catalog.ids.search, "masks", keep=keep)
    if (
        found := _mask(search)
        or _mask_folder(search)
        or _second_member(catalog, keep)
        or flat_masks.find(catalog, keep)
    ):
        picture, second, glob = found
        raise InputError(
            f"'{second}' seems to be a mask or second picture of '{picture}'. Leave one kind out, as with "
            f"--exclude {shlex.quote(glob)}. If both are to be rows, keep them in one fold: --group-pattern."
        )


def _mask(search: Search) -> tuple[str, str, str] | None:
    """1_mask.png beside 1.jpg, or masks/1.png beside images/1.jpg."""
    masks = {}
    for match in _first_marked(search, _MASK):
        before, after = match.string[: match.start()], match.string[match.end() :]
        if after.startswith("/"):
            masks[_plain(f"{before}*{_MASK.sub('', after)}")] = match.string, match[0]
        elif match[0][0].isalpha():
            masks[_plain(before + after)] = match.string, f"{match[0]}*"
        else:
            masks[_plain(f"{before}.")] = match.string, f"*{match[0]}{after[0]}*"
    pictures = search(partial(_picture_of, masks)) if masks else ()
    return next(iter(pictures), None)


def _picture_of(masks: dict[str, tuple[str, str]], ids: list[str]) -> list[tuple[str, str, str]]:
    for id in ids:
        mask = masks.get(_plain(id)) or masks.get(_plain(_PICTURE.sub("*", id, 1)))
        if mask and not _MASK.search(id):
            return [(id, *mask)]
    return []


def _mask_folder(search: Search) -> tuple[str, str, str] | None:
    """annotations/trimaps/1.png and Original/1.jpg, unless several folders have a picture of that name."""
    masks = {_name(match.string): match for match in _first_marked(search, _MASK_FOLDER)}
    pictures = _only_ones(search(partial(_namesakes, set(masks))) if masks else ())
    pairs = [(id, masks[name].string, masks[name][0]) for name, id in pictures if id]
    return pairs[0] if 2 * len(pairs) > len(masks) else None


def _namesakes(masks: set[str], ids: list[str]) -> list[tuple[str, str | None]]:
    return _only_ones(
        (name, id) for id in ids if (name := _name(id)) in masks and not _MASK_FOLDER.search(id)
    )


def _only_ones(named: Iterable[tuple[str, str | None]]) -> list[tuple[str, str | None]]:
    """Each name, with its id if it has only one."""
    ids: dict[str, str | None] = {}
    for name, id in named:
        ids[name] = None if name in ids else id
    return list(ids.items())


def _name(id: str) -> str:
    return _plain(_MASK.sub("", id.rpartition("/")[2]))


def _first_marked(search: Search, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
    return filter(None, map(pattern.search, islice(search(partial(_marked, pattern)), MASKS_TRIED)))


def _marked(pattern: re.Pattern[str], ids: list[str]) -> Iterable[str]:
    """Looking for the words in many ids at once is far quicker than the pattern."""
    has_word = any(map("/".join(ids).lower().__contains__, (*_WORDS, "truth")))
    return islice(filter(pattern.search, ids), MASKS_TRIED) if has_word else ()


def _plain(id: str) -> str:
    return _PICTURE_WORD.sub("", id.rpartition(".")[0])


def _samples(part: CatalogPart) -> list[str]:
    """cat/cat.txt is about its folder, and makes no one sample of cat/cat.0.png and cat/cat.1.png."""
    samples = part.samples()
    if not part.noted:
        return samples
    places = {sample: sample.rpartition("/") for sample in samples}
    sizes = Counter(folder for folder, _, _ in places.values())
    whole = {
        sample
        for sample, (folder, _, name) in places.items()
        if sizes[folder] == 1 or name == folder.rpartition("/")[2]
    }
    return [names.sample_of(id) if own in whole else own for id, own in zip(part.ids(), samples, strict=True)]


def _repeats(part: CatalogPart, keep: np.ndarray) -> tuple[tuple[int, int], list[tuple[str, str]]]:
    """How many samples there are, and how many with several pictures; and of some, the first two."""
    samples = list(compress(_samples(part), keep.tobytes()))
    repeats = np.fromiter(starmap(eq, pairwise(samples)), bool)
    starts = repeats & ~np.r_[False, repeats][:-1]
    pairs = compress(pairwise(compress(part.ids(), keep.tobytes())), starts) if starts.any() else ()
    return (len(samples) - int(repeats.sum()), int(starts.sum())), list(islice(pairs, MASKS_TRIED))


def _second_member(catalog: Catalog, keep: np.ndarray) -> tuple[str, str, str] | None:
    """s0.input.jpg and s0.output.png, where that is the rule: a stray copy in another format is a row."""
    found = catalog.ids.scan("masks", _repeats, keep)
    samples, several = np.sum([counts.load() for counts, _ in found], axis=0)
    if several <= 1 or 2 * several <= samples:
        return None
    pairs = list(islice(chain.from_iterable(some.load() for _, some in found), MASKS_TRIED))
    endings = [second[len(commonprefix([first, second]).rpartition(".")[0]) :] for first, second in pairs]
    [(ending, count)] = Counter(endings).most_common(1)
    first, second = pairs[endings.index(ending)]
    return (first, second, f"*{ending}") if 2 * count > len(pairs) else None
