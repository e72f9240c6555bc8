"""Tasks that leave a mark when they finish, so that a resumed run skips them."""

from collections.abc import Callable
from typing import NamedTuple

from dr_dask.stages.context import Context
from dr_dask.store.location import Location


class Step(NamedTuple):
    mark: Location
    """It lies in the same cache or scratch entry as what the step writes, so that both go together."""
    work: Callable[[], object]


def names_in(folder: Location) -> set[str]:
    return {entry.name for entry in folder.entries()}


def run_steps(ctx: Context, stage: str, steps: list[Step]) -> None:
    done = {folder: names_in(folder) for folder in {step.mark.parent for step in steps}}
    ctx.map(stage, _run, [step for step in steps if step.mark.name not in done[step.mark.parent]])


def spans(rows: int, step: int) -> list[tuple[int, int]]:
    return [(start, min(start + step, rows)) for start in range(0, rows, step)]


def _run(step: Step) -> None:
    step.work()
    if not step.mark.exists():  # The mark may be the step's own result.
        step.mark.write_bytes(b"")
