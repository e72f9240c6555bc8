"""The sentences that both the terminal and the page show. None of them holds a user's text."""

from dr_dask.report.checks import NEAR_SHARE
from dr_dask.report.findings import Findings
from dr_dask.scores import Setting, best_per_method
from dr_dask.study import Study

NAMES = {
    "none": "no reduction",
    "pca": "PCA",
    "rp": "random projection",
    "lda": "LDA",
    "fa": "factor analysis",
    "fa-ml": "ML factor analysis",
}
SMALL_SET = 500
BARELY = 0.25
"""The share of the way from guessing to a perfect score, below which pixels are of little use."""


def has_images(study: Study) -> bool:
    return study.dataset.recipe["kind"] == "model" or bool(study.dataset.recipe["image_shape"])


def noun(study: Study) -> str:
    return "image" if has_images(study) else "row"


def plural(count: int, thing: str) -> str:
    return f"{count:,} {thing}" + ("" if count == 1 else "es" if thing.endswith("s") else "s")


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 9.95 else f"{ratio:.1f}×"


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            break
    return f"{seconds / size:,.{0 if seconds >= 9.95 * size else 1}f} {unit}"


def describe(setting: Setting) -> str:
    if setting.method == "none":
        return f"all {plural(setting.used_dims, 'feature')}, with no reduction"
    return f"{NAMES[setting.method]} with {plural(setting.used_dims, 'dimension')}"


def best(settings: list[Setting]) -> Setting:
    return max(best_per_method(settings), key=lambda setting: setting.score.accuracy)


def speedup(study: Study, setting: Setting) -> float | None:
    seconds = study.query_seconds.get((setting.method, setting.used_dims))
    return study.query_seconds["none", study.dataset.features] / seconds if seconds else None


def headline(study: Study) -> str:
    """The recommendation, or that there is nothing to recommend."""
    guess = f"guessing the largest class scores {study.guess.accuracy:.1f}%"
    if not study.beats_guessing:
        top = best(study.settings)
        return (
            f"Nothing beats guessing: the best setting ({describe(top)}) scores {_score(top)}, and {guess}."
        )
    chosen = study.recommended
    return f"Use {describe(chosen)}: accuracy {_score(chosen)}{_savings(study)}; {guess}."


def _score(setting: Setting) -> str:
    return f"{setting.score.accuracy:.1f}% (95% interval {setting.score.ci_low:.1f} to {setting.score.ci_high:.1f})"


def _savings(study: Study) -> str:
    chosen = study.recommended
    if chosen.method == "none":
        return ""
    smaller, faster = study.dataset.features / chosen.used_dims, speedup(study, chosen)
    size = f"{times(smaller)} smaller" if smaller >= 1.05 else "no smaller"
    speed = "" if faster is None else f" and {times(faster) if faster >= 1.05 else 'no'} faster to search"
    unreduced = "".join(f" ({s.score.accuracy:.1f}%)" for s in study.settings if s.method == "none")
    return f", {size}{speed} than no reduction{unreduced}"


def notes(study: Study, findings: Findings) -> list[str]:
    """What a reader must know to weigh the headline."""
    sentences = _pixels(study), _duplicates(study, findings), _near_copies(study, findings), _small_set(study)
    return [sentence for sentence in sentences if sentence]


def _pixels(study: Study) -> str | None:
    guess = study.guess.accuracy
    barely = not study.beats_guessing or best(study.settings).score.accuracy - guess < BARELY * (100 - guess)
    if not (barely and study.dataset.recipe["image_shape"]):
        return None
    return (
        f"Pixels {'barely' if study.beats_guessing else 'do not'} beat guessing here: they suit only aligned "
        "images. For ordinary photographs, compare a pretrained model's features instead, with "
        "--features facebook/dinov2-small."
    )


def _duplicates(study: Study, findings: Findings) -> str | None:
    copies, thing = findings.duplicates, noun(study)
    if not len(copies.row):
        return None
    split = (study.fold[copies.row] != study.fold[copies.first]).any()
    return (
        f"Duplicates: {plural(len(copies.row), thing)} are identical to another, in {plural(copies.sets, 'set')}; "
        f"{findings.conflicting:,} of them carry conflicting labels. "
        + (
            "Copies fall in different folds and can be matched with each other."
            if split
            else "Each set shares a fold."
        )
    )


def _near_copies(study: Study, findings: Findings) -> str | None:
    count, without = len(findings.near_copies.row), findings.accuracy_without_near_copies
    if not count:
        return None
    effect = (
        "No others are left to give an accuracy without them."
        if without is None
        else f"Without them the accuracy is {without:.1f}%, against {study.recommended.score.accuracy:.1f}% with them."
    )
    return (
        f"Near-copies: {count:,} of the {len(study.queried):,} scored images {'has' if count == 1 else 'have'} "
        f"one in another fold (closer than {NEAR_SHARE:.0%} of the typical distance between images). {effect}"
    )


def _small_set(study: Study) -> str | None:
    if len(study.queried) >= SMALL_SET or len(study.settings) < 2:
        return None
    return (
        f"With only {plural(len(study.queried), noun(study))} scored, picking the best of {len(study.settings)} "
        "settings can add many points by luck (7 to 10 on sets of 38 and 62 rows with shuffled labels). "
        "Confirm the choice on new data."
    )
