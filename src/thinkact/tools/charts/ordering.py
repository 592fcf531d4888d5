"""Putting labels in the order that a reader expects."""

import re
from collections.abc import Sequence

from thinkact.tools.charts.values import BLANK

# How the names begin in English, Russian, German, French, Spanish and Chinese.
_MONTHS = (
    *("jan|янв|ene|一月", "f[eé][bv]|фев|二月", "m[aä]r|мар|三月", "a[pvb]r|апр|四月"),
    *("ma[yi]|ма[йя]|五月", "jui?n|июн|六月", "jui?l|июл|七月", "aug|авг|ao[uû]|ago|八月"),
    *("sep|сен|九月", "o[ck]t|окт|十月", "nov|ноя|十一月", "d[eéi][cz]|дек|十二月"),
)
_WEEKDAYS = (
    "mon|пон|пн",
    "tue|вт",
    "wed|ср",
    "thu|чет|чт",
    "fri|пят|пт",
    "sat|суб|сб",
    "sun|вос|вс",
)
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")


def in_natural_order(labels: Sequence[str]) -> list[str]:
    """Sort periods by the calendar, and other text with "Shop 2" before "Shop 10"."""
    return in_calendar_order(sorted(labels, key=lambda label: (label == BLANK, _padded(label))))


def in_calendar_order(labels: Sequence[str]) -> list[str]:
    """Sort by year and by month or weekday, as far as every label names one."""
    named = [label for label in labels if label != BLANK]
    blank = [label for label in labels if label == BLANK]
    for periods in (_MONTHS, _WEEKDAYS):
        numbers = {label: _period_number(label, periods) for label in named}
        if all(numbers.values()):
            named.sort(key=numbers.__getitem__)
    years = {label: found[0] for label in named if (found := _YEAR.search(label))}
    if len(years) == len(named):
        named.sort(key=years.__getitem__)
    return named + blank


def are_months(labels: Sequence[str]) -> bool:
    return all(_period_number(label, _MONTHS) for label in labels)


def _period_number(label: str, periods: Sequence[str]) -> int:
    """From 1. It is 0 if the label's first word names none of the periods."""
    for number, names in enumerate(periods, 1):
        if re.match(rf"(?i)[\W\d]*({names})", label):
            return number
    return 0


def _padded(label: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), label.casefold())
