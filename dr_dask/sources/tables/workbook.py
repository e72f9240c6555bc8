"""The cells of a spreadsheet, as text."""

from collections.abc import Iterable
from typing import Any

from dr_dask.errors import InputError
from dr_dask.sources.tables import header
from dr_dask.sources.tables.content import Content
from dr_dask.sources.tables.headings import key, listed
from dr_dask.sources.tables.table import Hints, Line, Table

FEWEST_ROWS = 5
BYTES_PER_CELL = 80
"""The reader holds a whole sheet, and briefly a second copy of it."""


def table(content: Content, hints: Hints) -> Table:
    """The largest visible sheet, where the others look like covers, notes and summaries."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(content.stream)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        wanted = [name for name in names if not hints.sheet or key(name) == key(hints.sheet)]
        sheet = _only_table((book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted), names)
    except (CalamineError, ValueError) as error:
        raise InputError(f"cannot read this workbook ({error}). Save it again as xlsx or CSV.") from error
    rows = enumerate(sheet.iter_rows() if sheet.height else (), 1)
    found = header.table((Line(number, list(map(_text, values))) for number, values in rows), hints)
    if others := ", ".join(repr(name) for name in names if name != sheet.name):
        found.notes += (f"reading the sheet {sheet.name!r}, and not {others}",)
    found.held_bytes = content.size + sheet.height * sheet.width * BYTES_PER_CELL
    found.estimate = lambda _: sheet.height
    return found


def _only_table(sheets: Iterable[Any], names: list[str]) -> Any:
    """Another sheet of the same width, or of half the size, could as well hold the samples."""
    largest, shapes = None, []
    for sheet in sheets:
        shapes.append((sheet.height, sheet.width))
        if largest is None or sheet.height * sheet.width > largest.height * largest.width:
            largest = sheet
    if largest is not None:
        cells = largest.height * largest.width
        rivals = sum(2 * h * w > cells or (w == largest.width and h > FEWEST_ROWS) for h, w in shapes)
        if rivals <= 1:
            return largest
    raise InputError(
        f"it is not clear which sheet to read: {listed(names)}. Name it with --sheet, or save it alone."
    )


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)
