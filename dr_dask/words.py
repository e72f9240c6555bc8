"""Counts, sizes and tables as messages and summaries put them."""

from collections.abc import Sequence


def plural(count: int, thing: str) -> str:
    return f"{count:,} {thing}" + ("" if count == 1 else "es" if thing.endswith("s") else "s")


def size(count: float) -> str:
    unit, name = next((pair for pair in ((1e12, "TB"), (1e9, "GB")) if count >= pair[0]), (1e6, "MB"))
    return f"{max(0.1, count / unit):,.{0 if count >= 10 * unit else 1}f} {name}"


def aligned(rows: Sequence[Sequence[str]], left: int) -> str:
    """The first `left` columns are text, and the others figures."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [*map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])] for row in rows
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def leaked_by(by_group: int) -> str:
    """What a leaked row has among the training rows, where so many leak through their group alone."""
    return "a copy or a member of the same group" if by_group else "a copy"
