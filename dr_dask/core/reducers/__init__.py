"""Dimensionality reductions, and the one registry of them: every module in `methods` is a method."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from dr_dask.core.reducers import methods

if TYPE_CHECKING:
    from dr_dask.core.reducers.base import Reducer

Dim = int | str
"""A number of dimensions, or a rule for one: "kaiser", or a share of variance such as "95%"."""

UNREDUCED = "none"
"""The method that the others are measured against."""
PRINCIPAL = "pca"
"""The method that `reduce` uses unless told otherwise, and whose components the report draws."""
_FIRST = ("none", "pca", "rp", "lda", "fa", "fa-ml")
"""These keep their places in tables, whatever other methods there are."""


def names() -> list[str]:
    found = (module.name.replace("_", "-") for module in pkgutil.iter_modules(methods.__path__))
    return list(dict.fromkeys([*_FIRST, *found]))


def reducer(method: str) -> "Reducer":
    return import_module(f"{methods.__name__}.{method.replace('-', '_')}").REDUCER
