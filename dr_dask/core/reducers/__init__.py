"""Dimensionality reductions: arrays in, arrays out.

A method that learns from rows is a module here with a `REDUCER`, and its name in `job.Method`.
"""

from importlib import import_module

from dr_dask.core.reducers.base import Reducer

UNLEARNED = ("none", "rp")


def reducer(method: str) -> Reducer:
    return import_module(f"{__name__}.{method.replace('-', '_')}").REDUCER
