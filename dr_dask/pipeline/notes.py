"""The verdict that both the terminal and the page give. None of its sentences holds a user's text."""

from dr_dask.core.reducers import UNREDUCED
from dr_dask.core.scores import Fidelity
from dr_dask.findings import Findings
from dr_dask.report.wording import describe, has_unequal_classes, noun, speedup, times
from dr_dask.store.schema import Dataset
from dr_dask.study import Accuracy, Fair, Study
from dr_dask.words import leaked_by, plural

NOTICEABLE = 1.05
SMALL_SET = 500
WIDE_INTERVAL = 9
"""In points: that of SMALL_SET rows at 50%. Few groups make a set small too."""
BARELY = 0.25
"""The share of the way from guessing to a perfect score, below which pixels are of little use."""
MANY_LONE = 0.1
"""With this share of the classes in one fold each, a low score says little about the features."""


def headline(study: Study) -> str:
    """The recommendation, or that there is nothing to recommend."""
    if isinstance(study.chosen, Fidelity):
        return _by_recall(study, study.chosen)
    assert study.accuracy
    accuracy, fair = study.accuracy, study.accuracy.fair
    setting = describe(accuracy.recommended, accuracy.recommended.vote)
    if not fair:
        return (
            f"There is no accuracy to give: every scored test {noun(study)} has "
            f"{leaked_by(study.leaked_by_group)} among the training {noun(study)}s. "
            f"With those leaks, {setting} scores {accuracy.recommended.score.accuracy:.1f}%."
        )
    guess = f"guessing the largest class scores {fair.guess.accuracy:.1f}%"
    if accuracy.beats_guessing:
        return f"Use {setting}: {_expected(study, accuracy, fair)}{_savings(study, fair)}; {guess}."
    luck = " by more than luck explains" if fair.expected.accuracy > fair.guess.accuracy else ""
    return f"Nothing beats guessing{luck}: {guess}; {setting} has {_expected(study, accuracy, fair)}."


def _by_recall(study: Study, chosen: Fidelity) -> str:
    job, accuracy = study.job, study.accuracy
    if not study.reaches_target:
        verdict = (
            f"Nothing smaller than the unreduced {noun(study)}s reaches a recall of {job.target_recall:g}%"
        )
        smaller = [one for one in study.fidelities if one.bytes < study.unreduced_bytes]
        if not smaller:
            return f"{verdict}, since nothing smaller was tried. Give other --methods, --dims or --precision."
        best = max(smaller, key=lambda one: (one.recall, -one.bytes))
        remedy = "Try more --dims or a lower --target-recall"
        return f"{verdict}: at best, {describe(best)} {_keeps(study, best)}. {remedy}."
    saving = f"{times(study.unreduced_bytes / chosen.bytes)} smaller than no reduction in float32"
    setting = describe(chosen, accuracy.recommended.vote if accuracy else 1)
    expected = f"; {_expected(study, accuracy, accuracy.fair)}" if accuracy and accuracy.fair else ""
    return f"Use {setting}: it {_keeps(study, chosen)}, {saving}{expected}."


def _keeps(study: Study, one: Fidelity) -> str:
    count = "" if study.job.recall_at == 1 else f"{study.job.recall_at:,} "
    recall = _interval(one.recall, one.ci_low, one.ci_high)
    return f"keeps {recall} of the {count}nearest neighbours in {plural(one.bytes, 'byte')} a row"


def _interval(score: float, low: float, high: float) -> str:
    return f"{score:.1f}% (95% interval {low:.1f} to {high:.1f})"


def _expected(study: Study, accuracy: Accuracy, fair: Fair) -> str:
    words = f"expected accuracy {_interval(*fair.expected)}"
    if not study.leaked:
        return words
    leaked = plural(study.leaked, f"leaked test {noun(study)}")
    return f"{words} without {leaked} ({accuracy.recommended.score.accuracy:.1f}% with them)"


def _savings(study: Study, fair: Fair) -> str:
    chosen = fair.recommended
    if (chosen.method, chosen.precision) == (UNREDUCED, "float32"):
        return ""
    smaller, faster = study.unreduced_bytes / chosen.bytes, speedup(study)
    size = f"{times(smaller) if smaller >= NOTICEABLE else 'no'} smaller"
    speed = (
        "" if faster is None else f" and {times(faster) if faster >= NOTICEABLE else 'no'} faster to search"
    )
    alike = (
        s for s in fair.settings if (s.method, s.precision, s.vote) == (UNREDUCED, "float32", chosen.vote)
    )
    return f", {size}{speed} than no reduction{''.join(f' ({s.score.accuracy:.1f}%)' for s in alike)}"


def notes(study: Study, findings: Findings) -> list[str]:
    """What a reader must know to weigh the headline."""
    sentences = [
        pooled_splits(study.dataset, study.test),
        _leaks(study),
        study.doubt,
        _duplicates(study, findings),
        _near_copies(study, findings),
    ]
    if (accuracy := study.accuracy) and (fair := accuracy.fair):
        first = [
            _lone_classes(study, accuracy),
            _pixels(study, accuracy, fair),
            _unequal_classes(accuracy, fair),
        ]
        sentences = [*first, *sentences, _small_set(study, fair)]
    return [sentence for sentence in sentences if sentence]


