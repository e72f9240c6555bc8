"""The charts, as SVG whose text is text.

Ticks and automatic layout are where Matplotlib's time goes, so ticks are few and margins are fixed.
"""

import io
import threading
import warnings
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from dr_dask.core.scores import Score, best_per_method
from dr_dask.progress import printable
from dr_dask.report.findings import Findings
from dr_dask.report.notes import NAMES, duration, has_unequal_classes
from dr_dask.study import Study

INK, FAINT = "#1f2933", "#7b8794"
COLORS = dict(
    zip(NAMES, cycle([INK, "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]), strict=False)
)
MARKERS = dict(zip(NAMES, cycle(".os^DvP"), strict=False))
CLASS_COLORS = matplotlib.color_sequences["tab10"][:7] + matplotlib.color_sequences["tab10"][8:] + [(0, 0, 0)]
LONGEST_NAME = 18
STYLE: Any = {
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"},
    "svg.fonttype": "none",
    "svg.hashsalt": "dr-dask",
    "text.parse_math": False,
    "text.color": INK,
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": INK,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "grid.color": "#e4e7eb",
    "xtick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.color": FAINT,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}
Interval = tuple[float, float, float]
"""A score, and the ends of its band."""
_STYLING = threading.Lock()  # Matplotlib's settings belong to the process.


def draw(study: Study, findings: Findings) -> dict[str, str]:
    """Each chart's SVG, by name."""
    with _STYLING, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser's fonts draw the text.
        figures = {
            "accuracy": _sweep(study, "Accuracy (%)", _plain, study.guess.accuracy),
            "costs": _costs(study),
            "classes": _classes(study, findings),
        }
        if has_unequal_classes(study):
            figures["balanced"] = _sweep(
                study, "Balanced accuracy (%)", _balanced, study.guess.balanced_accuracy
            )
        if findings.pca is not None:
            figures["variance"] = _variance(findings.pca.share)
        return {name: _svg(figure) for name, figure in figures.items()}


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    FigureCanvasSVG(figure).print_svg(text, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]


def _chart(
    size: tuple[float, float], box: tuple[float, float, float, float], x: str, y: str
) -> tuple[Figure, Axes]:
    figure = Figure(size)
    axes = figure.add_axes(box, xlabel=x, ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.33 / (size[1] * box[3]))
    axes.yaxis.set_label_coords(-0.46 / (size[0] * box[2]), 0.5)
    return figure, axes


def _plain(score: Score) -> Interval:
    return score.accuracy, score.ci_low, score.ci_high


def _balanced(score: Score) -> Interval:
    middle, margin = score.balanced_accuracy, score.balanced_margin
    return middle, max(0, middle - margin), min(100, middle + margin)


def _sweep(study: Study, title: str, interval: Callable[[Score], Interval], guess: float) -> Figure:
    figure, axes = _chart((9.6, 4.2), (0.07, 0.13, 0.71, 0.83), "Dimensions kept", title)
    for method in study.job.methods:
        _curve(
            axes, method, {(s.used_dims, *interval(s.score)) for s in study.settings if s.method == method}
        )
    chosen = study.recommended
    if study.beats_guessing and chosen.method != "none":
        ring: Any = {"marker": "o", "ms": 13, "mfc": "none", "mew": 1.5, "color": "#c62828", "ls": ""}
        axes.plot(chosen.used_dims, interval(chosen.score)[0], label="recommended", clip_on=False, **ring)
    _mark_guess(axes, guess)
    _dimension_axis(axes, [setting.used_dims for setting in study.settings if setting.method != "none"])
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -0.5), min(high, 100 + (high - low) / 50))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), labelspacing=0.9)
    return figure


def _curve(axes: Axes, method: str, points: set[tuple[int, float, float, float]]) -> None:
    dims, accuracy, low, high = zip(*sorted(points), strict=True)
    color = COLORS[method]
    if method == "none":
        axes.axhspan(low[0], high[0], color=color, alpha=0.07, lw=0)
        axes.axhline(accuracy[0], color=color, ls="--", lw=1.2, label=NAMES[method])
        return
    if len(set(dims)) == 1:
        axes.plot([dims[0]] * 2, [min(low), max(high)], color=color, alpha=0.25, lw=7, solid_capstyle="butt")
    else:
        axes.fill_between(dims, low, high, color=color, alpha=0.1, lw=0)
    axes.plot(dims, accuracy, color=color, marker=MARKERS[method], ms=3.5, lw=1.5, label=NAMES[method])


def _mark_guess(axes: Axes, guess: float) -> None:
    """Guessing gets a line only where that does not squeeze the curves together."""
    low, high = axes.get_ylim()
    label = f"guessing ({guess:.1f}%)"
    if guess > low - (high - low) / 2:
        axes.axhline(guess, color=FAINT, ls=":", lw=1.5, label=label)
        axes.set_ylim(min(low, guess - (high - low) / 20), max(high, guess + (high - low) / 20))
    else:
        axes.plot([], [], ls="", label=f"{label}\nis below the chart")


