"""Score every setting: search, count what was right, and give accuracies and recalls."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dr_dask.array.tile import Points
from dr_dask.core import scores
from dr_dask.core.coding import Coding
from dr_dask.core.reducers import UNREDUCED
from dr_dask.core.scores import Fidelity, Reduction, Setting
from dr_dask.core.space import Space
from dr_dask.core.votes import Ballot
from dr_dask.errors import InputError
from dr_dask.options.study import ScoreOptions
from dr_dask.planning import tiling
from dr_dask.progress import log
from dr_dask.stages import coding, subset
from dr_dask.stages.answers import Answers, Marking
from dr_dask.stages.context import Context
from dr_dask.stages.fit import Models
from dr_dask.stages.folded import Folded
from dr_dask.stages.search import Search, run_searches
from dr_dask.stages.split import Split
from dr_dask.stages.timing import timing
from dr_dask.store import arrays
from dr_dask.store.receipts import name_for


@dataclass(frozen=True)
class Evaluation:
    models: dict[str, Models]
    answers: dict[tuple[str, str], Answers]
    """By method and precision."""
    baseline: Answers | None
    """Among the stored features, with every rank that was searched for. None where nothing needed them."""
    settings: list[Setting]
    """The rows of accuracy.csv. Empty without labels."""
    fidelities: list[Fidelity]
    """The rows of fidelity.csv. Empty unless recall is scored."""
    query_seconds: dict[tuple[str, int], float]
    """Time for a query at (method, used_dims), on a sample. The unreduced search is always there."""
    timed_references: int

    def answers_to(self, reduction: Reduction) -> tuple[Answers, int]:
        """And the reduction's position among their dimensions."""
        position = self.models[reduction.method].dims.index(reduction.dims)
        return self.answers[reduction.method, reduction.precision], position


def refuse_too_many(options: ScoreOptions, training_rows: int) -> None:
    recall_at = options.recall_at if options.score == "recall" else 0
    for flag, count in (("--vote", max(options.vote)), ("--recall-at", recall_at)):
        if count > training_rows:
            raise InputError(
                f"{flag} {count:,} needs as many training rows, and a scored row has only {training_rows:,}. "
                f"Give a smaller {flag}."
            )


def evaluate(ctx: Context, options: ScoreOptions, split: Split, models: dict[str, Models]) -> Evaluation:
    dataset = split.references.dataset
    unreduced, marking = _unreduced(options, split.references), _marking(ctx, options, split)
    baseline = _search(ctx, split, unreduced, "float32", marking, keeps_all=True)
    is_needed = bool(marking.recall_at)
    marking = marking.against(baseline.answers if is_needed else None)
    searches: dict[tuple[str, str], Search] = {}
    for one in models.values():
        for precision in options.precision:
            is_baseline = (one.method, precision, options.scaling) == (UNREDUCED, "float32", "none")
            searches[one.method, precision] = (
                baseline if is_baseline else _search(ctx, split, one, precision, marking)
            )
            is_needed |= is_baseline
    clocks = {method: timing(ctx, dataset, one) for method, one in (models | {UNREDUCED: unreduced}).items()}
    others = [one for one in searches.values() if one is not baseline]
    _run(ctx, split, [baseline] * is_needed + others, [task for task, _ in clocks.values()])
    answers = {key: one.answers for key, one in searches.items()}
    timed = {method: receipt.load() for method, (_, receipt) in clocks.items()}
    return Evaluation(
        models,
        answers,
        baseline.answers if is_needed else None,
        [row for key in answers for row in _settings(models[key[0]], key[1], answers[key], marking, split)],
        [row for key in answers for row in _fidelities(models[key[0]], key[1], answers[key], marking, split)],
        {
            (method, dims): seconds
            for method, own in timed.items()
            for dims, seconds in zip(own["dims"].tolist(), own["seconds"].tolist(), strict=True)
        },
        int(timed[UNREDUCED]["references"]),
    )


def _unreduced(options: ScoreOptions, rows: Folded) -> Models:
    whole = Space(((0, rows.dataset.features),), coding=Coding(cosine=options.metric == "cosine"))
    scored = (whole,) if rows.means is None else tuple(replace(whole, fold=n) for n in range(rows.folds))
    return Models(UNREDUCED, options.metric, (whole.width,), (scored,), (whole,), 0.0, {})


def _marking(ctx: Context, options: ScoreOptions, split: Split) -> Marking:
    dataset, recall_at = split.references.dataset, options.recall_at if options.score == "recall" else 0
    if not (dataset.classes and split.queries.classes):
        return Marking(dataset, recall_at=recall_at)
    truth = dataset.location / "label"
    if split.sample or split.fold is None:
        arrays.write_array(truth := ctx.scratch("queries", split.key) / "truth", split.truth, ("row",))
    return Marking(dataset, options.vote, Ballot(options.weights, options.temperature), truth, recall_at)


def _search(
    ctx: Context, split: Split, models: Models, precision: str, marking: Marking, keeps_all: bool = False
) -> Search:
    dataset, count = split.references.dataset, len(split.queried)
    k = max(*marking.vote, marking.recall_at, 1)
    key = name_for(split.key, models.key, precision, marking.vote, repr(marking.ballot), marking.recall_at)
    answers = Answers(
        ctx.kept("search", key), len(models.scored), len(models.dims), count, k, k if keeps_all else 1
    )
    in_folds = [count]
    if split.fold is not None:
        in_folds = np.bincount(split.fold, minlength=split.references.folds).tolist()
    problem = tiling.Problem(models.method, dataset.rows, dataset.features, dataset.dtype, in_folds, k)
    spaces = coding.at_precision(ctx, split.references, models.scored, precision, models.key)
    return Search(problem, spaces, answers, marking)


def _run(ctx: Context, split: Split, searches: list[Search], clocks: list[object]) -> None:
    missing = []
    for one in searches:
        is_stored = one.is_stored(ctx)
        reason = "reused" if is_stored else "no answers are stored for these rows, folds and models"
        log.info("search %s: %s", one.problem.method, reason)
        missing += [] if is_stored else [one]
    queries = subset.queries(ctx, split) if missing else Points(None)
    run_searches(ctx, missing, queries, split.references, split.fold, clocks)


def _settings(
    models: Models, precision: str, answers: Answers, marking: Marking, split: Split
) -> Iterator[Setting]:
    if not marking.vote:
        return
    queried, units = np.bincount(split.truth, minlength=marking.references.classes), split.units
    right = np.stack([answers.total("right", repeat) for repeat in range(answers.repeats)], axis=2)
    for position, (dims, used) in enumerate(zip(models.dims, models.used_dims, strict=True)):
        for vote, counts in zip(marking.vote, right[:, position], strict=True):
            yield Setting(
                models.method, dims, used, scores.score(counts, queried, units), vote, precision=precision
            )


def _fidelities(
    models: Models, precision: str, answers: Answers, marking: Marking, split: Split
) -> Iterator[Fidelity]:
    """Of the first repeat, which is the one that is delivered."""
    hits, units = answers.total("hits") if marking.recall_at else (), split.units
    for dims, used, by_hits in zip(models.dims, models.used_dims, hits, strict=False):
        yield Fidelity(models.method, dims, used, *scores.recall(by_hits, units), precision=precision)
