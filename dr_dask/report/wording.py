"""Settings, sizes and times in words. None of them holds a user's text."""

from dr_dask.core.reducers import UNREDUCED, reducer
from dr_dask.core.scores import Guess, Reduction
from dr_dask.study import Study, has_images
from dr_dask.words import plural

LOPSIDED = 10
"""Points by which guessing gains from unequal classes, beyond which plain accuracy misleads."""


def has_unequal_classes(guess: Guess) -> bool:
    return guess.accuracy - guess.balanced_accuracy >= LOPSIDED


def noun(study: Study) -> str:
    return "image" if has_images(study.dataset) else "row"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 9.95 else f"{ratio:.1f}×"


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            break
    return f"{seconds / size:,.{0 if seconds >= 9.95 * size else 1}f} {unit}"


def describe(reduction: Reduction, vote: int = 1) -> str:
    method = reducer(reduction.method)
    if method.reduces:
        words = f"{method.title} with {plural(reduction.used_dims, 'dimension')}"
    else:
        words = f"{method.title} (all {plural(reduction.used_dims, 'feature')})"
    words += "" if reduction.precision == "float32" else f" in {reduction.precision}"
    return words if vote == 1 else f"{words} and a vote of {vote:,} neighbours"


def speedup(study: Study) -> float | None:
    """Of the search with the delivered reduction."""
    seconds = study.query_seconds.get((study.chosen.method, study.chosen.used_dims))
    if not seconds or not reducer(study.chosen.method).reduces:
        return None
    return study.query_seconds[UNREDUCED, study.dataset.features] / seconds
