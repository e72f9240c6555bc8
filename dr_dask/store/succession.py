"""Which command may follow which in one output folder, so that none unpublishes another job's results."""

from dr_dask.errors import InputError
from dr_dask.secrets import redact
from dr_dask.store.location import Location
from dr_dask.store.record import Record

_HELD = {"run": "the study", "reduce": "the model", "ingest": "the rows", "predict": "the predictions"}


def check(out: Location, previous: Record, command: str, model: str | None, same_source: bool) -> None:
    if previous and not _may_follow(out, previous, command, model, same_source):
        raise InputError(
            f"`{command}` would replace {_HELD[previous['command']]} that `{previous['command']}` "
            f"published in {out}. Give another --out."
        )


def is_same(one: str | None, other: str | None) -> bool:
    """Whether two paths lead to one place. A recorded URL has lost its password."""
    return (
        bool(one and other) and len({redact(Location.of(str(p)).resolved().url) for p in (one, other)}) == 1
    )


def _may_follow(out: Location, previous: Record, command: str, model: str | None, same_source: bool) -> bool:
    before, is_own_model = previous["command"], is_same(model, out.url)
    if "predict" in (before, command):
        return before == command and not is_own_model
    if "ingest" in (before, command):  # it has no results to lose, and leaves others' published
        return True
    if model:
        return before == "reduce" and (is_own_model or bool(previous["job"]["model"]))
    return before == command or same_source
