"""The inspect stage: look for what is wrong with the collection, list it, and gather what the page shows."""

from dr_dask.stages.inspect.stage import inspect

__all__ = ["inspect"]
