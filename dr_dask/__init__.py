"""Which dimensionality reduction, at how many dimensions, keeps nearest-neighbour accuracy?"""

from dr_dask.api import demo, ingest, open, plan, predict, reduce, run, status
from dr_dask.errors import BelowError, BusyError, DrDaskError, InputError
from dr_dask.results import Results

__all__ = [
    "BelowError",
    "BusyError",
    "DrDaskError",
    "InputError",
    "Results",
    "demo",
    "ingest",
    "open",
    "plan",
    "predict",
    "reduce",
    "run",
    "status",
]