def pooled_splits(dataset: Dataset, test: Dataset | None) -> str | None:
    splits = dataset.recipe.get("splits", [])
    if len(splits) < 2:
        return None
    if test:
        return f"Pooled splits: the source has {len(splits)} splits, and the rows of all are training rows."
    example = next((name for name in ("val", "test") if name in splits), "NAME")
    return (
        f"Pooled splits: the source has {len(splits)} splits, and their rows were mixed into folds. "
        f"To train on one and score another, give --test-split {example}."
    )


def _leaks(study: Study) -> str | None:
    if not study.leaked:
        return None
    remedy = "leave out --group-pattern" if study.job.group_pattern else "give --group-column none"
    advice = (
        " If unrelated groups only share their names, rename them."
        f" If new {noun(study)}s will come from these same groups, {remedy}."
    )
    by_chance = advice if study.leaked_by_group else ""
    return (
        f"Leaks: {study.leaked:,} of the {study.scored:,} scored test {noun(study)}s "
        f"{'has' if study.leaked == 1 else 'have'} {leaked_by(study.leaked_by_group)} among the training "
        f"{noun(study)}s (see leaks.csv). The tables count them.{by_chance}"
    )


def _lone_classes(study: Study, accuracy: Accuracy) -> str | None:
    if not accuracy.lone_rows:
        return None
    return (
        f"Classes of one row: {accuracy.lone_classes:,} of the {study.dataset.classes:,} classes "
        f"{'has' if accuracy.lone_classes == 1 else 'have'} a single {noun(study)}, group or set of copies, "
        "which has nothing to be matched with. No setting can score more than "
        f"{100 * (1 - accuracy.lone_rows / study.scored):.1f}%."
    )


def _pixels(study: Study, accuracy: Accuracy, fair: Fair) -> str | None:
    surely = max(s.score.balanced_accuracy - s.score.balanced_margin for s in fair.settings)
    guess = fair.guess.balanced_accuracy
    barely = not accuracy.beats_guessing or surely - guess < BARELY * (100 - guess)
    is_capped = accuracy.lone_classes >= MANY_LONE * study.dataset.classes
    if not barely or is_capped or not study.dataset.recipe["image_shape"]:
        return None
    return (
        f"Pixels {'barely' if accuracy.beats_guessing else 'do not'} beat guessing here: they suit aligned "
        "images. For ordinary photographs, compare a pretrained model's features instead, with "
        "--features facebook/dinov2-small."
    )


def _unequal_classes(accuracy: Accuracy, fair: Fair) -> str | None:
    if not (accuracy.beats_guessing and has_unequal_classes(fair.guess)):
        return None
    return (
        "Unequal classes: the largest one sways the accuracy, so the choice rests on balanced accuracy, "
        f"which counts every class equally. That is {fair.recommended.score.balanced_accuracy:.1f}%, "
        f"against {fair.guess.balanced_accuracy:.1f}% for guessing."
    )


def _duplicates(study: Study, findings: Findings) -> str | None:
    if not findings.twins or not (copies := findings.twins.identical).sets:
        return None
    rows = plural(len(copies.row), noun(study))
    found = f"Duplicates: {rows} are identical to another, in {plural(copies.sets, 'set')}"
    found += (
        f"; {copies.conflicting.sum():,} of them carry conflicting labels." if study.dataset.classes else "."
    )
    if findings.twins.by_chance:
        return f"{found} So few distinct values would repeat by chance, so they are scored like any others."
    if study.test:
        return found
    if study.job.group_duplicates:
        return f"{found} Each set shares a fold."
    return f"{found} They may fall in different folds, where they find each other."


def _near_copies(study: Study, findings: Findings) -> str | None:
    if not findings.twins or not (near := findings.twins.near).sets:
        return None
    found = f"Near-copies: {len(near.row):,} images are versions of {plural(near.sets, 'picture')}."
    if findings.twins.near_apart:
        return (
            f"{found} Each class is a single one, so the score shows only that its versions find each other."
        )
    return found if study.test else f"{found} Each set shares a fold."


def _small_set(study: Study, fair: Fair) -> str | None:
    score, luck = fair.recommended.score, fair.recommended.score.accuracy - fair.expected.accuracy
    tried = len({(s.method, s.used_dims, s.precision, s.vote) for s in fair.settings})
    if tried < 2 or (
        study.scored - study.leaked >= SMALL_SET and score.ci_high - score.ci_low < WIDE_INTERVAL
    ):
        return None
    return (
        f"Small set: the best of {tried} settings wins partly by luck. The expected accuracy takes "
        f"{luck:.1f} points off its {score.accuracy:.1f}% for that. Confirm any choice on new data."
    )
