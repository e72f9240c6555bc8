"""How the tasks of a graph hand arrays on. Here that is in memory; the command's subclass stores them."""

import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
from dask.delayed import delayed

from dr_dask.core.space import Arrays, Held, Saved

Work = Callable[..., Arrays]


class Tasks:
    """Makes tasks whose value is `Saved`. A name says what a task computes, among those of this object."""

    fan_in = 4
    """Results that one task merges. Held ones are all in memory while it does."""

    def __init__(self, scheduler: str | None = None) -> None:
        self.scheduler = scheduler

    def __call__(self, name: str, work: Work, *inputs: Any) -> Any:
        """The delayed `work(*inputs)`. Other arguments belong in a `partial`, where Dask does not look."""
        key = f"{name.rpartition('/')[2].partition('-')[0]}-{uuid.uuid4().hex}"
        return delayed(self.saving(), name=key)(name, partial(work), *inputs, dask_key_name=key)

    def saving(self) -> Callable[..., Saved]:
        """(name, work, *inputs) -> what the work gave. For the functions of Dask arrays' blocks."""
        return _held

    def within(self, name: str) -> "Tasks":
        """For tasks whose names are their own."""
        return self

    def settle(self, stage: str, tasks: Sequence[Any]) -> list[Any]:
        """Computes these now. The results stay where they are, as inputs for later tasks."""
        return list(dask.persist(*tasks, scheduler=self.scheduler))

    def fetch(self, settled: Any, prefix: str) -> Arrays:
        return settled.load(prefix).compute(scheduler=self.scheduler)

    def names(self) -> set[str]:
        """Of the results that an earlier attempt left."""
        return set()

    def discard(self, name: str) -> None:
        """Nothing needs this result any more."""

    def tree(self, name: str, merge: Work, parts: Sequence[Any]) -> list[Any]:
        """The parts, merged in order until one task can take what is left."""
        level = 0
        while len(parts) > self.fan_in:
            starts, level = range(0, len(parts), self.fan_in), level + 1
            parts = [self(f"{name}-{level}-{at}", merge, *parts[at : at + self.fan_in]) for at in starts]
        return list(parts)


def _held(name: str, work: Work, *inputs: Any) -> Saved:
    return Held(work(*inputs))


def timed(work: Work, *inputs: Any) -> Arrays:
    """Adds the time that the work takes to the `seconds` that it passes on from its inputs."""
    started = time.perf_counter()
    made: dict[str, Any] = work(*inputs)
    return made | {"seconds": made.get("seconds", 0.0) + time.perf_counter() - started}


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: values for name, values in arrays.items()}
