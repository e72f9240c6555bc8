"""The one reader of tables and label files: delimited text, ARFF, KEEL, Parquet and workbooks."""

from dr_dask.sources.tables.content import is_table, parts
from dr_dask.sources.tables.describe import describe_table
from dr_dask.sources.tables.layout import TableLayout
from dr_dask.sources.tables.shares import TableReader, read_table

__all__ = ["TableLayout", "TableReader", "describe_table", "is_table", "parts", "read_table"]
