"""Labels that may be one class spelled in several ways, as `cat`, `CAT` and `cat.` are."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from dr_dask.errors import InputError
from dr_dask.progress import log
from dr_dask.sources.labels.assign import Labels
from dr_dask.words import plural

SHOWN = 6
ALPHABET = 3
"""With this many letters in both cases, and neither case rare, the classes are characters."""
RARE = 0.05

_MARKUP = re.compile(r"\x1b\[[\d;]*m|</?[a-zA-Z][^<>]*>|(?<=\])\([^()]*\)|^[-*#>•]+ +(?=[^\W\d])")
_ACCENT = re.compile("(?<=[A-Za-z]{2})[\u0300-\u036f]+|[\u0300-\u036f]+(?=[A-Za-z])")
_WRAPPED = re.compile(r"""b?(["'])(.+)\1|([*_`]+)(.+)\3|[(\[“‘«](.+)[)\]”’»]""")
_END = re.compile(r"[.,;:!?。]+$")
_MARK = re.compile(r"""^[*_'"]+(?=[^\W\d_]{3})|(?<=[^\W\d_]{3})[*_'"]+$""")
_GAP = re.compile(r"(?<=[^\W\d_])[ _\-‐–]+(?=[^\W_])|(?<=\d)[ _]+(?=[^\W\d_])|(?<=\w)['’](?=\w)")
_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+)(?:[.,]0+)?")


def settled(labels: Labels, choice: str, distinct: Collection[str] = ()) -> Labels:
    """As --similar-labels says. The `distinct` labels are known to be different classes."""
    if choice == "keep" or labels.dtype != "str":
        return labels
    counts = np.bincount(labels.label + 1, minlength=len(labels.classes) + 1)[1:].tolist()
    rows = {name: count for name, count in zip(labels.classes, counts, strict=True) if count}
    twins = [names for names in _twins(rows) if not all(name in distinct for name in names)]
    if not twins:
        return labels
    shown = "".join(f"\n  {_counted(names, rows)}" for names in twins[:SHOWN])
    shown += f"\n  and {len(twins) - SHOWN:,} more" if len(twins) > SHOWN else ""
    if choice == "error":
        raise InputError(
            "Some labels may be one class, spelled in several ways. Mend them, or give --similar-labels "
            f"merge to make each line one class, or --similar-labels keep if they are different:{shown}"
        )
    log.info("labels: each line is one class, under its first name:%s", shown)
    usual = {name: names[0] for names in twins for name in names}
    merged = labels.renamed({name: usual.get(name, name) for name in labels.classes})
    return replace(labels, label=merged.label, classes=merged.classes)


def _counted(names: list[str], rows: dict[str, int]) -> str:
    return ", ".join(f"{name!r} ({plural(rows[name], 'row')})" for name in names[:SHOWN])


def _twins(rows: dict[str, int]) -> list[list[str]]:
    """Each set has its commonest spelling first, or else its plainest."""
    has_case, alike = _is_alphabet(rows), defaultdict(list)
    for name in sorted(rows, key=lambda name: (-rows[name], len(name), name)):
        alike[_bare(name) if has_case else _bare(name).casefold()].append(name)
    return [names for names in alike.values() if len(names) > 1]


def _is_alphabet(rows: dict[str, int]) -> bool:
    capitals = [name for name in rows if len(name) == 1 and name.isupper() and name.lower() in rows]
    upper, lower = (sum(rows[case(name)] for name in capitals) for case in (str.upper, str.lower))
    return len(capitals) >= ALPHABET and min(upper, lower) > RARE * (upper + lower)


def _bare(label: str) -> str:
    """Without what typing and exporting add. Signs stay, as in `C++`, `A-`, `<=50K` and `1.5`."""
    text = unicodedata.normalize("NFKD", html.unescape(_MARKUP.sub("", label)))
    text = "".join(c for c in " ".join(text.split()) if unicodedata.category(c) not in ("Cc", "Cf"))
    text = _END.sub("", _ACCENT.sub("", text))
    while wrapped := _WRAPPED.fullmatch(text):
        text = _END.sub("", wrapped[2] or wrapped[4] or wrapped[5])
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number.expand(r"\1\2")
    return _GAP.sub("", _MARK.sub("", text)).strip() or label
