"""Cross-validate every method: search, count the right answers, and score each setting."""

from dataclasses import dataclass
from functools import partial
from statistics import median_low

import numpy as np

from dr_dask.core import scores
from dr_dask.core.scores import Setting
from dr_dask.fitted import Fitted, Sweep
from dr_dask.planning import tiling
from dr_dask.progress import log
from dr_dask.stages.context import Context
from dr_dask.stages.ranges import Ranges
from dr_dask.stages.search import Answers, Quest, Rows, sample, search, timing
from dr_dask.stages.split import Split
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json, name_for
from dr_dask.store.schema import Dataset
from dr_dask.study import Nearest


@dataclass(frozen=True)
class Evaluation:
    answers: dict[str, Answers]
    settings: list[Setting]
    query_seconds: dict[tuple[str, int], float]
    timed_references: int

    def position(self, setting: Setting) -> int:
        """Among its method's requested dimensions."""
        return [other for other in self.settings if other.method == setting.method].index(setting)

    def nearest(self, setting: Setting) -> Nearest:
        answers, position = self.answers[setting.method], self.position(setting)
        return Nearest(
            *(answers.read(name, 0, answers.queries, 0, position)[:, 0] for name in ("row", "distance"))
        )


def evaluate(
    ctx: Context, dataset: Dataset, split: Split, fitted: dict[str, Fitted], ranges: Ranges
) -> Evaluation:
    query_fold = split.fold[split.queried]
    counts = np.bincount(query_fold, minlength=ctx.job.folds).tolist()
    quests = [_quest(ctx, dataset, split, one, ranges, counts) for one in fitted.values()]
    missing = [quest for quest in quests if not quest.answers.mark.exists()]
    for quest in quests:
        reason = "no answers are stored for these rows, folds and models" if quest in missing else "reused"
        log.info("search %s: %s", quest.answers.method, reason)
    clocks = _clocks(ctx, dataset, fitted, ranges)
    besides = [(0.0, work) for receipt, work in clocks.values() if not receipt.exists()]
    references = Rows(dataset.location / "features", split.stored)
    queries = sample.queries(ctx, dataset, split) if missing else references
    search(ctx, missing, queries, references, query_fold, besides)
    answers = {quest.answers.method: quest.answers for quest in quests}
    settings = [setting for method in fitted for setting in _settings(fitted[method], answers[method], split)]
    timed = {method: load_json(receipt) for method, (receipt, _) in clocks.items()}
    seconds = {(method, dims): value for method in timed for dims, value in timed[method]["seconds"]}
    return Evaluation(answers, settings, seconds, timed["none"]["references"])


def used_dims(fitted: Fitted) -> list[int]:
    """For each requested dimension, the median over folds."""
    used: list[list[int]] = [[] for _ in fitted.dims]
    for sweep in fitted.sweeps or fitted.final:
        for position, components in sweep.used:
            used[position].append(components)
    return [median_low(counts) for counts in used]


def _quest(
    ctx: Context, dataset: Dataset, split: Split, fitted: Fitted, ranges: Ranges, counts: list[int]
) -> Quest:
    folder = ctx.kept("search", name_for(split.key, fitted.key, ctx.job.scaling, len(split.queried)))
    return Quest(
        tiling.Problem(fitted.method, dataset.rows, dataset.features, dataset.dtype, counts),
        tiling.views_of(fitted.sweeps, ctx.job.folds, ranges),
        Answers(folder, fitted.method, fitted.repeats, len(fitted.dims), len(split.queried), 1),
    )


def _clocks(
    ctx: Context, dataset: Dataset, fitted: dict[str, Fitted], ranges: Ranges
) -> dict[str, tuple[Location, partial[None]]]:
    """Each method's timing task and its receipt. The unreduced search is always timed, as the yardstick."""
    unreduced: tuple[Sweep, ...] = (Sweep(None, None, 0, ((0, dataset.features),)),)
    asked = {"none": ("", unreduced, [dataset.features])}
    asked |= {
        name: (one.key, one.final, sorted(set(used_dims(one))))
        for name, one in fitted.items()
        if name != "none"
    }
    clocks = {}
    for method, (key, sweeps, dims) in asked.items():
        receipt = ctx.kept("timing", name_for(dataset.key, key, dims, ctx.job.scaling)) / "timing.json"
        own = {sweep.model: ranges[sweep.model] for sweep in sweeps if sweep.model in ranges}
        clocks[method] = receipt, partial(timing.measure, dataset, sweeps, own, dims, receipt)
    return clocks


def _settings(fitted: Fitted, answers: Answers, split: Split) -> list[Setting]:
    queried = np.bincount(split.label[split.queried])
    right = np.zeros((answers.dims, answers.repeats, len(queried)), np.int64)
    for start, stop in answers.spans:
        truth = split.label[split.queried[start:stop]]
        for repeat in range(answers.repeats):
            for position, rows in enumerate(answers.read("row", start, stop, repeat)[..., 0]):
                right[position, repeat] += np.bincount(
                    truth[split.label[rows] == truth], minlength=len(queried)
                )
    return [
        Setting(fitted.method, dims, used, scores.score(counts, queried, split.units))
        for dims, used, counts in zip(fitted.dims, used_dims(fitted), right, strict=True)
    ]
