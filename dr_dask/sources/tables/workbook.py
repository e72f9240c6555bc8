"""The cells of a spreadsheet, as text."""

from typing import Any

from dr_dask.errors import InputError
from dr_dask.sources.tables import header
from dr_dask.sources.tables.content import Content
from dr_dask.sources.tables.table import Hints, Line, Table

BYTES_PER_CELL = 80
"""The reader holds a whole sheet, and briefly a second copy of it."""


def table(content: Content, hints: Hints) -> Table:
    """The largest visible sheet: the others tend to be covers, notes and summaries."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(content.stream)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except (CalamineError, ValueError) as error:
        raise InputError(f"cannot read this workbook ({error}). Save it again as xlsx or CSV.") from error
    rows = enumerate(sheet.iter_rows() if sheet.height else (), 1)
    found = header.table((Line(number, list(map(_text, values))) for number, values in rows), hints)
    if others := ", ".join(repr(name) for name in names if name != sheet.name):
        found.notes += (f"reading the largest sheet, {sheet.name!r}, and not {others}",)
    found.held_bytes = content.size + sheet.height * sheet.width * BYTES_PER_CELL
    found.estimate = lambda _: sheet.height
    return found


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)
