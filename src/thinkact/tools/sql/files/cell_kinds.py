"""A quick look at what cells hold, to tell names from data before any column has a type."""

import re
from collections import Counter
from collections.abc import Sequence

from thinkact.tools.sql.files.parsers import NULL_WORDS
from thinkact.tools.sql.files.sheet import Row

_DATE = re.compile(r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|\d{1,2}[- ][^\W\d]{3,9}\.?[- ]\d\d")
_NUMBER = re.compile(r"(?i)[-+−(]?[$€£¥₽]?\s?[.,]?\d[\d\s.,'’]*(e[-+]?\d+)?\s?[-)%$€₽元]?")
YEAR = re.compile(r"(19|20)\d\d")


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


def counts_up(cells: Row) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, 1))


def has_numbers_for_names(row: Row, later: Row) -> bool:
    """Whether its numbers are years, or count the days or months after a column of labels."""
    numbers = [at for at, cell in enumerate(row) if cell_kind(cell) == "number"]
    if numbers and numbers[0] and counts_up([row[at] for at in numbers]):
        return len(numbers) >= (5 if any(row[: numbers[0]]) else 3)
    return bool(numbers) and all(
        YEAR.fullmatch(row[at]) and not YEAR.fullmatch(later[at]) for at in numbers
    )
