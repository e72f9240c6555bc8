"""What a published run's owner must hear of: warnings, and the --fail options."""

from collections.abc import Iterator

from dr_dask import news
from dr_dask.errors import AlarmError, BelowError, DriftError
from dr_dask.options.job import Job
from dr_dask.progress import log
from dr_dask.results import Results


def check(job: Job, results: Results) -> None:
    """Raises the kind of the first alarm, with the words of all."""
    if changes := results.record.get("changes"):
        _warn(job, changes)
    if alarms := list(_alarms(job, results)):
        raise alarms[0][0]("\n".join(words for _, words in alarms), results)


def _alarms(job: Job, results: Results) -> Iterator[tuple[type[AlarmError], str]]:
    best = max(results.record.get("best", {}).values(), default=None)
    if job.fail_below is not None and best is None:
        yield BelowError, "--fail-below needs an accuracy, and these rows have no labels to give one."
    if job.fail_below is not None and best is not None and best < job.fail_below:
        yield BelowError, f"The best accuracy, {best:.2f}%, is below --fail-below {job.fail_below:g}."
    if not (changes := results.record.get("changes")):
        return
    if job.fail_drop is not None and news.fall(changes) > 0 and news.fall(changes) >= job.fail_drop:
        yield BelowError, f"{news.score(changes)} That reaches --fail-drop {job.fail_drop:g}."
    if job.fail_drift and news.has_drifted(changes):
        yield DriftError, "The new rows are unlike the old, and --fail-drift is given. The run is published."


def _warn(job: Job, changes: news.Changes) -> None:
    if moved := news.setting(changes):
        log.warning("%s", moved)
    if news.has_drifted(changes):
        log.warning("%s", news.drift(changes))
    if job.fail_drop is not None and not changes["score"]:
        log.warning("--fail-drop could test nothing: run %s has no score of this kind.", changes["since"])
    if job.fail_drift and (changes["remade"] or changes["added"] is None):
        log.warning("--fail-drift could test nothing. %s", news.rows(changes))
