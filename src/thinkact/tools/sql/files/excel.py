"""Reading Excel and OpenDocument workbooks."""

import datetime
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from thinkact.text import counted, one_line
from thinkact.tools.sql.files.grid import Grid, sheet_of
from thinkact.tools.sql.files.sheet import BadFile, Sheet
from thinkact.tools.sql.files.xlsx_details import add_details

_MAX_UNPACKED_BYTES = 1_000_000_000
_MAX_CELLS = 50_000_000


def read_workbook(path: Path, scratch: Path) -> dict[str, Sheet]:
    """Read each visible sheet that is not empty, by its title."""
    grids, hidden = {}, []
    try:
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for tab in book.sheets_metadata:
                if tab.visible != SheetVisibleEnum.Visible:
                    hidden.append(tab.name)
                elif tab.typ == SheetTypeEnum.WorkSheet:
                    grids[tab.name] = _grid(book.get_sheet_by_name(tab.name))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise BadFile(
            f"it is damaged or has a password ({error}). Save it again as a plain .xlsx"
        ) from None
    if zipfile.is_zipfile(path):
        add_details(path, grids)
    sheets = {name: sheet_of(grid, scratch) for name, grid in grids.items() if not grid.is_empty()}
    if not sheets:
        raise BadFile("it is empty")
    for name, sheet in sheets.items():
        sheet.sheet_name = name
        if hidden:
            names = one_line(", ".join(map(repr, hidden)), 80)
            sheet.warnings.append(f"skipped {counted(len(hidden), 'hidden sheet')}: {names}")
    return sheets


def _grid(sheet: Any) -> Grid:
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > _MAX_CELLS:
        raise BadFile(
            f"the sheet {sheet.name!r} spans over {_MAX_CELLS:,} cells. "
            "Delete any stray cells far from the table, or save it as CSV"
        )
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    filled: dict[int, int] = {}  # By column, the first row below its merged ranges so far.
    for (top, column), (bottom, _) in sorted(sheet.merged_cell_ranges or ()):
        if top < filled.get(column, 0):
            continue  # Ranges overlap only in a damaged file.
        filled[column] = bottom + 1
        value = grid[top][column] if top < len(grid) and column < len(grid[top]) else None
        # A merged label belongs to each of its rows. A merged amount must be counted once.
        if isinstance(value, str | datetime.date):
            for row in grid[top : bottom + 1]:
                row[column] = value
    return Grid(grid)


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise BadFile("it unpacks to over 1 GB. Save it as CSV")
