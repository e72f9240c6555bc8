"""Option values as people type them, turned into one form each. A ValueError says what was expected."""

import math
import os
import re
from collections.abc import Iterable
from typing import Any

LARGEST_SIDE = 4096
LEAST_MEMORY = 400_000_000


def text(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def one_or_many(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def items(value: Any) -> list[Any]:
    """A list, or text with commas between its items."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return one_or_many(value)


def words(value: Any) -> list[str]:
    return list(dict.fromkeys(str(item).strip().lower() for item in items(value)))


def dims(value: Any) -> list[int | str]:
    """Numbers in rising order, then rules in the order given."""
    given = [word.replace(" %", "%") for word in words(value)]
    numbers = [word for word in given if word.isdecimal() and int(word) > 0]
    rules = [word for word in given if word not in numbers]
    for rule in rules:
        if rule != "kaiser" and not (re.fullmatch(r"\d+(\.\d+)?%", rule) and 0 < float(rule[:-1]) <= 100):
            raise ValueError(f"{rule!r} is not a whole number above 0, a share such as 95%, or kaiser")
    return [*sorted({int(number) for number in numbers}), *rules]


def size(value: Any) -> tuple[int, int]:
    """(width, height)."""
    sides = re.split(r"\s*[x×,]\s*", "x".join(map(str, one_or_many(value))).strip().lower())
    if len(sides) > 2 or not all(side.isdecimal() and 1 <= int(side) <= LARGEST_SIDE for side in sides):
        raise ValueError(f"expected WIDTHxHEIGHT or one number, each from 1 to {LARGEST_SIDE}")
    return int(sides[0]), int(sides[-1])


def rising(value: tuple[float, float]) -> tuple[float, float]:
    if not -math.inf < value[0] < value[1] < math.inf:
        raise ValueError("expected LOW,HIGH with LOW below HIGH")
    return value


def pattern(value: str) -> str:
    try:
        groups = re.compile(value).groups
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from None
    if not groups:
        raise ValueError(r"the pattern needs a group in parentheses, as in 'obj(\d+)__'")
    return value


def percent(value: Any) -> Any:
    return value.strip().removesuffix("%") if isinstance(value, str) else value


def score(value: Any) -> Any:
    """A percentage that cannot be taken for a share."""
    if re.fullmatch(r"[\d.]+", str(value).strip()) and 0 < (number := float(value)) <= 1:
        raise ValueError(f"this may be a share or a percentage. Write {100 * number:g}% or {number:g}%")
    return percent(value)


def allowance(value: Any) -> str:
    given = str(value).replace(" ", "")
    if given.isdecimal() or (re.fullmatch(r"\d+(\.\d+)?%", given) and float(given[:-1]) <= 100):
        return given
    raise ValueError("expected a count such as 20, or a share such as 5%")


def memory(value: Any) -> int:
    from dask.utils import parse_bytes

    limit = parse_bytes(value)
    if limit < LEAST_MEMORY:
        raise ValueError(f"a worker needs at least {LEAST_MEMORY // 10**6}MB; give a size such as 1GB")
    return limit
