"""Reading a result's cells as numbers, dates and labels."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from thinkact.artifacts import cell_text
from thinkact.text import printable

Position = str | float | datetime
"""Where a point stands on the axis of labels."""

BLANK = "(blank)"
# Not the years 1 and 9999, which stand for "never" and would squeeze all else into one point.
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d(-\d\d([ T].+)?)?")
_YEAR = re.compile(r"(1[5-9]|2[01])\d\d")
_LARGEST = 1e150  # Beyond it the arithmetic of an axis overflows.


def is_number(cell: Any) -> bool:
    return isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)


def as_number(cell: Any) -> float:
    """NaN, which is drawn as a gap, stands for NULL and for infinity."""
    return float(cell) if cell is not None and abs(float(cell)) < _LARGEST else math.nan


def are_years(cells: Sequence[Any]) -> bool:
    return all(_YEAR.fullmatch(cell_text(cell)) for cell in cells if cell is not None)


def as_positions(cells: Sequence[Any]) -> list[Position | None]:
    """A column as numbers if all its cells are, or else as dates, or else as text."""
    if are_years(cells) or all(is_number(cell) for cell in cells if cell is not None):
        return [None if math.isnan(number) else number for number in map(as_number, cells)]
    with suppress(ValueError):
        return [None if cell is None else _as_datetime(cell) for cell in cells]
    return [None if cell is None else plain_text(cell_text(cell)) for cell in cells]


def _as_datetime(cell: Any) -> datetime:
    text = cell.isoformat() if isinstance(cell, date) else str(cell)
    if not (found := _ISO_DATE.fullmatch(text)):
        raise ValueError(text)
    return datetime.fromisoformat(text if found[1] else f"{text}-01").replace(tzinfo=None)


def as_labels(positions: Sequence[Position | None]) -> list[str]:
    """Write positions out. Dates show no more detail than they have."""
    pattern = date_pattern([place for place in positions if isinstance(place, datetime)])
    return [
        f"{place:{pattern}}" if isinstance(place, datetime) else cell_text(place) or BLANK
        for place in positions
    ]


def date_pattern(dates: Sequence[datetime]) -> str:
    if any(moment.time() != time() for moment in dates):
        return "%Y-%m-%d %H:%M" + (":%S" if any(moment.second for moment in dates) else "")
    if any(moment.day != 1 for moment in dates):
        return "%Y-%m-%d"
    return "%Y" if len(set(dates)) > 1 and {moment.month for moment in dates} == {1} else "%Y-%m"


def could_be_english(name: str) -> bool:
    return all(char.isascii() for char in name if char.isalpha())


def plain_text(text: str) -> str:
    """Text on one line, without the control characters that no font draws and SVG forbids."""
    return printable(re.sub("[\ufffe\uffff]", "\ufffd", " ".join(text.split())))


def number_text(number: float, decimals: int) -> str:
    if abs(number) >= 1e15 or decimals > 8:
        return f"{number:.6g}"
    return f"{number:z,.{decimals}f}"


def value_texts(values: Sequence[float]) -> list[str]:
    """Write values with the same decimals, and with fewer the larger they are."""
    sizes = [abs(value) for value in values if not math.isnan(value)]
    largest = max(sizes, default=0) or 1
    most = 0 if largest >= 10_000 else max(2, 2 - math.floor(math.log10(largest)))
    exact = (n for n in range(most) if all(round(size, n) == round(size, most) for size in sizes))
    decimals = next(exact, most)
    if decimals == 1 and largest >= 100:  # Probably money.
        decimals = 2
    return [_value_text(value, decimals) for value in values]


def _value_text(value: float, decimals: int) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.2g}" if value and not round(value, decimals) else number_text(value, decimals)
