"""The rows that a command works on: its source's, and for a study with a test set, that set's too."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.stages.context import Context
from dr_dask.store.location import Location

if TYPE_CHECKING:
    from dr_dask.stages.ingest import Ingested
    from dr_dask.store.schema import Dataset, Shape

TRAINING = "train"
SHOWN_CLASSES = 3


class Given(NamedTuple):
    """Arrays from Python, in place of paths."""

    data: Any = None
    labels: Any = None
    test: Any = None
    test_labels: Any = None


class Intake(NamedTuple):
    dataset: "Dataset"
    counts: dict[str, int]
    rejected: Location
    test: "Dataset | None" = None
    test_rejected: Location | None = None
    """Only where there are any."""
    whole: "Dataset | None" = None
    """All the splits, under --test-split."""


def ingested(
    ctx: Context,
    job: Job,
    given: Given,
    recipe: dict[str, Any] | None,
    need_labels: bool,
    prepare: Callable[["Shape"], None] = lambda shape: None,
) -> "Ingested":
    """With a `recipe`, groups too are found and digested as the stored ones were."""
    from dr_dask.store.group_names import IN_RECIPE, GroupNames, as_test_rows, plain_recipe

    stored = GroupNames(**recipe[IN_RECIPE]) if recipe and IN_RECIPE in recipe else None
    read = partial(_read, given, recipe and plain_recipe(recipe), need_labels, prepare)
    if not (stored and stored.keyed_by):
        return read(ctx, job)
    if not job.model:
        made = read(ctx, job)
    else:
        ctx = replace(ctx, keyed_by=Location(stored.keyed_by))
        options = {"group_pattern": stored.pattern, "group_column": stored.column}
        try:
            made = read(ctx, job.model_copy(update=options))
        except InputError:  # New rows need not have groups.
            if not (stored.pattern or stored.column):
                raise
            made = read(ctx, job)
    return made._replace(dataset=as_test_rows(made.dataset, stored))


def _read(
    given: Given,
    recipe: dict[str, Any] | None,
    need_labels: bool,
    prepare: Callable[["Shape"], None],
    ctx: Context,
    job: Job,
) -> "Ingested":
    """The sources and the stages take a while to import, which the workers' start overlaps."""
    from dr_dask.sources.source import open_source
    from dr_dask.stages.ingest import ingest
    from dr_dask.stages.ingest.survey import Survey
    from dr_dask.stages.ingest.unchanged import Outcome

    def expect(location: Location | None, shape: "Shape") -> None:
        ctx.pool.check_read = location
        ctx.pool.expect(shape)
        prepare(shape)

    with ctx.timed("ingest"), Survey(ctx, job.source) as survey:
        outcome = Outcome.of(ctx, survey, job, recipe, need_labels)
        if given.labels is None and (recalled := outcome.recalled()):
            expect(Location.of(str(job.source)), recalled[0])
            return recalled[1]
        with (
            outcome.noting() as notes,
            open_source(job, given.data, given.labels, recipe, need_labels, ctx.out, survey) as source,
        ):
            expect(source.location, source.shape)
            notes.save(source, made := ingest(notes.ctx, source))
            return made


def for_test(job: Job, given: Given) -> Job:
    """The job whose source is the test set."""
    return job.for_test() if given.test is None else job.for_test().model_copy(update={"source": None})


def with_test(ctx: Context, job: Job, given: Given, whole: "Ingested") -> Intake:
    if job.test_split:
        return _by_split(ctx, job, job.test_split, whole)
    if not job.test:
        return Intake(*whole)
    dataset, own = whole.dataset, for_test(job, given)
    if not dataset.classes and (job.test_labels or given.test_labels is not None):
        raise InputError("--test-labels needs labelled training rows. Give --labels too, or leave it out.")
    try:
        test = ingested(ctx, own, Given(given.test, given.test_labels), dataset.recipe, bool(dataset.classes))
    except InputError as error:
        raise InputError(f"--test: {error}") from None
    _check_classes(job, test.dataset, dataset)
    return Intake(*whole, test.dataset, test.rejected if test.counts["rejected"] else None)


def _by_split(ctx: Context, job: Job, asked: str, whole: "Ingested") -> Intake:
    from dr_dask.sources.names import split_name
    from dr_dask.stages.subset import by_split

    dataset, name, splits = whole.dataset, split_name(asked), whole.dataset.recipe.get("splits", [])
    if name not in splits or TRAINING not in splits or name == TRAINING:
        has = f"the splits {', '.join(map(repr, splits))}" if splits else "no splits"
        unlabelled = " If it has no labels, give --label-column none, and --ignore-columns for a table's."
        remedy = unlabelled if job.asks_recall else ""
        raise InputError(
            f"--test-split {asked} needs that split and a training split, and the labelled rows have "
            f"{has}. Name another split, or give the test rows as --test SOURCE.{remedy}"
        )
    with ctx.timed("ingest"):
        training, test = by_split(ctx, dataset, TRAINING, name)
    _check_classes(job, test, training)
    return Intake(training, whole.counts | {"rows": training.rows}, whole.rejected, test, whole=dataset)


def _check_classes(job: Job, test: "Dataset", training: "Dataset") -> None:
    if not training.classes:
        return
    if not test.classes and (not job.asks_recall or any(job.needing_labels().values())):
        where = ", or under the training table's heading" * ("table" in training.recipe)
        raise InputError(
            f"The test rows have no labels. Give them with --test-labels{where}. Without them, use "
            "`dr-dask predict`, or --score recall with no --vote and no --fail-below."
        )
    if unknown := unknown_classes(test, training):
        raise InputError(
            f"The test rows have labels that no training row has: {unknown}. Check that both sets name "
            "their classes alike, or leave those rows out."
        )


def unknown_classes(new: "Dataset", old: "Dataset") -> str:
    """The first few, for a message."""
    from dr_dask.stages.classes import relabelling

    unknown = new.column("classes")[relabelling(new, old)[:-1] < 0].tolist()
    return ", ".join(map(repr, unknown[:SHOWN_CLASSES])) + (", ..." if unknown[SHOWN_CLASSES:] else "")
