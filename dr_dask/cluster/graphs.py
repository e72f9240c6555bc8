"""Dask graphs with every task guarded, and with keys that no other run shares.

A long-lived scheduler would otherwise answer with an earlier run's result for the same key.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
from dask._task_spec import convert_legacy_graph, cull
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, Task, TaskRef
from dask.utils import key_split

from dr_dask.cluster.guard import Guard


@dataclass(frozen=True)
class Graph:
    token: str
    tasks: dict[Any, Any]
    wanted: list[Any]
    """The keys whose results come back to the driver."""

    def in_order(self) -> HighLevelGraph:
        """The tasks, with those that an earlier wanted key needs to be started first."""
        priority: dict[Any, int] = {}
        for number, first in enumerate(self.wanted):
            keys = [first]
            while keys:
                if (key := keys.pop()) in self.tasks and key not in priority:
                    priority[key] = -number
                    keys += self.tasks[key].dependencies
        layer = MaterializedLayer(self.tasks, annotations={"priority": priority.get})
        return HighLevelGraph({self.token: layer}, {self.token: set()})


def of_calls(guard: Guard, stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> Graph:
    keys = [(f"{stage}-{guard.token}", number) for number in range(len(items))]
    calls = (partial(guard.run, partial(function, item), None) for item in items)
    return Graph(guard.token, {key: Task(key, call) for key, call in zip(keys, calls, strict=True)}, keys)


def of_collections(
    guard: Guard, collections: Sequence[Any]
) -> tuple[Graph, Callable[[list[Any]], list[Any]]]:
    """The graph, and a function that makes the collections' values from its results."""
    wanted = list(dict.fromkeys(flatten([collection.__dask_keys__() for collection in collections])))
    nodes = cull(convert_legacy_graph(dict(dask.optimize(*collections)[0].__dask_graph__())), wanted)
    nodes = {key: node for key, node in nodes.items() if key not in node.dependencies}  # persisted elsewhere
    # Fusing a chain of tasks leaves an alias under its last key, which needs no task of its own.
    aliases = {key: node.target for key, node in nodes.items() if isinstance(node, Alias)}
    nodes = {key: node for key, node in nodes.items() if key not in aliases}
    renamed = {key: (f"{key_split(key)}-{guard.token}", number) for number, key in enumerate(nodes)}

    def place(key: Any) -> Any:
        return place(aliases[key]) if key in aliases else renamed.get(key, key)

    tasks, fetched = {}, dict.fromkeys(map(place, wanted))
    for key, node in nodes.items():
        new, needs = renamed[key], sorted(node.dependencies, key=str)
        call = partial(guard.run, partial(_evaluate, node, needs), None if new in fetched else new[1])
        tasks[new] = Task(new, call, *(TaskRef(place(need)) for need in needs))

    def finish(results: list[Any]) -> list[Any]:
        values = dict(zip(fetched, results, strict=True))
        found = {key: values[place(key)] for key in wanted}
        return [_assembled(collection, found) for collection in collections]

    return Graph(guard.token, tasks, list(fetched)), finish


def _evaluate(node: Any, needs: list[Any], *inputs: Any) -> Any:
    return node(dict(zip(needs, inputs, strict=True)))


def _assembled(collection: Any, found: dict[Any, Any]) -> Any:
    def nested(keys: Any) -> Any:
        return [nested(key) for key in keys] if isinstance(keys, list) else found[keys]

    finalize, arguments = collection.__dask_postcompute__()
    return finalize(nested(collection.__dask_keys__()), *arguments)
