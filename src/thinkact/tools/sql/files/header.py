"""Finding the header among a table's first rows: under titles, in several rows, or absent."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, pairwise, takewhile

from thinkact.text import one_line
from thinkact.tools.sql.files.cell_kinds import (
    cell_kind,
    column_kinds,
    filled,
    has_numbers_for_names,
)
from thinkact.tools.sql.files.header_rows import HeaderRows, Position
from thinkact.tools.sql.files.sheet import Area, BadFile, Row, Sheet, distinct_names

HEAD_ROWS = 200
_MAX_TITLE_ROWS = 40
RULED_LINE = r"[-=_:+|*\s]*(?:[-=_]{3}|```)[-=_:+|*\s]*(?:csv|tsv|text)?"
"""A row that only draws a line, or fences a block of Markdown."""


def find_header(
    head: Sequence[Row],
    start: int = 0,
    header_row: int | None = None,
    after_merges: Collection[Position] = (),
) -> Sheet:
    """Name the columns and find where the data starts. The caller gives the sheet its source.

    `start` is the index in the file of the first row of `head`. `header_row` is the user's.
    """
    width = max(map(len, head), default=0)
    rows = {
        index: [unicodedata.normalize("NFC", cell).strip() for cell in row]
        + [""] * (width - len(row))
        for index, row in enumerate(head, start)
        if "".join(row).strip() and not re.fullmatch(RULED_LINE, "".join(row))
    }
    if header_row and header_row - 1 not in rows:
        raise BadFile(f"header_row is {header_row}, and that row is empty. Give the row of names")
    if not rows:
        raise BadFile("it is empty")
    if header_row is None:
        top, sheet = _detect_header(rows, [len(row) for row in head], start, after_merges)
    elif header_row:
        top, sheet = header_row - 1, Sheet(distinct_names(rows[header_row - 1]), header_row)
    else:
        top, sheet = min(rows), Sheet(distinct_names([""] * width), min(rows))
    titles = (one_line(" ".join(row)) for index, row in rows.items() if index < top)
    sheet.titles = list(dict.fromkeys(titles))
    sheet.header_rows = [index + 1 for index in rows if top <= index < sheet.first_row]
    sheet.area = Area(top)
    return sheet


def _is_data(row: Row, kinds: dict[int, str]) -> bool:
    same = [cell_kind(row[position]) == kind for position, kind in kinds.items() if row[position]]
    return any(same) and sum(same) > sum(cell_kind(row[at]) == "text" for at in kinds)


def _detect_header(
    rows: dict[int, list[str]], lengths: list[int], start: int, after_merges: Collection[Position]
) -> tuple[int, Sheet]:
    """Returns the index of the table's top row, and the sheet."""
    kinds = column_kinds(list(rows.values()))
    later = Counter(lengths[index - start] for index in [*rows][len(rows) // 2 :])
    usual = max(later, key=lambda length: (length > 1, later[length], length))
    full = min(usual, max(map(filled, rows.values())))
    at = _header_index(rows, kinds, full)
    if len(rows) > 1 and _is_data(rows[at], kinds):
        # Each row of a header can be too sparse to be taken for one.
        above = [rows[i] for i in (at - 2, at - 1) if i in rows and not _is_data(rows[i], kinds)]
        if len(above) == 2 and sum(map(any, zip(*above, strict=True))) >= full > 2:
            at -= 2
        elif full == 2 and _names_only_the_values(rows.get(at - 1), rows[at]):
            at -= 1
        elif not has_numbers_for_names(rows[at], rows[max(rows)]):
            warning = "it has no header, so its columns are column1, column2 and so on"
            return at, Sheet(distinct_names([""] * lengths[at - start]), at, warnings=[warning])
    used = [p for p in range(len(rows[at])) if any(rows[i][p] for i in rows if i >= at)]
    header = HeaderRows(rows, kinds, used, after_merges, top=at, bottom=at + 1)
    header.extend()
    width = max(lengths[header.top - start : header.bottom - start])
    return header.top, header.sheet(width)


def _names_only_the_values(row: Row | None, below: Row) -> bool:
    """Whether it is a header of two columns that leaves the one of labels without a name."""
    used = [at for at, cell in enumerate(below) if cell]
    return row is not None and [cell_kind(row[at]) for at in used] == ["", "text"]


def _header_index(rows: dict[int, list[str]], kinds: dict[int, str], full: int) -> int:
    """Find a row of the header, or the first row of data if there is none."""
    wide = [at for at, row in rows.items() if filled(row) > full / 2 or _is_data(row, kinds)]
    wide = [at for at in wide if filled(rows[at]) >= min(2, full)]
    for at, below in pairwise(wide[:_MAX_TITLE_ROWS]):
        row, first = rows[at], next(filter(None, rows[at]))
        is_note = first.startswith("# ") or (first.endswith((":", "：")) and filled(row) <= 2)
        # "Author, Accounts" over a real header is narrower than it, or stands apart from it.
        later = [rows[index] for index in wide if at < index <= at + _MAX_TITLE_ROWS]
        headers = [r for r in later[:-1] if filled(r) == full and not _is_data(r, kinds)]
        is_over_header = bool(headers) and (
            (filled(row) == 2 < full and filled(row[2:]) == 0)
            or (bool(kinds) and below > at + 1 and rows[below] is headers[0])
        )
        is_sparse = _is_data(row, kinds) and filled(row) <= full / 2 and bool(headers)
        # So do several such rows, if no data comes before a wider header that stands apart.
        before_data = takewhile(lambda index: not _is_data(rows[index], kinds), wide)
        is_in_preamble = bool(kinds) and any(
            index > at and index - 1 not in rows and filled(row) < filled(rows[index]) == full
            for index in islice(before_data, _MAX_TITLE_ROWS)
        )
        if not (is_note or is_over_header or is_sparse or is_in_preamble):
            return at
    return wide[min(len(wide), _MAX_TITLE_ROWS) - 1]
