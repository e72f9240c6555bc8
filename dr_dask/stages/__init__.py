"""The steps of a run. With `cluster`, the only code that knows Dask."""
