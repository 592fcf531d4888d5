"""Placing the tables of a sheet or a CSV file: where the user says, or where they are found."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from thinkact.text import one_line
from thinkact.tools.sql.files.cell_kinds import filled
from thinkact.tools.sql.files.header import HEAD_ROWS, find_header
from thinkact.tools.sql.files.header_rows import Position
from thinkact.tools.sql.files.layouts import parse_range
from thinkact.tools.sql.files.sheet import Area, BadFile, Layout, Row, RowsFrom, Sheet, cell_text
from thinkact.tools.sql.files.split import find_tables

_TITLE_ROWS = 10


@dataclass
class Place:
    """Where one table lies, with the titles above it."""

    area: Area
    layout: Layout | None = None
    doubts: list[str] = field(default_factory=list)

    def has_row(self, number: int) -> bool:
        return self.area.top < number <= (self.area.bottom or number)


def places(
    rows: RowsFrom, layouts: Sequence[Layout], merged_columns: Collection[int] = ()
) -> list[Place]:
    """List the tables, each with the user's word on its own rows. `layouts` are this sheet's."""
    found = _places(rows, layouts, merged_columns)

    def own(numbers: tuple[int, ...], place: Place) -> tuple[int, ...]:
        # A row that lies in no table stays, to be refused.
        return tuple(n for n in numbers if place.has_row(n) or not any(p.has_row(n) for p in found))

    for place in found:
        if layout := place.layout:
            keep = layout.keep if layout.keep == "all" else own(layout.keep, place)
            place.layout = replace(layout, leave_out=own(layout.leave_out, place), keep=keep)
    return found


def _places(
    rows: RowsFrom, layouts: Sequence[Layout], merged_columns: Collection[int]
) -> list[Place]:
    if ranged := [Place(parse_range(item.range), item) for item in layouts if item.range]:
        return ranged
    layout = layouts[0] if layouts else None
    header_row = layout.header_row if layout else None
    if layout is None or header_row is None:
        areas, doubts = find_tables(rows, Area(), merged_columns)
        return [Place(area, layout, doubts) for area in areas]
    if header_row == 0:
        return [Place(Area(), layout)]
    areas, doubts = find_tables(rows, Area(header_row - 1), merged_columns)
    lower = replace(layout, header_row=None)
    return [Place(area, layout if area.top < header_row else lower, doubts) for area in areas]


def read_head(
    rows: RowsFrom,
    place: Place,
    columns: Sequence[int] | None = None,
    after_merges: Collection[Position] = (),
) -> tuple[Sheet, set[tuple[str, ...]]]:
    """Read the table's titles and header, from all of its columns or only from `columns`.

    Also returns the rows that every printed page repeats, for `without_page_headers`.
    """
    area, layout = place.area, place.layout
    header_row = layout.header_row if layout else None
    if header_row and area.bottom and header_row > area.bottom:
        raise BadFile(f"header_row is {header_row}, which is below the range {area}")
    top = header_row - 1 if header_row else _first_filled(rows, area)
    head = [
        [cell_text(cell) for cell in (row if columns is None else (row[at] for at in columns))]
        for row in islice(replace(area, top=top).cells(rows), HEAD_ROWS)
    ]
    if layout and layout.range and not any("".join(row).strip() for row in head):
        raise BadFile(f"the range {layout.range} is empty")
    sheet = find_header(head, top, header_row, after_merges)
    page_header = _page_header(head, sheet.area.top - top, sheet.first_row - top)
    sheet.first_row = max(sheet.first_row, area.top)
    sheet.layout, sheet.warnings = layout, [*sheet.warnings, *place.doubts]
    if layout and (layout.range or header_row):
        sheet.titles = [*_titles_above(rows, replace(area, top=top)), *sheet.titles]
    body = head[max(sheet.area.top - top, 0) :]
    used = [at for row in body for at, cell in enumerate(row) if cell.strip()] or [0]
    first, last = (columns[at] if columns else at for at in (min(used), max(used)))
    sheet.area = Area(sheet.area.top, area.bottom, area.left + first, area.left + last + 1)
    return sheet, set() if layout and layout.keep else page_header


def without_page_headers(rows: Iterable[Row], page_header: set[tuple[str, ...]]) -> Iterable[Row]:
    """Empty the rows that repeat the titles and the header, so the rest keep their numbers."""
    if not page_header:
        return rows
    return ([""] * len(row) if _cells(row) in page_header else row for row in rows)


def _cells(row: Row) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, row)))


def _page_header(head: Sequence[Row], top: int, first_row: int) -> set[tuple[str, ...]]:
    above = [_cells(row) for row in head[:first_row] if _cells(row)]
    header = {_cells(row) for row in head[top:first_row]} - {()}
    is_repeated = header and header <= {_cells(row) for row in head[first_row:]}
    return set(above) if is_repeated else set()


def _first_filled(rows: RowsFrom, area: Area) -> int:
    numbered: Iterator[tuple[int, Sequence[Any]]] = enumerate(area.cells(rows), area.top)
    return next((index for index, row in numbered if row.count("") < len(row)), area.top)


def _titles_above(rows: RowsFrom, area: Area) -> list[str]:
    """Collect the lone cells above the area, back to the end of any other table."""
    titles: list[str] = []
    for cells in replace(area, top=max(area.top - _TITLE_ROWS, 0), bottom=area.top).cells(rows):
        row = [cell_text(cell).strip() for cell in cells]
        titles = [] if filled(row) > 1 else [*titles, *map(one_line, filter(None, row))]
    return titles
