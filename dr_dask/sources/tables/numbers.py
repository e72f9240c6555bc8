"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

NOT_A_NUMBER = math.inf
"""Stands for a cell of other text. A real infinity is read as missing, which is NaN."""

MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "nan", "null", "<null>", "none", "<na>"])
TRUTH = {"true": 1.0, "false": 0.0}

_NUMBER = re.compile(r"[+\-−]?(?:\d+(?:[.,'’\s]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+") for mark in ".,"}
_PLAIN = str.maketrans("−", "-", "'’ \u00a0\u2009\u202f")
_NOT_WORDS = MISSING | {"inf", "infinity", *TRUTH}
_OTHER = {".": ",", ",": "."}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_word(cell: str) -> bool:
    """Whether a cell holds something that is neither a number nor a missing value."""
    return not is_number(cell) and cell.strip().lower().lstrip("+-") not in _NOT_WORDS


def is_ambiguous(cell: str) -> bool:
    """1,234 and 1.234 are each a little over one in some countries and over a thousand in others."""
    plain = cell.strip().translate(_PLAIN)
    return any(plain.count(mark) == 1 and _GROUPED[mark].fullmatch(plain) for mark in ".,")


class NumberReader:
    """Reads one table's numbers. Unless it is given, the decimal mark is learnt from those that prove it."""

    def __init__(
        self, decimal: str | None = None, na_values: Sequence[str] = (), separator: str = ""
    ) -> None:
        self.decimal, self.separator = decimal, separator
        self.marks = set(decimal or "")
        self.missing = MISSING | {value.strip().lower() for value in na_values}
        self.codes: list[float] = []
        for value in na_values:
            with suppress(ValueError):
                self.codes.append(float(value))

    def read(self, cells: list[str]) -> np.ndarray:
        """float64: NaN where a value is missing, and NOT_A_NUMBER where it cannot be read."""
        values = self._at_once(cells)
        if values is not None:
            return self.finish(values)
        distinct = set(cells)
        if not self.decimal:
            self.marks |= {_decimal_mark(cell) for cell in distinct} - {""}
        known = {cell: self._one(cell) for cell in distinct}
        values = np.array([known[cell] for cell in cells], np.float64)
        values[np.isin(values, self.codes)] = np.nan
        return values

    def finish(self, values: np.ndarray) -> np.ndarray:
        """As float64, with the infinities and the codes of --na-values as missing."""
        values = values.astype(np.float64, copy=False)
        if self.codes or np.isinf(values).any():
            return np.where(np.isinf(values) | np.isin(values, self.codes), np.nan, values)
        return values

    def _at_once(self, cells: list[str]) -> np.ndarray | None:
        """The quick way, for cells that all use the one decimal mark seen so far."""
        text = "".join(cells)
        mark = "," if "," in self.marks else "."
        unsettled = len(self.marks) > 1 or (self.separator == ";" and not self.marks)
        if _OTHER[mark] in text or "_" in text or (unsettled and mark in text):
            return None
        if mark == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            filled = [cell or "nan" for cell in cells] if "" in cells else cells
            values = np.fromiter(map(float, filled), np.float64, len(cells))
        except ValueError:
            return None
        self.marks |= {mark} if mark in text else set()
        return values

    def _one(self, cell: str) -> float:
        word = cell.strip().lower()
        if word in self.missing or word.lstrip("+-") in ("inf", "infinity"):
            return math.nan
        if not is_number(word):
            return TRUTH.get(word, NOT_A_NUMBER)
        plain = word.translate(_PLAIN)
        mark = self._mark_of(plain)
        try:
            value = float(plain.replace(_OTHER[mark], "").replace(mark, "."))
        except (KeyError, ValueError):
            return NOT_A_NUMBER
        return value if math.isfinite(value) else math.nan

    def _mark_of(self, plain: str) -> str:
        """The decimal mark that applies to this number; empty where the table does not settle it."""
        if not is_ambiguous(plain):
            return _decimal_mark(plain) or "."
        if self.marks:
            return next(iter(self.marks)) if len(self.marks) == 1 else ""
        usual = "," if self.separator == ";" else "."
        return usual if usual in plain else ""


def _decimal_mark(cell: str) -> str:
    """The decimal mark that this cell proves, if any."""
    if not is_number(cell):
        return ""
    plain = cell.strip().translate(_PLAIN)
    last = max(plain.rfind("."), plain.rfind(","))
    if last < 0:
        return ""
    mark = plain[last]
    if _GROUPED[mark].fullmatch(plain):
        return _OTHER[mark] if plain.count(mark) > 1 else ""
    return mark
