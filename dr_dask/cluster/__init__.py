"""The workers of a run."""

from dr_dask.cluster.pool import Pool

__all__ = ["Pool"]
