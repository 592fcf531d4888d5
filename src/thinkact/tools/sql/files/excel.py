"""Reading Excel and OpenDocument workbooks."""

import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from thinkact.tools.encodings import detect_encoding
from thinkact.tools.sql.files.grid import Grid, Merge, Workbook, check_size
from thinkact.tools.sql.files.sheet import BadFile, FileOptions
from thinkact.tools.sql.files.xlsx_details import add_details

_MAX_UNPACKED_BYTES = 1_000_000_000
# The record that opens an Excel 95 workbook, without the code page's record soon after it.
_NO_CODE_PAGE = re.compile(rb"\x09\x08\x08\x00\x00\x05\x05\x00(?!.{0,500}\x42\x00\x02\x00)", re.S)


def read_workbook(
    path: Path, options: FileOptions, scratch: Path, is_wanted: Callable[[str], bool]
) -> Workbook:
    """Read each visible sheet, and each hidden one whose name `is_wanted`."""
    try:
        if not zipfile.is_zipfile(path):
            book = _read(path, is_wanted)
            if _NO_CODE_PAGE.search(path.read_bytes()):
                _decode_text(book, options)
            return book
        _check_unpacked_size(path)
        try:
            book = _read(path, is_wanted)
        except CalamineError:
            # calamine refuses archives that Excel opens, such as those with faulty dates.
            book = _read(_repacked(path, scratch), is_wanted)
        add_details(path, book.grids)
        return book
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadFile(
            f"it is damaged or has a password ({error}). Save it again as a plain .xlsx"
        ) from None


def _read(path: Path, is_wanted: Callable[[str], bool]) -> Workbook:
    book = Workbook()
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as opened:
        for tab in opened.sheets_metadata:
            if tab.typ != SheetTypeEnum.WorkSheet:
                continue
            if tab.visible == SheetVisibleEnum.Visible or is_wanted(tab.name):
                book.grids[tab.name] = _grid(opened.get_sheet_by_name(tab.name))
            else:
                book.hidden.append(tab.name)
    return book


def _grid(sheet: Any) -> Grid:
    if sheet.end:
        check_size(sheet.name, sheet.end[0] + 1, sheet.end[1] + 1)
    merges = [Merge(*first, *last) for first, last in sheet.merged_cell_ranges or ()]
    return Grid(sheet.to_python(skip_empty_area=False), merges)


def _check_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise BadFile("it unpacks to over 1 GB. Save it as CSV")


def _repacked(path: Path, scratch: Path) -> Path:
    """Copy the archive's files, and nothing else of it."""
    copy = scratch / f"{uuid4()}.zip"
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "x") as new:
        for name in dict.fromkeys(old.namelist()):
            with old.open(name) as source, new.open(name, "w") as target:
                shutil.copyfileobj(source, target)
    return copy


def _decode_text(book: Workbook, options: FileOptions) -> None:
    """Decode anew the text of a workbook that names no code page. calamine gave it as Latin-1."""
    cells = (cell for grid in book.grids.values() for row in grid.rows for cell in row)
    texts = [
        text
        for text in dict.fromkeys([*book.grids, *book.hidden, *cells])
        if isinstance(text, str) and not text.isascii()
    ]
    if not texts:
        return
    raw = {text: text.encode("latin-1", errors="replace") for text in texts}
    encoding = options.encoding or detect_encoding(io.BytesIO(b"\n".join(raw.values()))) or "cp1252"
    decoded = {text: data.decode(encoding, errors="replace") for text, data in raw.items()}
    for grid in book.grids.values():
        grid.rows = [[decoded.get(cell, cell) for cell in row] for row in grid.rows]
    book.grids = {decoded.get(name, name): grid for name, grid in book.grids.items()}
    book.hidden = [decoded.get(name, name) for name in book.hidden]
    if not options.encoding:
        book.warnings.append(options.guessed(encoding))
