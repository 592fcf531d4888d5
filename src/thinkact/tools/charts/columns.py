"""Deciding which of a result's columns hold labels, series and values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import permutations
from typing import Any

from langchain_core.tools import ToolException

from thinkact.text import one_line
from thinkact.tools.charts.values import are_years, as_labels, as_positions, is_number

MAX_SERIES = 10
"""More colours than this cannot be told apart."""

_NUMBER_AS_TEXT = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_FORMATTED_NUMBER = re.compile(r"(?=.*\d)(?=.*[,%$€£¥₽])[-+\d\s.,%$€£¥₽]+")
_YEAR_NAME = re.compile(r"(?i)(\w+ )?(year|yr|год|年|年份|年度|jahr|année|año|ano|anno|rok)")
_PERIOD_NAMES = {
    "{}-{:0>2}": re.compile(r"(?i)month|месяц|月|monat|mois|\bmes\b"),
    "{} Q{}": re.compile(r"(?i)quarter|квартал|季|quartal|trimestre"),
    "{} W{:0>2}": re.compile(r"(?i)week|недел|周|woche|semaine|semana"),
}


@dataclass(eq=False)
class Column:
    name: str
    cells: Sequence[Any]

    @property
    def is_numeric(self) -> bool:
        return all(is_number(cell) for cell in self.cells if cell is not None)

    @property
    def is_whole(self) -> bool:
        return self.is_numeric and not any(float(cell or 0) % 1 for cell in self.cells)

    @property
    def is_time(self) -> bool:
        is_dates = any(isinstance(place, datetime) for place in as_positions(self.cells))
        return is_dates or are_years(self.cells)

    @property
    def is_year(self) -> bool:
        return bool(_YEAR_NAME.fullmatch(self.name)) and are_years(self.cells)

    @property
    def distinct(self) -> int:
        return len(set(map(str, self.cells)))

    @property
    def labels(self) -> list[str]:
        return as_labels(as_positions(self.cells))


@dataclass
class Roles:
    x: Column
    values: list[Column]
    series: Column | None = None
    """Its cells name the series of each row."""
    point_names: Column | None = None


def roles_of(kind: str, columns: list[Column]) -> Roles:
    if len(columns) < 2:
        raise ToolException(
            "a chart needs a column of labels and a column of numbers, and the query has one "
            "column. Select the label too, and GROUP BY it."
        )
    labels, values = _labels_and_values(columns)
    if kind == "scatter":
        return _scatter_roles(columns, labels, values)
    for year, part in permutations(labels, 2):
        if form := _period_format(year, part):
            periods = Column(part.name, list(map(form.format, year.labels, part.labels)))
            labels = [periods, *(column for column in labels if column not in (year, part))]
            break
    if kind != "pie" and len(labels) == 2 and len(values) == 1:
        x, series = labels
        if series.is_time and not x.is_time and (kind == "line" or series.distinct > x.distinct):
            x, series = series, x
        if _names_series(kind, x, series):
            return Roles(x, values, series)
    return Roles(_joined(labels), values)


def _labels_and_values(columns: list[Column]) -> tuple[list[Column], list[Column]]:
    values = [column for column in columns if column.is_numeric]
    last = columns[-1]
    # SQLite's printf and Postgres's to_char give numbers as text.
    if values in ([], columns[:1]) and not are_years(last.cells) and _is_numbers_as_text(last):
        values = [last]
    # Or else the label would be drawn as the value, since it is the only number.
    if values == columns[:1] and (values[0].is_year or _is_formatted_amounts(last)):
        raise ToolException(
            f"the column {one_line(last.name, 60)!r} does not hold plain numbers. "
            "Select the label, then a number that is not formatted as text, money or a time."
        )
    if not values:
        raise ToolException(
            "a chart needs a column of numbers, and the query has none. "
            "Select a label and a number, such as a sum or a count."
        )
    labels = [column for column in columns if column not in values] or [values.pop(0)]
    # A year, a month's number or an id labels a row although it is a number.
    while len(values) > 1 and (column := values[0]).is_whole:
        leads = column is columns[0]
        tells_apart = _repeats(labels) and _repeats([column]) and not _repeats([*labels, column])
        follows_year = _repeats(labels) and _period_format(labels[-1], column)
        if not (column.is_year or leads or tells_apart or follows_year):
            break
        labels = sorted([*labels, values.pop(0)], key=columns.index)
    return labels, values


def _is_numbers_as_text(column: Column) -> bool:
    return all(_NUMBER_AS_TEXT.fullmatch(str(cell)) for cell in column.cells if cell is not None)


def _is_formatted_amounts(column: Column) -> bool:
    """Whether it has cells such as 1,234.50, $5 or a duration."""
    return any(
        isinstance(cell, timedelta) or _FORMATTED_NUMBER.fullmatch(str(cell))
        for cell in column.cells
    )


def _repeats(columns: list[Column]) -> bool:
    return _joined(columns).distinct < len(columns[0].cells)


def _period_format(year: Column, part: Column) -> str | None:
    """How to write the two as one label, if they are a year and its month, quarter or week."""
    if are_years(year.cells) and all(str(cell).isdigit() for cell in [*year.labels, *part.labels]):
        return next((form for form, name in _PERIOD_NAMES.items() if name.search(part.name)), None)
    return None


def _names_series(kind: str, x: Column, series: Column) -> bool:
    """Whether a second column of labels splits the rows into series, or only lengthens a label."""
    if not _repeats([series]):
        return False
    if kind == "line":
        return x.is_time or _repeats([x])
    return series.distinct == 1 or (_repeats([x]) and series.distinct <= MAX_SERIES)


def _scatter_roles(columns: list[Column], labels: list[Column], values: list[Column]) -> Roles:
    texts = [column for column in labels if not column.is_numeric and not column.is_time]
    x, *others = [column for column in columns if column not in texts]
    if not (values := [column for column in others if column.is_numeric or column in values]):
        return Roles(_joined(texts), [x])
    if not texts:
        return Roles(x, values)
    names = _joined(texts)
    if len(values) == 1 and _repeats([names]) and names.distinct <= MAX_SERIES:
        return Roles(x, values, series=names)
    return Roles(x, values, point_names=names)


def _joined(columns: list[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    rows = zip(*(column.labels for column in columns), strict=True)
    return Column(" · ".join(column.name for column in columns), list(map(" · ".join, rows)))
