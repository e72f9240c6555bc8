"""Digests of the rows' groups, by which two sources' groups are matched.

They depend on a secret, so they lie beside the data group, whose key and whose later stages then do not.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

KIND = "groups"
IN_RECIPE = "group_names"


@dataclass(frozen=True)
class GroupNames:
    key: str
    """Of the cache's entry, whose `values` are each row's digest, or 0."""
    scope: str
    """Digests can be compared only where this is equal."""
    keyed_by: str | None = None
    """The folder whose pseudonyms they are. None where they only number the rows of one source."""
    pattern: str | None = None
    column: str | None = None
    """With `pattern`, the option that found the groups."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self | None:
        return cls(**noted) if (noted := dataset.recipe.get(IN_RECIPE)) else None

    def values(self, dataset: Dataset) -> Location:
        return dataset.location.parent.parent / KIND / self.key / "values"


def with_names(dataset: Dataset, names: GroupNames | None) -> Dataset:
    """The recipe takes them to run.json, and so to `predict`."""
    return replace(dataset, recipe=dataset.recipe | {IN_RECIPE: asdict(names)}) if names else dataset


def plain_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in recipe.items() if name != IN_RECIPE}


def as_test_rows(test: Dataset, training: GroupNames | None) -> Dataset:
    """Renaming groups changes what leaks and nothing else, so the test rows' key has to show it."""
    own = GroupNames.of(test)
    if not (own and own.keyed_by and training):
        return test
    return replace(test, key=name_for(test.key, own.key, training.key))
