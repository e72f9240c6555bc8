"""How a table or a label file is read."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from dr_dask.options.fields import Options, Text, Texts, option

_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": ".", "dot": "."}


def _mark(value: Any) -> str:
    mark = _MARKS.get(str(value).lower(), str(value))
    if len(mark) != 1 or mark in '"\r\n':
        raise ValueError("give one character, or tab or space")
    return mark


class TableOptions(Options):
    header: bool | None = option(None, "Whether the first row of a table names its columns.")
    delimiter: Annotated[str, BeforeValidator(_mark)] | None = option(
        None, "The character between cells, or tab or space."
    )
    decimal: Annotated[Literal[".", ","], BeforeValidator(_mark)] | None = option(None, "The decimal mark.")
    sheet: Text | None = option(None, "The name of a workbook's sheet.")
    transpose: bool = option(False, "The table has features as rows.")
    feature_column: Texts = option((), "The columns of features: names, positions or wildcards.")
    ignore_columns: Texts = option((), "Columns to leave out: names, positions or wildcards.")
    missing: Literal["error", "drop", "mean"] = option("error", "What to do with missing values.")
    na_values: Texts = option((), "More values that mean missing, such as 99.")
