"""From a sheet's cells, held in memory, to the tables on it."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from thinkact.text import counted
from thinkact.tools.sql.files.durations import duration_text
from thinkact.tools.sql.files.header import HEAD_ROWS, find_header
from thinkact.tools.sql.files.sheet import Area, Sheet

NOT_CALCULATED = "#NOT CALCULATED"


@dataclass
class Grid:
    rows: list[list[Any]]
    """From A1 on, all of one length. An empty cell is ''."""
    outline_levels: dict[int, int] = field(default_factory=dict)

    def is_empty(self) -> bool:
        return not any(str(cell).strip() for row in _filled_rows(self.rows) for cell in row)


def _filled_rows(rows: list[list[Any]]) -> Iterator[list[Any]]:
    return (row for row in rows if row.count("") < len(row))


def sheet_of(grid: Grid, scratch: Path) -> Sheet:
    rows = grid.rows
    used = sorted({at for row in _filled_rows(rows) for at, cell in enumerate(row) if cell != ""})
    top = rows.index(next(_filled_rows(rows)))

    def texts(row: list[Any]) -> list[str]:
        return [_text(row[at]) for at in used]

    sheet = find_header([texts(row) for row in rows[top : top + HEAD_ROWS]], top)
    sheet.area = Area(sheet.area.top, len(rows), used[0], used[-1] + 1)
    body = rows[sheet.first_row :]
    sheet.outline_levels = grid.outline_levels
    sheet.float_columns = {
        position
        for position, at in enumerate(used)
        if any(isinstance(row[at], float) and row[at] % 1 for row in body)
    }
    if uncalculated := sum(row.count(NOT_CALCULATED) for row in rows):
        sheet.warnings.append(
            f"{counted(uncalculated, 'formula')} with no stored result: "
            "open the file in a spreadsheet program and save it"
        )
    sheet.store(map(texts, body), scratch)
    return sheet


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e20 else repr(cell)
    if isinstance(cell, datetime.timedelta):
        return duration_text(cell)
    return str(cell)
