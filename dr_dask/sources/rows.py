from dr_dask.sources.records import LabelRecord
from dr_dask.sources.records import RowBatch as Rows

__all__ = ["LabelRecord", "Rows"]
