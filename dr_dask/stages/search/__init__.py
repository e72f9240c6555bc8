"""The exact search: a grid of query blocks and reference ranges, merged by least (distance, row)."""

from dr_dask.stages.search.answers import Answers
from dr_dask.stages.search.grid import Quest, search
from dr_dask.stages.search.tiles import Rows

__all__ = ["Answers", "Quest", "Rows", "search"]
