"""The numerics. NumPy arrays go in and come out; nothing here knows Dask, a job or a folder."""
