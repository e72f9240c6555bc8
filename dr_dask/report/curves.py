"""Scores against size and over time, on any Matplotlib axes."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from dr_dask import news
from dr_dask.core import reducers
from dr_dask.core.reducers import UNREDUCED, reducer

INK, FAINT = "#1f2933", "#7b8794"
_PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a5195"]
_DASHES = ["-", "--", ":", "-."]

Row = Mapping[str, Any]
"""Of accuracy.csv or fidelity.csv."""


class Level(NamedTuple):
    """A score to compare with."""

    name: str
    score: float


def styles() -> dict[str, tuple[str, str]]:
    """Each method's colour and marker, which do not depend on the others in the study."""
    others = sorted(set(reducers.names()) - {UNREDUCED}, key=lambda name: (name != reducers.PRINCIPAL, name))
    return {UNREDUCED: (INK, "X")} | dict(zip(others, zip(cycle(_PALETTE), cycle("os^DvP<>")), strict=False))


def accuracy(axes: Axes, rows: Sequence[Row], chosen: Row, is_recommended: bool, guess: float) -> None:
    axes.set(xlabel="Dimensions kept", ylabel="Accuracy (%)")
    _sweep(axes, rows, ("used_dims", "accuracy"), chosen, is_recommended, Level("guessing", guess))


def recall(axes: Axes, rows: Sequence[Row], chosen: Row, is_recommended: bool, target: float) -> None:
    axes.set(xlabel="Bytes a row", ylabel="Recall (%)")
    _sweep(axes, rows, ("bytes", "recall"), chosen, is_recommended, Level("target", target))


def history(panels: Sequence[Axes], runs: Sequence[Row]) -> None:
    """Three panels, with the runs evenly spaced. What a run did not note leaves a gap."""
    scores, rows, dims = panels
    for method, (color, marker) in styles().items():
        if any(method in run["best"] for run in runs):
            best = [run["best"].get(method, math.nan) for run in runs]
            scores.plot(best, color=color, marker=marker, ms=3.5, label=reducer(method).title)
    if any(recalls := [run.get("recall") for run in runs]):
        scores.plot(
            np.array(recalls, float), color=FAINT, marker="o", ms=3.5, ls="--", label="recall as delivered"
        )
    rows.plot([run["rows"] for run in runs], color=INK, marker="o", ms=3.5)
    dims.plot(
        [(run.get("delivered") or {}).get("dims", math.nan) for run in runs], color=INK, marker="o", ms=3.5
    )
    drifted = [at for at, run in enumerate(runs) if run.get("changes") and news.has_drifted(run["changes"])]
    ticks = sorted({0, len(runs) // 2, len(runs) - 1})
    for axes, title in zip(panels, ("Score (%)", "Rows", "Delivered dimensions"), strict=True):
        axes.set(title=title, xlim=(-0.3, len(runs) - 0.7))
        axes.set_xticks(ticks, [runs[at]["started"][:10] for at in ticks])
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=axes is not scores, min_n_ticks=1))
        axes.yaxis.set_major_formatter("{x:g}" if axes is scores else EngFormatter(sep=""))
        axes.grid(axis="y")
        for at in drifted:
            axes.axvline(at, color="#c62828", lw=1, alpha=0.6, zorder=1)


def _sweep(
    axes: Axes, rows: Sequence[Row], plane: tuple[str, str], chosen: Row, is_recommended: bool, level: Level
) -> None:
    """A colour for each method, and a dash for each precision and vote, as far as the dashes go."""
    (x, y), own = plane, _variant(chosen, rows[0])
    variants = sorted(
        dict.fromkeys(_variant(row, row) for row in rows), key=lambda one: (one != own, one[1] != own[1])
    )
    sizes: list[int] = []
    for variant, dash in zip(variants, _DASHES, strict=False):
        for method in dict.fromkeys(row["method"] for row in rows):
            points = {
                (r[x], r[y], r["ci_low"], r["ci_high"])
                for r in rows
                if (r["method"], _variant(r, r)) == (method, variant)
            }
            is_level = x == "used_dims" and not reducer(method).reduces
            _curve(axes, method, sorted(points), dash, is_level)
            sizes += [] if is_level else [point[0] for point in points]
    for variant, dash in zip(variants, _DASHES if variants[1:] else [], strict=False):
        words = variant[0], f"vote of {variant[1]}"
        name = ", ".join(word for at, word in enumerate(words) if len({one[at] for one in variants}) > 1)
        axes.plot([], [], color=FAINT, ls=dash, label=name)
    if is_recommended and chosen[x] in sizes:
        ring: Any = {"marker": "o", "ms": 13, "mfc": "none", "mew": 1.5, "color": "#c62828", "ls": ""}
        axes.plot(chosen[x], chosen[y], label="recommended", clip_on=False, **ring)
    _mark(axes, level)
    size_axis(axes, sizes)
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -0.5), min(high, 100 + (high - low) / 50))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def _variant(row: Row, like: Row) -> tuple[str, int]:
    """Folders of the first release have neither column, and fidelity.csv has no votes."""
    return row.get("precision", "float32"), row["vote"] if "vote" in like else 1


def _curve(
    axes: Axes, method: str, points: list[tuple[int, float, float, float]], dash: Any, is_level: bool
) -> None:
    """Only the solid curves have a band, and a place in the legend."""
    (size, score, low, high), (color, marker) = zip(*points, strict=True), styles()[method]
    line: Any = {"color": color, "ls": dash, "label": reducer(method).title if dash == "-" else None}
    if is_level:
        axes.axhline(score[0], lw=1, **line)
    else:
        axes.plot(size, score, marker=marker, ms=3.5 if size[1:] else 6, lw=1.5, **line)
    if dash != "-":
        return
    if is_level:
        axes.axhspan(low[0], high[0], color=color, alpha=0.07, lw=0)
    elif len(set(size)) == 1:
        axes.plot([size[0]] * 2, [min(low), max(high)], color=color, alpha=0.25, lw=7, solid_capstyle="butt")
    else:
        axes.fill_between(size, low, high, color=color, alpha=0.1, lw=0)


def _mark(axes: Axes, level: Level) -> None:
    """It gets a line only where that does not squeeze the curves together."""
    (low, high), score = axes.get_ylim(), level.score
    label = f"{level.name} ({score:.1f}%)"
    if score > low - (high - low) / 2:
        axes.axhline(score, color=FAINT, ls=(0, (1, 3)), lw=1.5, label=label)
        axes.set_ylim(min(low, score - (high - low) / 20), max(high, score + (high - low) / 20))
    else:
        axes.plot([], [], ls="", label=f"{label}\nis below the chart")


def size_axis(axes: Axes, sizes: Sequence[int]) -> None:
    """Logarithmic where the sizes span a wide range, since the first few matter most."""
    if not sizes:
        axes.set_xticks([])
        return
    low, high = min(sizes), max(sizes)
    if high > 25 and high >= 10 * low:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        ticks = [
            step * 10**power for power in range(7) for step in ((1, 2, 5) if high < 5000 * low else (1,))
        ]
        ticks = [tick for tick in ticks if low <= tick <= high]
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.set_xlim(low / 1.12, high * 1.12)
    else:
        margin = max(0.4, (high - low) / 30)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axes.set_xlim(low - margin, high + margin)
