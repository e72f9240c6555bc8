"""The sentences that both the terminal and the page show. None of them holds a user's text."""

from dr_dask.core import reducers
from dr_dask.core.scores import Setting, best_per_method
from dr_dask.report.findings import Findings
from dr_dask.study import Study
from dr_dask.words import plural

NAMES = {method: reducers.reducer(method).title for method in reducers.names()}
MEANINGS = {method: reducers.reducer(method).meaning for method in NAMES}
NOTICEABLE = 1.05
SMALL_SET = 500
WIDE_INTERVAL = 9
"""In points: that of SMALL_SET rows at 50%. Few groups make a set small too."""
LOPSIDED = 10
"""Points by which guessing gains from unequal classes, beyond which plain accuracy misleads."""
BARELY = 0.25
"""The share of the way from guessing to a perfect score, below which pixels are of little use."""


def has_images(study: Study) -> bool:
    return study.dataset.recipe["kind"] == "model" or bool(study.dataset.recipe["image_shape"])


def has_unequal_classes(study: Study) -> bool:
    return study.guess.accuracy - study.guess.balanced_accuracy >= LOPSIDED


def noun(study: Study) -> str:
    return "image" if has_images(study) else "row"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 9.95 else f"{ratio:.1f}×"


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            break
    return f"{seconds / size:,.{0 if seconds >= 9.95 * size else 1}f} {unit}"


def describe(setting: Setting) -> str:
    if setting.method == "none":
        return f"no reduction (all {plural(setting.used_dims, 'feature')})"
    return f"{NAMES[setting.method]} with {plural(setting.used_dims, 'dimension')}"


def best(settings: list[Setting]) -> Setting:
    return max(best_per_method(settings), key=lambda setting: setting.score.accuracy)


def speedup(study: Study, setting: Setting) -> float | None:
    seconds = study.query_seconds.get((setting.method, setting.used_dims))
    return study.query_seconds["none", study.dataset.features] / seconds if seconds else None


def headline(study: Study) -> str:
    """The recommendation, or that there is nothing to recommend."""
    guess = f"guessing the largest class scores {study.guess.accuracy:.1f}%"
    if study.beats_guessing:
        chosen = study.recommended
        return f"Use {describe(chosen)}: accuracy {_score(chosen)}{_savings(study)}; {guess}."
    top = best(study.settings)
    luck = " by more than luck explains" if top.score.accuracy > study.guess.accuracy else ""
    return f"Nothing beats guessing{luck}: {guess}; at best, {describe(top)} scores {_score(top)}."


def _score(setting: Setting) -> str:
    score = setting.score
    return f"{score.accuracy:.1f}% (95% interval {score.ci_low:.1f} to {score.ci_high:.1f})"


def _savings(study: Study) -> str:
    chosen = study.recommended
    if chosen.method == "none":
        return ""
    smaller, faster = study.dataset.features / chosen.used_dims, speedup(study, chosen)
    size = f"{times(smaller) if smaller >= NOTICEABLE else 'no'} smaller"
    speed = (
        "" if faster is None else f" and {times(faster) if faster >= NOTICEABLE else 'no'} faster to search"
    )
    unreduced = "".join(f" ({s.score.accuracy:.1f}%)" for s in study.settings if s.method == "none")
    return f", {size}{speed} than no reduction{unreduced}"


def notes(study: Study, findings: Findings) -> list[str]:
    """What a reader must know to weigh the headline."""
    sentences = (
        _pixels(study),
        _unequal_classes(study),
        _duplicates(study, findings),
        _near_copies(study, findings),
        _small_set(study),
    )
    return [sentence for sentence in sentences if sentence]


def _pixels(study: Study) -> str | None:
    surely = max(s.score.balanced_accuracy - s.score.balanced_margin for s in study.settings)
    guess = study.guess.balanced_accuracy
    barely = not study.beats_guessing or surely - guess < BARELY * (100 - guess)
    if not barely or not has_images(study) or study.dataset.recipe["kind"] == "model":
        return None
    return (
        f"Pixels {'barely' if study.beats_guessing else 'do not'} beat guessing here: they suit aligned "
        "images. For ordinary photographs, compare a pretrained model's features instead, with "
        "--features facebook/dinov2-small."
    )


def _unequal_classes(study: Study) -> str | None:
    if not (study.beats_guessing and has_unequal_classes(study)):
        return None
    return (
        "Unequal classes: the largest one sways the accuracy, so the choice rests on balanced accuracy, "
        f"which counts every class equally. That is {study.recommended.score.balanced_accuracy:.1f}%, "
        f"against {study.guess.balanced_accuracy:.1f}% for guessing."
    )


def _duplicates(study: Study, findings: Findings) -> str | None:
    copies = findings.duplicates
    if not len(copies.row):
        return None
    split = (study.fold[copies.row] != study.fold[copies.first]).any()
    folds = "Some fall in different folds, where they find each other" if split else "Each set shares a fold"
    return (
        f"Duplicates: {plural(len(copies.row), noun(study))} are identical to another, in "
        f"{plural(copies.sets, 'set')}; {findings.conflicting:,} of them carry conflicting labels. {folds}."
    )


def _near_copies(study: Study, findings: Findings) -> str | None:
    count, without = len(findings.near_copies.row), findings.accuracy_without_near_copies
    if not count:
        return None
    found = (
        f"Near-copies: {count:,} of the {len(study.queried):,} scored images "
        f"{'has' if count == 1 else 'have'} a near-copy in another fold."
    )
    if without is None:
        return f"{found} None is left to give an accuracy without them."
    return (
        f"{found} The accuracy without them is {without:.1f}%, "
        f"against {study.recommended.score.accuracy:.1f}% with them."
    )


def _small_set(study: Study) -> str | None:
    tried, score = len({(s.method, s.used_dims) for s in study.settings}), study.recommended.score
    if tried < 2 or (len(study.queried) >= SMALL_SET and score.ci_high - score.ci_low < WIDE_INTERVAL):
        return None
    return (
        f"Small set: picking the best of {tried} settings can add many points by luck (7 to 10 on the "
        "Colon and Leukemia sets with shuffled labels). Confirm any choice on new data."
    )
