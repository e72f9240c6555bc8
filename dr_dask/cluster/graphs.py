"""A stage's work as one Dask graph, and the order in which its tasks should start."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull
from dask.task_spec import Task

LAST = 2**40


@dataclass(frozen=True)
class Graph:
    tasks: dict[Any, Any]
    wanted: list[Any]
    """The keys whose results come back to the driver."""
    yields: bool = False
    """Whether its tasks start only when no other graph has one ready."""

    def in_order(self) -> HighLevelGraph:
        """The tasks, with those that an earlier wanted key needs to be started first."""
        _, needs = cull(self.tasks, self.wanted)
        priority: dict[Any, int] = {}
        for number, first in enumerate(self.wanted):
            keys = [first]
            while keys:
                if (key := keys.pop()) not in priority:
                    priority[key] = -number - (LAST if self.yields else 0)
                    keys += needs[key]
        layer = MaterializedLayer(self.tasks, annotations={"priority": priority.get})
        return HighLevelGraph.from_collections(uuid.uuid4().hex, layer)


def of_calls(stage: str, calls: Sequence[Callable[[], Any]]) -> Graph:
    """The keys are new: a long-lived scheduler would answer an old key with an earlier run's result."""
    name = f"{stage}-{uuid.uuid4().hex}"
    tasks = {(name, number): Task((name, number), call) for number, call in enumerate(calls)}
    return Graph(tasks, list(tasks))


def of_collections(collections: Sequence[Any]) -> Graph:
    wanted = list(dict.fromkeys(flatten([collection.__dask_keys__() for collection in collections])))
    if all(isinstance(collection, Delayed) for collection in collections):
        # Optimizing would only cull, and for each of them anew.
        whole = HighLevelGraph.merge(*(collection.__dask_graph__() for collection in collections))
    else:
        whole = dask.optimize(*collections)[0].__dask_graph__()
    tasks, _ = cull(dict(whole), wanted)
    return Graph(tasks, wanted)


def value_of(collection: Any, results: dict[Any, Any]) -> Any:
    def nested(keys: Any) -> Any:
        return [nested(key) for key in keys] if isinstance(keys, list) else results[keys]

    finalize, arguments = collection.__dask_postcompute__()
    return finalize(nested(collection.__dask_keys__()), *arguments)
