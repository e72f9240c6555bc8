"""The fit stage: every method's model for every fold and for all rows."""

from dr_dask.stages.fit.stage import fit

__all__ = ["fit"]
