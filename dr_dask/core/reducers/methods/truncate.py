"""Truncation, which suits embeddings that were trained to put the most telling features first."""

from dr_dask.core.reducers.base import Reducer

REDUCER = Reducer("truncation", "The first features, as they are.")
