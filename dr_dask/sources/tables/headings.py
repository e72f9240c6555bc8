"""What a column's name says about it, and finding the column that an option means."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dr_dask.errors import InputError

NO_COLUMN = "none"

_MEANINGS = {
    "label": r"(class|label|target|category)(e?s)?( ?(name|label|id))?",
    "unit": r"(patient|subject|participant) ?id|(row|sample|patient|subject|participant|record)"
    r"( (no|nr|num|number))?",
    "id": r"(.+ )?(id|uuid)|(row|sample|image|record)id|index level \d+",
    "counter": r"|#|unnamed:? \d+|(.+ )?(no|nr|num|number)|index|idx|accession|serial|barcode|key",
    "file": r"(file|image|img|photo|picture) ?(name|path|file)?s?|path|fname|name",
    "detail": r"(.+ )?(width|height|size|area|bytes|channels)|b?box.*|left|top|right|bottom|[wh]"
    r"|[xy] ?(\d|min|max|center)?",
}
_MEANING = re.compile("|".join(f"(?P<{meant}>{pattern})" for meant, pattern in _MEANINGS.items()))
_VECTOR = re.compile(r"(.+[ _.-])?(emb(edding)?|vec(tor)?)s?|features|pixels")
_PERSON = re.compile(r"patient|subj|participant|person|mrn|\bpid\b|\bptid\b|^$")


def key(name: str) -> str:
    """Names that differ only in letter case or spaces have the same key."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def meaning(name: str) -> str:
    """label, unit (a patient), id, counter (perhaps an id), file, detail (a size or a box), or nothing."""
    words = key(re.sub(r"[_.\-]|(?<=[a-z])(?=I[dD]\b)", " ", name))
    match = _MEANING.fullmatch(words)
    return (match and match.lastgroup) or ""


def may_name_people(name: str) -> bool:
    return bool(_PERSON.search(key(name)))


def names_rows(name: str) -> bool:
    """Of a unit's name: a row or a record is no thing that could have several rows."""
    return key(name).startswith(("row", "record"))


def meanings(names: Sequence[str]) -> list[str]:
    """x1 is a corner only beside y1: alone it is a feature, as y alone is a label."""
    keys = set(map(key, names))

    def is_alone(name: str) -> bool:
        return name[0] in "xy" and not keys >= {"x" + name[1:], "y" + name[1:]}

    return ["" if (meant := meaning(name)) == "detail" and is_alone(key(name)) else meant for name in names]


def is_vector(name: str) -> bool:
    return _VECTOR.fullmatch(key(name)) is not None


def is_none(option: str | None) -> bool:
    return key(option or "") == NO_COLUMN


def positional(position: int) -> str:
    return f"column {position + 1}"


def find(names: Sequence[str], wanted: str) -> list[int]:
    """The columns with this name, or else the one at this position from 1."""
    wanted = key(wanted)
    found = [position for position, name in enumerate(names) if key(name) == wanted]
    if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return [int(wanted) - 1]
    return found


def one(names: Sequence[str], wanted: str | None, flag: str, strict: bool = True) -> int | None:
    """The column that an option names; None for the word none."""
    found = [] if wanted is None else find(names, wanted)
    if len(found) > 1:
        places = ", ".join(str(position + 1) for position in found[:5])
        raise InputError(f"{flag} {wanted!r} fits several columns ({places}). Give its position instead.")
    if strict and wanted is not None and not found and not is_none(wanted):
        raise _unknown(names, wanted, flag)
    return found[0] if found else None


def many(names: Sequence[str], patterns: Sequence[str], flag: str, strict: bool = True) -> set[int]:
    """The columns that names, positions or wildcards give."""
    chosen: set[int] = set()
    for pattern in patterns:
        found = find(names, pattern) or [
            i for i, name in enumerate(names) if fnmatchcase(key(name), key(pattern))
        ]
        if strict and not found:
            raise _unknown(names, pattern, flag)
        chosen.update(found)
    return chosen


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _unknown(names: Sequence[str], wanted: str, flag: str) -> InputError:
    by_key = {key(name): name for name in names}
    near = difflib.get_close_matches(key(wanted), by_key, n=1)
    hint = f"Did you mean {by_key[near[0]]!r}?" if near else f"The columns are {listed(names)}."
    return InputError(f"{flag} {wanted!r} is no column's name, nor a position from 1 to {len(names)}. {hint}")
