"""The engine, on Dask arrays: summarize, fit, project and search. It knows no job and no folder."""