def _dimension_axis(axes: Axes, dims: Sequence[int]) -> None:
    """Logarithmic where the dimensions span a wide range, since the first few matter most."""
    if not dims:
        axes.set_xticks([])
        return
    low, high = min(dims), max(dims)
    if high > 25 and high >= 10 * low:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        ticks = [step * 10**power for power in range(7) for step in (1, 2, 5)]
        ticks = [tick for tick in ticks if low <= tick <= high]
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.set_xlim(low / 1.12, high * 1.12)
    else:
        margin = max(0.4, (high - low) / 30)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axes.set_xlim(low - margin, high + margin)


def _costs(study: Study) -> Figure:
    """Three bar charts on one pair of axes: each is scaled to its longest bar, and labelled directly."""
    tops = best_per_method(study.settings)
    fitting = [study.fit_seconds[top.method] for top in tops]
    searching = [study.query_seconds.get((top.method, top.used_dims), 0) for top in tops]
    panels: list[tuple[str, Sequence[float], Any]] = [
        ("Features kept", [top.used_dims for top in tops], "{:,}".format),
        ("Time to fit", fitting, duration),
        ("Search time per query", searching, duration),
    ]
    figure = Figure((9.6, 0.3 * (len(tops) + 1.6)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.85, 3), ylim=(len(tops) - 0.2, -1.8))
    axes.set_axis_off()
    for place, top in enumerate(tops):
        axes.text(-0.05, place, f"{NAMES[top.method]}, {top.score.accuracy:.1f}%", ha="right", va="center")
    for left, (title, values, text) in enumerate(panels):
        lengths = 0.72 * np.array(values) / (max(values) or 1)
        axes.text(left, -1, title, va="center", weight="bold")
        axes.hlines(range(len(tops)), left, left + lengths, [COLORS[top.method] for top in tops], lw=14)
        for place, value in enumerate(values):
            axes.text(left + lengths[place] + 0.02, place, text(value) if value else "–", va="center")
    return figure


def _variance(share: np.ndarray) -> Figure:
    figure, axes = _chart(
        (4.2, 3.5), (0.15, 0.15, 0.81, 0.81), "Principal components", "Variance explained (%)"
    )
    dims, total = np.arange(1, len(share) + 1), 100 * np.cumsum(share)
    axes.plot(dims, total, color=COLORS["pca"], marker="o" if len(share) <= 25 else "", ms=3.5)
    _dimension_axis(axes, [1, len(share)])
    axes.set(ylim=(0, 102), yticks=[0, 25, 50, 75, 100])
    axes.grid(axis="y")
    return figure


def _classes(study: Study, findings: Findings) -> Figure:
    figure = Figure((5.4, 3.5))
    axes = figure.add_axes((0.06, 0.08, 0.61, 0.88), xticks=[], yticks=[])
    axes.set(xlabel="First principal component", ylabel="Second principal component")
    points, label = _plane(findings), study.label[findings.sample.row]
    dots: Any = {"marker": "o", "ls": "", "mew": 0, "ms": 3 if len(label) > 400 else 5}
    sizes = np.bincount(label)
    named = np.sort(np.argsort(-sizes, kind="stable")[: min(len(CLASS_COLORS), np.count_nonzero(sizes))])
    rest = ~np.isin(label, named)
    lines, names = [], [_short(findings.classes[index]) for index in named]
    for index, color in zip(named, CLASS_COLORS, strict=False):
        on_top = 3 - sizes[index] / len(label)  # Small classes are not buried under large ones.
        lines += axes.plot(*points[label == index].T, color=color, alpha=0.75, zorder=on_top, **dots)
    if rest.any():
        lines += axes.plot(*points[rest].T, color="#d5dae0", zorder=1, **dots)
        names.append("other classes")
    axes.legend(
        lines, names, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0, markerscale=7 / dots["ms"]
    )
    return figure


def _plane(findings: Findings) -> np.ndarray:
    """The sample (row, 2) on the run's leading components, or on its own where the run has too few."""
    rows = findings.sample.features
    if findings.pca is not None and len(findings.pca.components) >= 2:
        directions = findings.pca.components[:2]
    else:
        some = rows[:200] - rows[:200].mean(axis=0, dtype=np.float64)
        directions = np.linalg.eigh(some @ some.T)[1][:, :-3:-1].T @ some
    return np.einsum("rf,cf->rc", rows, directions, dtype=np.float64)


def _short(name: str) -> str:
    """Long names lose their middle, since classes often differ only at one end."""
    name, half = printable(name).replace("\n", "\\n"), LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
