"""The accuracy to expect on new rows: without the leaked ones, and corrected for the luck of the choice."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from dr_dask.core import scores
from dr_dask.core.audit import choosing
from dr_dask.core.scores import Setting
from dr_dask.core.space import Arrays, Saved
from dr_dask.stages.answers import Answers
from dr_dask.stages.checkpoints import Checkpoints
from dr_dask.stages.context import Context
from dr_dask.stages.evaluate import Evaluation
from dr_dask.stages.likeness.pairs import digest
from dr_dask.stages.split import Split
from dr_dask.store.receipts import Receipt, name_for, save_arrays
from dr_dask.study import Accuracy, Fair


def accuracy(
    ctx: Context, split: Split, evaluation: Evaluation, rivals: list[Setting], leaked: np.ndarray, seed: int
) -> Accuracy:
    """`rivals` are the settings to choose among, and `leaked` the rows of `split.queries` to leave out."""
    recommended, counted = scores.recommend(rivals), ~np.isin(split.queried, leaked)
    guess = scores.guess(split.class_sizes if split.folds else np.bincount(split.truth))
    fair = _fair(ctx, split, evaluation, rivals, counted, seed) if counted.any() else None
    if fair and counted.all():
        fair = fair._replace(guess=guess)
    beats_guessing = bool(fair and scores.beats_guessing(fair.settings, fair.guess))
    lone = (int(split.folds.lone.sum()), int(split.folds.lone[split.truth].sum())) if split.folds else (0, 0)
    return Accuracy(evaluation.settings, recommended, guess, fair, beats_guessing, *lone)


def _fair(
    ctx: Context, split: Split, evaluation: Evaluation, rivals: list[Setting], counted: np.ndarray, seed: int
) -> Fair:
    tasks = Checkpoints(ctx, ctx.kept("findings", name_for("tallies", split.key, digest(counted))))
    class_size = np.bincount(split.truth[counted], minlength=split.references.dataset.classes)
    order, bundle = (
        Receipt(ctx.scratch("findings", name_for("tallies", tasks.folder.name)) / "rows.npz"),
        choosing.bundles(split.unit),
    )
    save_arrays(
        order.location, truth=np.where(counted, split.truth, -1), bundle=bundle, class_size=class_size
    )
    work = [
        tasks(f"tally-{one.folder.name}", partial(_tally, one, order)) for one in evaluation.answers.values()
    ]
    tallies = [one.load() for one in tasks.settle("tally", work)]
    hits, right = ([row for one in tallies for row in one[name]] for name in ("hits", "right"))
    units = int(np.count_nonzero(np.bincount(split.unit[counted])))
    settings = [
        replace(one, score=scores.score(own, class_size, units))
        for one, own in zip(evaluation.settings, right, strict=True)
    ]
    chosen = set(rivals)
    places = [place for place, one in enumerate(evaluation.settings) if one in chosen]
    recommended = settings[evaluation.settings.index(scores.recommend(rivals))]
    expected = choosing.expected_accuracy(
        [settings[place] for place in places],
        recommended.score,
        np.array(hits)[places],
        tallies[0]["sizes"],
        seed,
    )
    return Fair(settings, recommended, scores.guess(class_size), expected)


def _tally(answers: Answers, order: Saved) -> Arrays:
    """For each dimension and then each vote: `right` (repeat, class), and `hits` by bundle."""
    rows = order.load()
    totals: Arrays = {}
    for block, span in enumerate(answers.spans):
        counted = np.flatnonzero(rows["truth"][slice(*span)] >= 0)
        truth, bundle = (rows[name][slice(*span)][counted] for name in ("truth", "bundle"))
        class_size, classes = rows["class_size"][truth], len(rows["class_size"])
        is_right = np.stack(
            [
                answers.load("predicted", repeat, block)[..., counted] == truth
                for repeat in range(answers.repeats)
            ],
            2,
        )
        each = [is_right[vote, dims] for dims, vote in product(range(answers.dims), range(len(is_right)))]
        own = {
            "sizes": choosing.tally(np.ones(len(truth)), bundle, class_size),
            "hits": np.array([choosing.tally(one.mean(axis=0), bundle, class_size) for one in each]),
            "right": np.array(
                [[np.bincount(truth[r], minlength=classes) for r in one] for one in each], np.int32
            ),
        }
        totals = {name: totals.get(name, 0) + values for name, values in own.items()}
    return totals
