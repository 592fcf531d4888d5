"""Finding the header among a sheet's first rows: under titles, in two rows, or absent."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

from thinkact.text import one_line
from thinkact.tools.sql.files.parsers import NULL_WORDS
from thinkact.tools.sql.files.sheet import Area, BadFile, Row, Sheet, distinct_names

HEAD_ROWS = 200
_MAX_TITLE_ROWS = 40
RULED_LINE = r"[-=_:+|*\s]*(?:[-=_]{3}|```)[-=_:+|*\s]*(?:csv|tsv|text)?"
"""A row that only draws a line, or fences a block of Markdown."""
_DATE = re.compile(r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|\d{1,2}[- ][^\W\d]{3,9}\.?[- ]\d\d")
_NUMBER = re.compile(r"(?i)[-+−(]?[$€£¥₽]?\s?[.,]?\d[\d\s.,'’]*(e[-+]?\d+)?\s?[-)%$€₽元]?")
_YEAR = re.compile(r"(19|20)\d\d")


def find_header(head: list[Row], start: int = 0) -> Sheet:
    """Name the columns and find where the data starts. The caller gives the sheet its source."""
    width = max(map(len, head), default=0)
    rows = {
        index: [unicodedata.normalize("NFC", cell).strip() for cell in row]
        + [""] * (width - len(row))
        for index, row in enumerate(head)
        if "".join(row).strip() and not re.fullmatch(RULED_LINE, "".join(row))
    }
    if not rows:
        raise BadFile("it is empty")
    kinds = _column_kinds(list(rows.values()))
    lengths = Counter(len(head[index]) for index in [*rows][len(rows) // 2 :])
    usual = max(lengths, key=lambda length: (length > 1, lengths[length], length))
    at = _header_index(rows, kinds, full=min(usual, max(map(_filled, rows.values()))))
    is_data = _is_data(rows[at], kinds) and not _is_header_of_years(rows[at], rows[max(rows)])
    if is_data and len(rows) > 1:
        sheet = Sheet(distinct_names([""] * len(head[at])), at)
        sheet.warnings.append("it has no header, so its columns are column1, column2 and so on")
        top = at
    else:
        top, sheet = _read_header(rows, at, kinds, len(head[at]))
    sheet.titles = [one_line(" ".join(row)) for index, row in rows.items() if index < top]
    sheet.first_row += start
    sheet.header_rows = list(range(start + top + 1, sheet.first_row + 1))
    sheet.area = Area(start + top, right=len(sheet.names))
    return sheet


def cell_kind(cell: str) -> str:
    if not cell or cell.lower() in NULL_WORDS:
        return ""
    return "date" if _DATE.match(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def _column_kinds(rows: list[list[str]]) -> dict[int, str]:
    """Find the columns that hold numbers or dates, by the later rows, which are surely data."""
    kinds = {}
    for position, cells in enumerate(zip(*rows[len(rows) // 2 :], strict=True)):
        found = Counter(filter(None, map(cell_kind, cells)))
        kind = max(("date", "number"), key=lambda name: found[name])
        if found[kind] and found[kind] >= found["text"]:
            kinds[position] = kind
    return kinds


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_data(row: Row, kinds: dict[int, str]) -> bool:
    same = [cell_kind(row[position]) == kind for position, kind in kinds.items() if row[position]]
    return any(same) and sum(same) > sum(cell_kind(row[at]) == "text" for at in kinds)


def _is_header_of_years(row: Row, later: Row) -> bool:
    numbers = [at for at, cell in enumerate(row) if cell_kind(cell) == "number"]
    return bool(numbers) and all(
        _YEAR.fullmatch(row[at]) and not _YEAR.fullmatch(later[at]) for at in numbers
    )


def _header_index(rows: dict[int, list[str]], kinds: dict[int, str], full: int) -> int:
    """Find the header, or the first row of data if there is none."""
    wide = [at for at, row in rows.items() if _filled(row) > full / 2 or _is_data(row, kinds)]
    wide = [at for at in wide if _filled(rows[at]) >= min(2, full)]
    for at, below in pairwise(wide[:_MAX_TITLE_ROWS]):
        row, first = rows[at], next(filter(None, rows[at]))
        is_note = first.startswith("# ") or (first.endswith((":", "：")) and _filled(row) <= 2)
        # "Author, Accounts" over a real header is narrower than it, or stands apart from it.
        later = [rows[index] for index in wide if at < index <= at + _MAX_TITLE_ROWS]
        headers = [r for r in later[:-1] if _filled(r) == full and not _is_data(r, kinds)]
        is_over_header = bool(headers) and (
            (_filled(row) == 2 < full and _filled(row[2:]) == 0)
            or (bool(kinds) and below > at + 1 and rows[below] is headers[0])
        )
        is_sparse = _is_data(row, kinds) and _filled(row) <= full / 2 and bool(headers)
        if not (is_note or is_over_header or is_sparse):
            return at
    return wide[min(len(wide), _MAX_TITLE_ROWS) - 1]


def _read_header(
    rows: dict[int, list[str]], at: int, kinds: dict[int, str], cells: int
) -> tuple[int, Sheet]:
    """Read the header at `at`, with any second row. Returns its top row's index, and the sheet."""
    header, above, below = rows[at], rows.get(at - 1), rows.get(at + 1)
    used = [p for p in range(len(header)) if any(rows[index][p] for index in rows if index >= at)]

    def is_complete(row: Row) -> bool:
        return len({row[p] for p in used if row[p]}) == len(used)

    if below and _is_second_header_row(below, kinds, is_complete(header)):
        if not is_complete(header):
            return at, Sheet(_join_names(header, below), at + 2)
        units = {position: cell.strip("()[]") for position, cell in enumerate(below) if cell}
        warning = "read the row under the header as units: " + one_line(
            ", ".join(units.values()), 50
        )
        return at, Sheet(distinct_names(header[:cells]), at + 2, units=units, warnings=[warning])
    if above and not is_complete(header) and _filled(above[used[0] + 1 :]):
        return at - 1, Sheet(_join_names(above, header), at + 1)
    return at, Sheet(distinct_names(header[:cells]), at + 1)


def _is_second_header_row(row: Row, kinds: dict[int, str], header_is_complete: bool) -> bool:
    """Whether `row` is the header's second row, and not data with a word for a number."""
    over_values = [cell_kind(row[position]) for position in kinds]
    labels = over_values.count("text")
    if not labels or set(over_values) - {"", "text"}:
        return False
    has_other_text = any(cell_kind(cell) for at, cell in enumerate(row) if at not in kinds)
    return labels > 1 or not has_other_text or not header_is_complete


def _join_names(upper: Row, lower: Row) -> list[str]:
    names, group = [], ""
    for top, bottom in zip(upper, lower, strict=True):
        # A merged heading stands only in its first cell.
        group = top or (group if bottom else "")
        names.append(group if group == bottom else f"{group} {bottom}")
        group = group if bottom else ""
    return distinct_names(names)
