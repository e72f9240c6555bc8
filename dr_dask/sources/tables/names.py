"""What a column's name says about it, and finding the column that an option means."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dr_dask.errors import InputError

NO_COLUMN = "none"

_LABEL = re.compile(r"(class|label|target|category)(e?s)?( ?(name|label|id))?")
_ID = re.compile(r"(.+ )?(id|uuid)|(row|sample|patient|subject|image|record)id|index level \d+")
_COUNTER = re.compile(r"|#|unnamed:? \d+|(.+ )?(no|nr|num|number)|index|idx|accession|serial|barcode|key")
_UNIT = re.compile(r"(row|sample|patient|subject|participant|record)( (no|nr|num|number))?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?")
_FILE = re.compile(r"(file|image|img|photo|picture) ?(name|path|file)?s?|path|fname|name")


def key(name: str) -> str:
    """Names that differ only in letter case or spaces have the same key."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def composed(label: str) -> str:
    """macOS writes é as two characters and other systems as one, which must not make two classes."""
    return unicodedata.normalize("NFC", label)


def _words(name: str) -> str:
    return key(re.sub(r"[_.\-]|(?<=[a-z])(?=I[dD]\b)", " ", name))


def means_label(name: str) -> bool:
    return _LABEL.fullmatch(_words(name)) is not None


def means_id(name: str) -> bool:
    return _ID.fullmatch(_words(name)) is not None and not means_label(name)


def may_mean_id(name: str) -> bool:
    """Names such as `index` and `No`, which a measurement can have too."""
    return _COUNTER.fullmatch(_words(name)) is not None or means_unit(name)


def means_unit(name: str) -> bool:
    """Names such as `patient`: an id even where it repeats."""
    return _UNIT.fullmatch(_words(name)) is not None


def means_total(cell: str) -> bool:
    return _TOTAL.fullmatch(key(cell)) is not None


def means_file(name: str) -> bool:
    return _FILE.fullmatch(_words(name)) is not None


def is_heading(cell: str) -> bool:
    return bool(cell.strip()) and (
        means_label(cell) or means_id(cell) or may_mean_id(cell) or means_file(cell)
    )


def positional(position: int) -> str:
    return f"column {position + 1}"


def find(names: Sequence[str], wanted: str) -> list[int]:
    """The columns with this name, or else the one at this position from 1."""
    wanted = key(wanted)
    found = [position for position, name in enumerate(names) if key(name) == wanted]
    if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return [int(wanted) - 1]
    return found


def one(names: Sequence[str], wanted: str, flag: str) -> int | None:
    """The column that an option names; None for the word none."""
    found = find(names, wanted)
    if len(found) > 1:
        places = ", ".join(str(position + 1) for position in found[:5])
        raise InputError(f"{flag} {wanted!r} fits several columns ({places}). Give its position instead.")
    if not found and key(wanted) != NO_COLUMN:
        raise _unknown(names, wanted, flag)
    return found[0] if found else None


def many(names: Sequence[str], patterns: Sequence[str], strict: bool = True) -> set[int]:
    """The columns of --ignore-columns: names, positions or wildcards."""
    chosen: set[int] = set()
    for pattern in patterns:
        found = find(names, pattern) or [
            i for i, name in enumerate(names) if fnmatchcase(key(name), key(pattern))
        ]
        if strict and not found:
            raise _unknown(names, pattern, "--ignore-columns")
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
