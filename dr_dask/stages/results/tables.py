"""accuracy.csv, fidelity.csv, best.csv and timing.csv."""

from collections.abc import Mapping
from typing import Any

from dr_dask.core import scores
from dr_dask.core.scores import Fidelity, Setting
from dr_dask.store.csv_files import write_csv
from dr_dask.store.location import Location
from dr_dask.study import Accuracy, Study

SCORES = ("accuracy", "sd", "ci_low", "ci_high", "balanced_accuracy")
STORAGE = ("precision", "bytes")
DECIMALS = 4


def as_row(scored: Setting | Fidelity) -> dict[str, Any]:
    """One run of a method has no spread over repeats."""
    row = {name: getattr(scored, name) for name in ("method", "dims", "used_dims")}
    storage = {name: getattr(scored, name) for name in STORAGE}
    if isinstance(scored, Fidelity):
        return (
            row | storage | {n: round(getattr(scored, n), DECIMALS) for n in ("recall", "ci_low", "ci_high")}
        )
    figures = {name: round(getattr(scored.score, name) or 0.0, DECIMALS) for name in SCORES}
    return row | figures | {"vote": scored.vote} | storage


def write_scores(study: Study) -> None:
    if study.fidelities:
        _write(study.folder / "fidelity.csv", [as_row(one) for one in study.fidelities])
    if study.accuracy:
        _write(study.folder / "accuracy.csv", [as_row(one) for one in study.accuracy.settings])
    _write(
        study.folder / "best.csv",
        _best_settings(study.accuracy) if study.accuracy else _best_fidelities(study),
    )


def _best_settings(scored: Accuracy) -> list[dict[str, Any]]:
    """The columns that accuracy.csv has gained come last, so that the others keep their places."""
    guessing = {
        "guess_accuracy": round(scored.guess.accuracy, DECIMALS),
        "beats_guessing": str(scored.beats_guessing).lower(),
    }
    kinds = [
        *(("best", one) for one in scores.best_per_method(scored.settings)),
        ("recommended", scored.recommended),
    ]
    rows = [as_row(setting) | {"kind": kind} | guessing for kind, setting in kinds]
    return [row | {name: row.pop(name) for name in ("vote", *STORAGE)} for row in rows]


def _best_fidelities(study: Study) -> list[dict[str, Any]]:
    return [
        *(as_row(one) | {"kind": "best"} for one in study.smallest),
        as_row(study.chosen) | {"kind": "recommended"},
    ]


def _write(file: Location, rows: list[dict[str, Any]]) -> None:
    write_csv(file, list(rows[0]), (list(row.values()) for row in rows))


def write_timing(study: Study, stage_seconds: Mapping[str, float], references: int) -> None:
    rows: list[list[Any]] = [
        [stage, "", "", f"{seconds:.3f}", "", ""] for stage, seconds in stage_seconds.items()
    ]
    rows += [["fit", method, "", f"{seconds:.4f}", "", ""] for method, seconds in study.fit_seconds.items()]
    rows += [
        ["search", method, dims, "", f"{seconds:.3g}", references]
        for (method, dims), seconds in study.query_seconds.items()
    ]
    header = ("stage", "method", "dims", "seconds", "seconds_per_query", "references")
    write_csv(study.folder / "timing.csv", header, rows)
