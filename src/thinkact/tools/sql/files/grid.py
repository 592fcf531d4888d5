"""From a sheet's cells, held in memory, to the tables on it."""

import datetime
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from thinkact.text import counted
from thinkact.tools.sql.catalog import quoted
from thinkact.tools.sql.files.cell_kinds import YEAR
from thinkact.tools.sql.files.header import HEAD_ROWS
from thinkact.tools.sql.files.sheet import Area, BadFile, Layout, Sheet, cell_text
from thinkact.tools.sql.files.tables import Place, places, read_head, without_page_headers

NOT_CALCULATED = "#NOT CALCULATED"
_MAX_CELLS = 50_000_000


@dataclass(frozen=True, order=True)
class Merge:
    """Merged cells, counted from 0. The last row and column are part of it."""

    top: int
    left: int
    last_row: int
    last_column: int


@dataclass
class Grid:
    rows: list[list[Any]]
    """From A1 on, all of one length. An empty cell is ''."""
    merges: list[Merge] = field(default_factory=list)
    outline_levels: dict[int, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def is_empty(self) -> bool:
        return not any(str(cell).strip() for row in _filled_rows(self.rows) for cell in row)

    def rows_from(self, top: int) -> Iterator[list[Any]]:
        return islice(self.rows, top, None)


@dataclass
class Workbook:
    grids: dict[str, Grid] = field(default_factory=dict)
    """By the sheet's name."""
    hidden: list[str] = field(default_factory=list)
    """The names of the sheets that were not read."""
    warnings: list[str] = field(default_factory=list)


def check_size(name: str, height: int, width: int) -> None:
    if height * width > _MAX_CELLS:
        raise BadFile(
            f"the sheet {name!r} spans over {_MAX_CELLS:,} cells. "
            "Delete any stray cells far from the table, or save it as CSV"
        )


def tables_in(grid: Grid, layouts: Sequence[Layout], scratch: Path) -> list[Sheet]:
    merges = _sound_merges(grid)
    for merge in merges:
        if isinstance(grid.rows[merge.top][merge.left], str | datetime.date):
            _fill_down(grid, merge)
    # A column under many merged cells is no gap between tables, though it is empty.
    spans = Counter((merge.left, merge.last_column) for merge in merges)
    merged = {at for (left, last), n in spans.items() if n > 2 for at in range(left + 1, last + 1)}
    found = places(grid.rows_from, layouts, merged)
    return [_table(grid, merges, place, scratch) for place in found]


def _sound_merges(grid: Grid) -> list[Merge]:
    """Cut the merges down to the grid, and drop those that overlap, as in a damaged file."""
    height, width = len(grid.rows), len(grid.rows[0]) if grid.rows else 0
    merges = []
    free_from: dict[int, int] = {}  # By column, the first row below its merges so far.
    for merge in sorted(grid.merges):
        if free_from.get(merge.left, 0) <= merge.top < height and merge.left < width:
            free_from[merge.left] = merge.last_row + 1
            merges.append(replace(merge, last_column=min(merge.last_column, width - 1)))
    return merges


def _fill_down(grid: Grid, merge: Merge) -> None:
    for row in grid.rows[merge.top + 1 : merge.last_row + 1]:
        row[merge.left] = grid.rows[merge.top][merge.left]


def _filled_rows(rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    return (row for row in rows if row.count("") < len(row))


def _table(grid: Grid, merges: list[Merge], place: Place, scratch: Path) -> Sheet:
    area = place.area
    if place.layout and place.layout.header_row:
        area = replace(area, top=min(area.top, place.layout.header_row - 1))
    cells = _filled_rows(area.cells(grid.rows_from))
    used = sorted({at for row in cells for at, cell in enumerate(row) if cell != ""})
    positions = {area.left + at: position for position, at in enumerate(used)}
    after_merges = {
        (merge.top, positions[merge.last_column + 1])
        for merge in merges
        if merge.top < area.top + HEAD_ROWS and merge.last_column + 1 in positions
    }
    sheet, page_header = read_head(grid.rows_from, place, used, after_merges)
    body = grid.rows[sheet.first_row : area.bottom]
    while body and all(body[-1][at] == "" for at in positions):
        body.pop()
    bottom = sheet.first_row + len(body)
    right = max(positions) + 1
    sheet.area = Area(sheet.area.top, bottom, sheet.area.left, right)
    sheet.outline_levels, sheet.warnings = grid.outline_levels, sheet.warnings + grid.warnings
    _fill_merged_numbers(grid, merges, sheet, positions)
    sheet.float_columns = {
        position
        for at, position in positions.items()
        if any(isinstance(row[at], float) and row[at] % 1 for row in body)
    }
    if uncalculated := sum(row[area.left : right].count(NOT_CALCULATED) for row in body):
        sheet.warnings.append(
            f"{counted(uncalculated, 'formula')} with no stored result: "
            "open the file in a spreadsheet program and save it"
        )
    texts = ([cell_text(row[at]) for at in positions] for row in body)
    sheet.store(without_page_headers(texts, page_header), scratch)
    return sheet


def _fill_merged_numbers(
    grid: Grid, merges: list[Merge], sheet: Sheet, positions: dict[int, int]
) -> None:
    """Give a merged year or key to each of its rows. A merged amount must be counted once."""
    by_column: dict[int, list[Merge]] = {}
    for merge in merges:
        is_inside = sheet.first_row <= merge.top < (sheet.area.bottom or 0)
        is_number = type(grid.rows[merge.top][merge.left]) in (int, float)
        if is_inside and is_number and merge.left in positions and merge.last_row > merge.top:
            by_column.setdefault(merge.left, []).append(merge)
    for column, found in by_column.items():
        texts = [cell_text(grid.rows[merge.top][column]) for merge in found]
        is_key = column == sheet.area.left and all(map(str.isdigit, texts))
        whole = (cell_text(row[column]) for row in grid.rows[sheet.first_row : sheet.area.bottom])
        is_years = all(YEAR.fullmatch(text) for text in whole if text[:1].isdigit())
        if is_key or is_years:
            for merge in found:
                _fill_down(grid, merge)
        else:
            name = quoted(sheet.names[positions[column]])
            sheet.warnings.append(f"{name} has merged cells: only their first row has the number")
