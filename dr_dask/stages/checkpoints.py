"""Resuming. Finished work leaves a file, named for what went into it, and is not done again."""

import uuid
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

from dask.delayed import delayed

from dr_dask.array.tasks import Tasks, Work
from dr_dask.core.reducers.shapes import FAN_IN
from dr_dask.core.space import Arrays, Saved
from dr_dask.stages.context import Context
from dr_dask.store.location import Location
from dr_dask.store.receipts import Receipt, save_arrays

SUFFIX = ".npz"
TASKS_PER_SLOT, MOST_STEPS = 8, 32


class Checkpoints(Tasks):
    """The engine's tasks, with each result a file in one folder. A result that is there takes no task."""

    fan_in = FAN_IN

    def __init__(self, ctx: Context, folder: Location) -> None:
        self.ctx, self.folder = ctx, folder

    def __call__(self, name: str, work: Work, *inputs: Any) -> Any:
        return self.receipt(name) if name in self._found else super().__call__(name, work, *inputs)

    def receipt(self, name: str) -> Receipt:
        return Receipt(self.folder / (name + SUFFIX))

    def saving(self) -> Callable[..., Saved]:
        return self.ctx.guarded(partial(_saved, self.folder))

    def within(self, name: str) -> "Checkpoints":
        return Checkpoints(self.ctx, self.folder / name)

    def settle(self, stage: str, tasks: Any) -> list[Any]:
        computed = iter(self.ctx.compute(stage, [task for task in tasks if not isinstance(task, Receipt)]))
        return [task if isinstance(task, Receipt) else next(computed) for task in tasks]

    def fetch(self, settled: Any, prefix: str) -> Arrays:
        return settled.load(prefix)

    def names(self) -> set[str]:
        return {name.removesuffix(SUFFIX) for name in names_in(self.folder) if name.endswith(SUFFIX)}

    def discard(self, name: str) -> None:
        self.receipt(name).location.remove()

    @cached_property
    def _found(self) -> set[str]:
        return self.names()


def unsaved(ctx: Context, stage: str, work: Callable[..., None], *inputs: Any) -> Any:
    """A delayed task that stores several results by itself."""
    key = f"{stage}-{uuid.uuid4().hex}"
    return delayed(ctx.guarded(work), name=key)(*inputs, dask_key_name=key)


class Step(NamedTuple):
    """Work that writes its own results, such as chunks of an array."""

    mark: Location
    """It lies in the same cache or scratch entry as what the step writes, so that both go together."""
    work: Callable[[], object]


def run_steps(ctx: Context, stage: str, steps: list[Step]) -> None:
    """Each task costs the scheduler milliseconds, so where steps are many, a task takes several."""
    done = {folder: names_in(folder) for folder in {step.mark.parent for step in steps}}
    if left := [step for step in steps if step.mark.name not in done[step.mark.parent]]:
        size = min(MOST_STEPS, 1 + len(left) // (TASKS_PER_SLOT * ctx.pool.resources.slots))
        ctx.map(stage, _run, [left[start:stop] for start, stop in spans(len(left), size)])


def names_in(folder: Location) -> set[str]:
    return {entry.name for entry in folder.entries()}


def spans(rows: int, step: int) -> list[tuple[int, int]]:
    return [(start, min(start + step, rows)) for start in range(0, rows, step)]


def _saved(folder: Location, name: str, work: Work, *inputs: Any) -> Receipt:
    if not (file := folder / (name + SUFFIX)).exists():
        save_arrays(file, **work(*inputs))
    return Receipt(file)


def _run(steps: list[Step]) -> None:
    for step in steps:
        step.work()
        if not step.mark.exists():  # The mark may be the step's own result.
            step.mark.write_bytes(b"")
