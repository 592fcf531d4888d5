"""Reading web pages and Excel 2003 XML, which banks and older programs save as .xls."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from thinkact.tools.sql.files.delimited import open_text
from thinkact.tools.sql.files.grid import Grid, Merge, Workbook, check_size
from thinkact.tools.sql.files.sheet import BadFile, FileOptions

_START = re.compile(rb"(?i)\s*<(\?xml|!doctype|!--|html|head|meta|style|body|div|table|workbook)\b")
_EXCEL = "{urn:schemas-microsoft-com:office:spreadsheet}"
_BLOCKS = {"p", "div", "br", "caption", "li", "h1", "h2", "h3", "h4", "h5", "h6"}
_UNSEEN = {"style", "script", "title", "xml"}
_MAX_ROWS, _MAX_COLUMNS = 1_048_576, 16_384


def is_markup(start: bytes) -> bool:
    """Judge by a file's first bytes, in UTF-8 or UTF-16."""
    return bool(_START.match(start.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"")))


def read_markup(path: Path, options: FileOptions, is_wanted: Callable[[str], bool]) -> Workbook:
    book = Workbook()
    with open_text(path, options, book.warnings) as file:
        text = file.read()
    if re.search(r"<(\w+:)?Workbook\b", text[:2000]):
        _read_excel_xml(text, book, is_wanted)
        return book
    page = _PageParser()
    page.feed(text)
    page.close()
    if not page.has_cells:
        raise BadFile("it is a web page or XML with no table. Save the table as .xlsx or CSV")
    book.grids[""] = page.cells.grid("")
    return book


class _Cells:
    """Lays cells out from left to right, round those that span down from earlier rows."""

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self.merges: list[Merge] = []
        self.covered_until: dict[int, int] = {}
        """By column, the last row of a span."""

    def add(self, value: Any, height: int = 1, width: int = 1) -> None:
        top, row = len(self.rows) - 1, self.rows[-1]
        while self.covered_until.get(len(row), -1) >= top:
            row.append("")
        left = len(row)
        row += [value, *[""] * (width - 1)]
        if height * width > 1:
            self.merges.append(Merge(top, left, top + height - 1, left + width - 1))
            self.covered_until |= dict.fromkeys(range(left, left + width), top + height - 1)

    def grid(self, name: str) -> Grid:
        width = max(map(len, self.rows), default=0)
        check_size(name, len(self.rows), width)
        for row in self.rows:
            row += [""] * (width - len(row))
        return Grid(self.rows, self.merges)


def _count(text: str | None, limit: int = _MAX_COLUMNS) -> int:
    return min(int(text), limit) if text and re.fullmatch("[0-9]{1,9}", text) else 0


class _PageParser(HTMLParser):
    """Puts a page's tables, and the lines of text between them, one under another."""

    def __init__(self) -> None:
        super().__init__()
        self.cells = _Cells()
        self.has_cells = False
        self._cell: dict[str, str | None] | None = None
        """The attributes of the open cell."""
        self._text: list[str] = []
        self._is_in_row = self._is_unseen = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._break_at(tag)
        self._is_unseen = self._is_unseen or tag in _UNSEEN
        if tag in ("td", "th"):
            self._cell, self.has_cells = dict(attrs), True
            if not self._is_in_row:
                self.cells.rows.append([])
                self._is_in_row = True

    def handle_endtag(self, tag: str) -> None:
        self._break_at(tag)
        self._is_unseen = self._is_unseen and tag not in _UNSEEN
        if tag == "table":
            self.cells.rows.append([])
            self.cells.covered_until.clear()

    def handle_data(self, data: str) -> None:
        if not self._is_unseen:
            self._text.append(data)

    def close(self) -> None:
        super().close()
        self._store_text()

    def _break_at(self, tag: str) -> None:
        # Closing tags are optional, so any tag of a table ends the open cell.
        if tag in ("table", "tr", "td", "th") or (tag in _BLOCKS and self._cell is None):
            self._store_text()
        elif tag in _BLOCKS:
            self._text.append(" ")
        if tag in ("table", "tr"):
            self._is_in_row = False

    def _store_text(self) -> None:
        value = " ".join("".join(self._text).split())
        if self._cell is not None:
            height, width = (_count(self._cell.get(name)) or 1 for name in ("rowspan", "colspan"))
            self.cells.add(value, height, width)
        elif value and not self._is_in_row:
            self.cells.rows.append([value])
        self._cell, self._text = None, []


def _read_excel_xml(text: str, book: Workbook, is_wanted: Callable[[str], bool]) -> None:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise BadFile(f"its XML is damaged ({error}). Save it again as .xlsx") from None
    for sheet in root.iterfind("{*}Worksheet"):
        name = _attribute(sheet, "Name")
        if "Hidden" in sheet.findtext("{*}WorksheetOptions/{*}Visible", "") and not is_wanted(name):
            book.hidden.append(name)
            continue
        cells = _Cells()
        for row in sheet.iterfind("{*}Table/{*}Row"):
            # Empty rows and cells are left out, and the next one gives its own number.
            skipped = _count(_attribute(row, "Index"), _MAX_ROWS) - 1 - len(cells.rows)
            cells.rows += [[] for _ in range(max(skipped, 0) + 1)]
            for cell in row.iterfind("{*}Cell"):
                column = _count(_attribute(cell, "Index"))
                cells.rows[-1] += [""] * (column - 1 - len(cells.rows[-1]))
                down, across = (
                    _count(_attribute(cell, f"Merge{way}")) for way in ("Down", "Across")
                )
                cells.add(_value(cell.find("{*}Data")), down + 1, across + 1)
        book.grids[name] = cells.grid(name)


def _attribute(element: ElementTree.Element, name: str) -> str:
    return element.get(_EXCEL + name) or element.get(name, "")


def _value(data: ElementTree.Element | None) -> Any:
    if data is None:
        return ""
    text, kind = "".join(data.itertext()), _attribute(data, "Type")
    with suppress(ValueError):
        if kind == "Number":
            return float(text)
        if kind == "DateTime":
            moment = datetime.fromisoformat(text)
            return moment.date() if moment.time() == time() else moment
    return text == "1" if kind == "Boolean" else text
