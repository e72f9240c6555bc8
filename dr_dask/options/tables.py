"""How a table or a label file is read."""

from typing import Literal

from dr_dask.options.fields import Options, Texts, option


class TableOptions(Options):
    transpose: bool = option(False, "The table has features as rows.")
    ignore_columns: Texts = option((), "Columns to leave out: names, positions or wildcards.")
    missing: Literal["error", "drop", "mean"] = option("error", "What to do with missing values.")
    na_values: Texts = option((), "More values that mean missing, such as 99.")
