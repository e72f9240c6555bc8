"""Labels that may be one class spelled in several ways, as `cat`, `CAT` and `cat.` are."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from math import inf

from dr_dask.errors import InputError
from dr_dask.progress import log
from dr_dask.sources.labels.assign import Labels
from dr_dask.words import plural

SHOWN = 6
ALPHABET = 3
"""With this many letters in both cases, and neither case rare, the classes are characters."""
RARE = 0.05

_MARKUP = re.compile(r"\x1b\[[\d;]*m|</?[a-zA-Z][^<>]*>| #+ .*|(?<=\])\([^()]*\)|^[-*#>•]+ +(?=[^\W\d])")
_ACCENT = re.compile("(?<=[A-Za-z]{2})[\u0300-\u036f]+|[\u0300-\u036f]+(?=[A-Za-z])")
_WRAPPED = re.compile(r"""b?(["'])(.+)\1|([*_`]+)(.+)\3|[(\[“‘«](.+)[)\]”’»]""")
_END = re.compile(r"[.,;:!?。]+$")
_MARK = re.compile(r"""^[*_'"]+(?=[^\W\d_]{3})|(?<=[^\W\d_]{3})[*_'"]+$""")
_GAP = re.compile(r"(?<=[^\W\d_])[ _\-‐–]+(?=[^\W_])|(?<=\d)[ _]+(?=[^\W\d_])|(?<=\w)['’](?=\w)")
_ABSENT = re.compile(r"nan|null|n/a|<na>|#n/a|#(ref|value|name|div/0|num|null)[!?]", re.I)
_PERHAPS_ABSENT = ("NA", "None", "-")
_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+)(?:[.,]0+)?")


def settled(labels: Labels, choice: str, distinct: Collection[str] = ()) -> Labels:
    """As --similar-labels says. The `distinct` labels are known to be different classes."""
    if choice == "keep" or labels.dtype != "str":
        return labels
    counts = labels.sizes().tolist()
    rows = {name: count for name, count in zip(labels.classes, counts, strict=True) if count}
    found = [*_twins(rows), *(["", name] for name in _absent(rows))]
    twins = [names for names in found if not all(name in distinct for name in filter(None, names))]
    if not twins:
        return labels
    shown = "".join(f"\n  {_counted(names, rows)}" for names in twins[:SHOWN])
    shown += f"\n  and {len(twins) - SHOWN:,} more" if len(twins) > SHOWN else ""
    if choice == "error":
        raise InputError(
            "These labels may be spellings of one thing. Mend them, or give --similar-labels "
            f"merge to read each line as its first, or --similar-labels keep if they are different:{shown}"
        )
    log.info("labels: each line is read as its first:%s", shown)
    usual = {name: names[0] for names in twins for name in names}
    merged = labels.renamed({name: usual.get(name, name) for name in labels.classes})
    return replace(labels, label=merged.label, classes=merged.classes)


def _counted(names: list[str], rows: dict[str, int]) -> str:
    return ", ".join(
        f"{name!r} ({plural(rows[name], 'row')})" if name else "no label" for name in names[:SHOWN]
    )


def _absent(rows: dict[str, int]) -> list[str]:
    """What programs write for a missing value. Some of it names a class, unless it is unlike the others."""
    others = {name: count for name, count in rows.items() if name not in _PERHAPS_ABSENT}
    least = inf if all(map(_WHOLE_NUMBER.fullmatch, others)) else min(others.values())
    odd = [name for name in _PERHAPS_ABSENT if others and 0 < 2 * rows.get(name, 0) < least]
    return [*filter(_ABSENT.fullmatch, rows), *odd]


def respelled(new: Iterable[str], old: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each new label that is an old one in another spelling, with that one."""
    known = {_bare(name).casefold(): name for name in old}
    return (
        (name, known[key]) for name in new if name not in old and (key := _bare(name).casefold()) in known
    )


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
