"""Masks and other second pictures of a sample. As rows of their own they would give its class away."""

import re
import shlex
from collections.abc import Callable, Iterable
from itertools import groupby, islice
from operator import itemgetter

from dr_dask.errors import InputError

MASKS_TRIED = 1000
_WORD = (
    r"(?:masks?|seg|segm|segmentations?|gt|ground_?truth|labels?|annotations?|anno|trimaps?|matte|depth"
    r"|superpixels)"
)
_MASK = re.compile(
    rf"(?<![^/]){_WORD}(?=/)|(?<![^/]){_WORD}[ _.-](?=[^/]+\.\w+$)|[ _.-]{_WORD}(?=([ _.-]\w+)?\.\w+$)",
    re.IGNORECASE,
)
_PICTURE = re.compile(r"(?<![^/])(?:jpeg)?(?:images?|imgs?|scans?)(?=/)", re.IGNORECASE)
_PICTURE_WORD = re.compile(r"[ _.-](image|img|input|rgb|sat)$|(?<![^/])(image|img)[ _.-](?=[^/]*$)", re.I)

Samples = Callable[[], Iterable[tuple[str, str]]]
"""(id, sample) of each row, in the order of the ids."""


def refuse_second_pictures(samples: Samples) -> None:
    if found := _mask(samples) or _second_member(samples):
        picture, second, glob = found
        raise InputError(
            f"'{second}' seems to be a mask or second picture of '{picture}'. Leave one kind out, as with "
            f"--exclude {shlex.quote(glob)}. If both are to be rows, keep them in one fold: --group-pattern."
        )


def _mask(samples: Samples) -> tuple[str, str, str] | None:
    """1_mask.png beside 1.jpg, or masks/1.png beside images/1.jpg."""
    masks = {}
    marked = (match for id, _ in samples() if (match := _MASK.search(id)))
    for match in islice(marked, MASKS_TRIED):
        before, after = match.string[: match.start()], match.string[match.end() :]
        if after.startswith("/"):
            masks[_plain(f"{before}*{_MASK.sub('', after)}")] = match.string, match[0]
        elif match[0][0].isalpha():
            masks[_plain(before + after)] = match.string, f"{match[0]}*"
        else:
            masks[_plain(f"{before}.")] = match.string, f"*{match[0]}{after[0]}*"
    for id, _ in samples() if masks else ():
        mask = masks.get(_plain(id)) or masks.get(_plain(_PICTURE.sub("*", id, 1)))
        if mask and not _MASK.search(id):
            return id, *mask
    return None


def _plain(id: str) -> str:
    return _PICTURE_WORD.sub("", id.rpartition(".")[0])


def _second_member(samples: Samples) -> tuple[str, str, str] | None:
    """s0.input.jpg and s0.output.png, where that is the rule: a stray copy in another format is a row."""
    single, several, found = 0, 0, None
    for sample, rows in groupby(samples(), itemgetter(1)):
        (first, _), *others = rows
        if others:
            several, found = several + 1, found or (first, others[-1][0], f"*{others[-1][0][len(sample) :]}")
        else:
            single += 1
    return found if several > max(1, single) else None
