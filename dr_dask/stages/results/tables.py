"""accuracy.csv, best.csv and timing.csv."""

from collections.abc import Mapping
from typing import Any

from dr_dask.core import scores
from dr_dask.core.scores import Setting
from dr_dask.store.csv_files import write_csv
from dr_dask.study import Study

SCORES = ("accuracy", "sd", "ci_low", "ci_high", "balanced_accuracy")
COLUMNS = ("method", "dims", "used_dims", *SCORES)
DECIMALS = 4


def as_row(setting: Setting) -> dict[str, Any]:
    """One run of a method has no spread over repeats."""
    figures = {name: round(getattr(setting.score, name) or 0.0, DECIMALS) for name in SCORES}
    return {"method": setting.method, "dims": setting.dims, "used_dims": setting.used_dims, **figures}


def write_scores(study: Study) -> None:
    write_csv(study.folder / "accuracy.csv", COLUMNS, (list(as_row(s).values()) for s in study.settings))
    kinds = [
        *(("best", s) for s in scores.best_per_method(study.settings)),
        ("recommended", study.recommended),
    ]
    guessing = round(study.guess.accuracy, DECIMALS), str(study.beats_guessing).lower()
    rows = ([*as_row(setting).values(), kind, *guessing] for kind, setting in kinds)
    write_csv(study.folder / "best.csv", (*COLUMNS, "kind", "guess_accuracy", "beats_guessing"), rows)


def write_timing(study: Study, stage_seconds: Mapping[str, float], references: int) -> None:
    rows: list[list[Any]] = [
        [stage, "", "", f"{seconds:.3f}", "", ""] for stage, seconds in stage_seconds.items()
    ]
    rows += [["fit", method, "", f"{one.seconds:.4f}", "", ""] for method, one in study.fitted.items()]
    rows += [
        ["search", method, dims, "", f"{seconds:.3g}", references]
        for (method, dims), seconds in study.query_seconds.items()
    ]
    header = ("stage", "method", "dims", "seconds", "seconds_per_query", "references")
    write_csv(study.folder / "timing.csv", header, rows)
