"""The charts, as SVG whose text is text.

Ticks and automatic layout are where Matplotlib's time goes, so ticks are few and margins are fixed.
"""

import io
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from dr_dask.core.reducers import PRINCIPAL, reducer
from dr_dask.core.scores import Fidelity, Setting
from dr_dask.findings import Findings
from dr_dask.progress import printable
from dr_dask.report import curves
from dr_dask.report.curves import FAINT, INK, Row
from dr_dask.report.wording import duration, has_unequal_classes
from dr_dask.study import Accuracy, Study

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
_STYLING = threading.Lock()  # Matplotlib's settings belong to the process.


def draw(study: Study, findings: Findings) -> dict[str, str]:
    """Each chart's SVG, by name."""
    with _styled():
        figures = {
            "costs": _costs(study, study.smallest or study.most_accurate),
            "classes": _classes(findings),
        }
        if study.accuracy:
            figures |= _accuracies(study.accuracy, study.recommends)
        if study.fidelities:
            rows, chosen = [_row(one) for one in study.fidelities], _row(study.chosen)
            figures["recall"] = _sweep(curves.recall, rows, chosen, study.recommends, study.job.target_recall)
        if findings.views.variance is not None:
            figures["variance"] = _variance(findings.views.variance)
        return {name: _svg(figure) for name, figure in figures.items()}


def history(runs: Sequence[Row]) -> str:
    """The scores, the rows and the delivered dimensions of these entries of the history."""
    with _styled():
        figure = Figure((9.6, 3))
        panels = [figure.add_axes((0.06 + 0.325 * at, 0.2, 0.245, 0.7)) for at in range(3)]
        curves.history(panels, runs)
        figure.legend(loc="lower left", bbox_to_anchor=(0.03, -0.01), ncols=8)
        return _svg(figure)


@contextmanager
def _styled() -> Iterator[None]:
    with _STYLING, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser's fonts draw the text.
        yield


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


def _row(one: Setting | Fidelity) -> Row:
    return vars(one) | {"bytes": one.bytes} | (asdict(one.score) if isinstance(one, Setting) else {})


def _balanced(row: Row) -> Row:
    middle, margin = row["balanced_accuracy"], row["balanced_margin"]
    return {
        **row,
        "accuracy": middle,
        "ci_low": max(0, middle - margin),
        "ci_high": min(100, middle + margin),
    }


def _accuracies(accuracy: Accuracy, is_recommended: bool) -> dict[str, Figure]:
    rows, chosen, guess = [_row(one) for one in accuracy.settings], _row(accuracy.recommended), accuracy.guess
    figures = {"accuracy": _sweep(curves.accuracy, rows, chosen, is_recommended, guess.accuracy)}
    if has_unequal_classes(guess):
        rows, chosen = list(map(_balanced, rows)), _balanced(chosen)
        figures["balanced"] = _sweep(curves.accuracy, rows, chosen, is_recommended, guess.balanced_accuracy)
        figures["balanced"].axes[0].set_ylabel("Balanced accuracy (%)")
    return figures


def _sweep(curve: Callable[..., None], *arguments: Any) -> Figure:
    figure, axes = _chart((9.6, 4.2), (0.07, 0.13, 0.71, 0.83), "", "")
    curve(axes, *arguments)
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), labelspacing=0.8)
    return figure


def _costs(study: Study, tops: Sequence[Setting | Fidelity]) -> Figure:
    """Three bar charts on one pair of axes: each is scaled to its longest bar, and labelled directly."""
    styles = curves.styles()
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
        score = top.score.accuracy if isinstance(top, Setting) else top.recall
        axes.text(-0.05, place, f"{reducer(top.method).title}, {score:.1f}%", ha="right", va="center")
    for left, (title, values, text) in enumerate(panels):
        lengths = 0.72 * np.array(values) / (max(values) or 1)
        axes.text(left, -1, title, va="center", weight="bold")
        axes.hlines(range(len(tops)), left, left + lengths, [styles[top.method][0] for top in tops], lw=14)
        for place, value in enumerate(values):
            axes.text(left + lengths[place] + 0.02, place, text(value) if value else "–", va="center")
    return figure


def _variance(share: np.ndarray) -> Figure:
    figure, axes = _chart(
        (4.2, 3.5), (0.15, 0.15, 0.81, 0.81), "Principal components", "Variance explained (%)"
    )
    dims, total = np.arange(1, len(share) + 1), 100 * np.cumsum(share)
    axes.plot(
        dims, total, color=curves.styles()[PRINCIPAL][0], marker="o" if len(share) <= 25 else "", ms=3.5
    )
    curves.size_axis(axes, [1, len(share)])
    axes.set(ylim=(0, 102), yticks=[0, 25, 50, 75, 100])
    axes.grid(axis="y")
    return figure


def _classes(findings: Findings) -> Figure:
    figure = Figure((5.4, 3.5))
    axes = figure.add_axes((0.06, 0.08, 0.61, 0.88), xticks=[], yticks=[])
    axes.set(xlabel="First principal component", ylabel="Second principal component")
    points, label = findings.views.points, findings.views.label
    dots: Any = {"marker": "o", "ls": "", "mew": 0, "ms": 3 if len(label) > 400 else 5}
    if label.max() < 0:
        axes.plot(*points.T, color=CLASS_COLORS[0], alpha=0.5, **dots)
        return figure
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


def _short(name: str) -> str:
    """Long names lose their middle, since classes often differ only at one end."""
    name, half = printable(name).replace("\n", "\\n"), LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
