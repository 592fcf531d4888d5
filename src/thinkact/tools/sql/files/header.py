"""Finding the header among a table's first rows: under titles, in several rows, or absent."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from thinkact.text import one_line
from thinkact.tools.sql.files.header_names import Position, joined_names
from thinkact.tools.sql.files.parsers import NULL_WORDS
from thinkact.tools.sql.files.sheet import Area, BadFile, Row, Sheet, distinct_names

HEAD_ROWS = 200
_MAX_TITLE_ROWS = 40
_MAX_HEADER_ROWS = 8
RULED_LINE = r"[-=_:+|*\s]*(?:[-=_]{3}|```)[-=_:+|*\s]*(?:csv|tsv|text)?"
"""A row that only draws a line, or fences a block of Markdown."""
_DATE = re.compile(r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|\d{1,2}[- ][^\W\d]{3,9}\.?[- ]\d\d")
_NUMBER = re.compile(r"(?i)[-+−(]?[$€£¥₽]?\s?[.,]?\d[\d\s.,'’]*(e[-+]?\d+)?\s?[-)%$€₽元]?")
YEAR = re.compile(r"(19|20)\d\d")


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
    sheet.header_rows = list(range(top + 1, sheet.first_row + 1))
    sheet.area = Area(top)
    return sheet


def cell_kind(cell: str) -> str:
    if not cell or cell.lower() in NULL_WORDS:
        return ""
    return "date" if _DATE.match(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def column_kinds(rows: Sequence[Row]) -> dict[int, str]:
    """Find the columns that hold numbers or dates, by the later rows, which are surely data."""
    kinds = {}
    for position, cells in enumerate(zip(*rows[len(rows) // 2 :], strict=True)):
        found = Counter(filter(None, map(cell_kind, cells)))
        kind = max(("date", "number"), key=lambda name: found[name])
        if found[kind] and found[kind] >= found["text"]:
            kinds[position] = kind
    return kinds


def filled(row: Row) -> int:
    return sum(map(bool, row))


def is_header_of_years(row: Row, later: Row) -> bool:
    numbers = [at for at, cell in enumerate(row) if cell_kind(cell) == "number"]
    return bool(numbers) and all(
        YEAR.fullmatch(row[at]) and not YEAR.fullmatch(later[at]) for at in numbers
    )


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
        elif not is_header_of_years(rows[at], rows[max(rows)]):
            warning = "it has no header, so its columns are column1, column2 and so on"
            return at, Sheet(distinct_names([""] * lengths[at - start]), at, warnings=[warning])
    used = [p for p in range(len(rows[at])) if any(rows[i][p] for i in rows if i >= at)]
    header = _Header(rows, kinds, used, after_merges, top=at, bottom=at + 1)
    header.extend()
    width = max(lengths[header.top - start : header.bottom - start])
    return header.top, header.sheet(width)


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
        if not (is_note or is_over_header or is_sparse):
            return at
    return wide[min(len(wide), _MAX_TITLE_ROWS) - 1]


@dataclass
class _Header:
    """The rows from `top` up to `bottom`, which grow from one row to all that name columns."""

    rows: dict[int, list[str]]
    kinds: dict[int, str]
    used: list[int]
    """The columns that are not empty."""
    after_merges: Collection[Position]
    top: int
    bottom: int

    def extend(self) -> None:
        while self.bottom - self.top < _MAX_HEADER_ROWS:
            if self.top - 1 in self.rows and self._has_headings_above():
                self.top -= 1
            elif self.bottom in self.rows and self._has_names_below():
                self.bottom += 1
            else:
                break

    def sheet(self, width: int) -> Sheet:
        sheet = Sheet(distinct_names(self._names()[:width]), self.bottom)
        below = self.rows.get(self.bottom)
        if below and self._is_units(below):
            sheet.units = {at: cell.strip("()[]") for at, cell in enumerate(below) if cell}
            units = one_line(", ".join(dict.fromkeys(sheet.units.values())), 50)
            sheet.warnings.append(f"read the row under the header as units: {units}")
            sheet.first_row += 1
        if self._numbers_the_columns(self.rows.get(sheet.first_row, [])):
            sheet.first_row += 1
        return sheet

    def _names(self, more_rows: int = 0) -> list[str]:
        indexes = range(self.top, self.bottom + more_rows)
        return joined_names({index: self.rows[index] for index in indexes}, self.after_merges)

    def _is_complete(self) -> bool:
        return _distinct(self._names(), self.used) == len(self.used)

    def _has_headings_above(self) -> bool:
        above, row = self.rows[self.top - 1], self.rows[self.top]
        headings = [at for at in self.used[1:] if above[at]]
        if not headings or any(cell.endswith((":", "：")) for cell in above):
            return False
        is_merged_down = any(above[at] == row[at] != "" for at in self.used)
        spans_columns = not above[self.used[0]] and all(
            at + 1 in self.used and not above[at + 1] for at in headings
        )
        # One cell on its own is more often a title in the middle of the page.
        is_bounded = len(headings) > 1 or any(at == self.top - 1 for at, _ in self.after_merges)
        return not self._is_complete() or is_merged_down or (spans_columns and is_bounded)

    def _has_names_below(self) -> bool:
        row, above = self.rows[self.bottom], self.rows[self.bottom - 1]
        if self._is_complete() or not self._is_free_of_values(row):
            return False
        before, after, first = self._names(), self._names(more_rows=1), self.used[0]
        if _distinct(after, self.used) <= _distinct(before, self.used):
            return False
        # A row of data has its own first cell, and seldom a word in place of each number.
        if row[first] in ("", above[first]):
            return any(before[first:]) and filled(row) > 1 and self.bottom < max(self.rows)
        return _distinct(after, self.kinds) > _distinct(before, self.kinds)

    def _is_free_of_values(self, row: Row) -> bool:
        years = is_header_of_years(row, self.rows[max(self.rows)])
        return not any(
            cell_kind(row[at]) == kind and not (years and kind == "number")
            for at, kind in self.kinds.items()
        )

    def _is_units(self, row: Row) -> bool:
        """Whether `row` has units, and is not data with a word for a number."""
        over_values = [cell_kind(row[position]) for position in self.kinds]
        labels = over_values.count("text")
        if not labels or set(over_values) - {"", "text"}:
            return False
        above = self.rows[self.bottom - 1]
        own = [at for at in self.used if at not in self.kinds and row[at] != above[at]]
        return labels > 1 or not any(cell_kind(row[at]) for at in own)

    def _numbers_the_columns(self, row: Row) -> bool:
        """Whether it reads 1, 2, 3 even in a column of text, as printed forms have it."""
        cells = {at: cell for at, cell in enumerate(row) if cell}
        counts_up = list(cells.values()) == [str(number + 1) for number in range(len(cells))]
        return (
            counts_up
            and len(cells) > 2
            and any(
                self.kinds.get(at) != "number" and cell_kind(self.rows[max(self.rows)][at])
                for at in cells
            )
        )


def _distinct(names: Row, columns: Iterable[int]) -> int:
    return len({names[at] for at in columns if names[at]})
