"""What a chart shows: its series of points, checked so that the picture cannot mislead."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from langchain_core.tools import ToolException

from thinkact.text import counted, one_line
from thinkact.tools.charts.columns import MAX_SERIES, Column, Roles, roles_of
from thinkact.tools.charts.ordering import in_calendar_order, in_natural_order
from thinkact.tools.charts.values import (
    Position,
    as_labels,
    as_number,
    as_positions,
    could_be_english,
    plain_text,
)

ChartKind = Literal["bar", "line", "scatter", "pie"]
RowOrder = Literal["sorted", "stored", "arbitrary"]
"""By ORDER BY; as the rows stand in their table; or as GROUP BY happened to leave them."""

MAX_ROWS = 10_000
MAX_BARS = 100
MAX_BARS_OVER_TIME = 400
MAX_SLICES = 12
_MAX_NAMED_POINTS = 30


@dataclass(eq=False)
class Series:
    name: str
    x: list[Any] = field(default_factory=list)
    y: list[float] = field(default_factory=list)
    """NaN is a gap."""

    @property
    def values(self) -> list[float]:
        return [value for value in self.y if not math.isnan(value)]


@dataclass
class Chart:
    kind: ChartKind
    x_name: str
    y_name: str
    """Empty if each series is a column of its own."""
    legend_title: str
    x: list[Any]
    """Each position once, in the order of the axis: all text, all numbers or all dates."""
    series: list[Series]
    point_names: list[str]
    notes: list[str]
    """What the picture does not show as the query gave it."""

    @property
    def title(self) -> str:
        values = [self.y_name] if self.y_name else [series.name for series in self.series]
        labels = [name for name in (self.x_name, self.legend_title) if name]
        if not all(map(could_be_english, [*values, *labels])):
            return f"{', '.join(values)} — {', '.join(labels)}"
        values[1:], labels = map(_in_sentence, values[1:]), list(map(_in_sentence, labels))
        return f"{(' and ' if len(values) == 2 else ', ').join(values)} by {' and '.join(labels)}"


def _in_sentence(name: str) -> str:
    return name[0].lower() + name[1:] if name[1:2].islower() else name


def make_chart(
    kind: ChartKind, names: list[str], rows: Sequence[Sequence[Any]], order: RowOrder
) -> Chart:
    """Arrange rows as series, or raise a `ToolException` that says how to change the query."""
    columns = [
        Column(plain_text(name), cells)
        for name, cells in zip(names, zip(*rows, strict=True), strict=True)
    ]
    roles = roles_of(kind, columns)
    positions = _positions(kind, roles, order)
    placed = [row for row, place in enumerate(positions) if place is not None]
    x = _axis_order(roles.x, positions, order)
    ranks = {place: rank for rank, place in enumerate(x)}
    placed.sort(key=lambda row: ranks[positions[row]])
    chart = Chart(
        kind,
        x_name=roles.x.name,
        y_name=roles.values[0].name if len(roles.values) == 1 else "",
        legend_title=roles.series.name if roles.series else "",
        x=x,
        series=_series(roles, positions, placed),
        point_names=[],
        notes=[],
    )
    if roles.point_names and len(placed) <= _MAX_NAMED_POINTS and len(chart.series) == 1:
        point_names = roles.point_names.labels
        chart.point_names = [point_names[row] for row in placed]
    if left_out := len(rows) - len(placed):
        chart.notes.append(f"Not drawn: {counted(left_out, 'row')} with no {chart.x_name}.")
    _check(chart)
    if kind == "pie":
        _make_slices(chart, keeps_order=order != "arbitrary")
    return chart


def _positions(kind: ChartKind, roles: Roles, order: RowOrder) -> Sequence[Position | None]:
    """Each row's place: on a scale of numbers or dates where that suits, or else under a label."""
    positions = as_positions(roles.x.cells)
    known: list[Any] = [place for place in positions if place is not None]
    if not known or isinstance(known[0], str) or kind == "pie":
        return as_labels(positions)
    if kind != "bar":
        return positions
    distinct = list(dict.fromkeys(known))
    is_ranking = order == "sorted" and sorted(distinct) not in (distinct, distinct[::-1])
    is_scale = roles.x.is_time or len(distinct) > MAX_BARS
    if is_scale and not is_ranking and None not in positions and _bars_fit(sorted(distinct)):
        return positions
    return as_labels(positions)


def _bars_fit(x: list[Any]) -> bool:
    """Whether bars on a scale would be wide enough to see."""
    return len(x) > 1 and (x[-1] - x[0]) / smallest_step(x) < min(
        4 * len(x), 2 * MAX_BARS_OVER_TIME
    )


def smallest_step(x: Sequence[Any]) -> Any:
    return min((after - before for before, after in pairwise(x)), default=1)


def _axis_order(column: Column, positions: Sequence[Any], order: RowOrder) -> list[Any]:
    """Each position once. Labels keep the query's order, unless that is only an accident."""
    distinct = [place for place in dict.fromkeys(positions) if place is not None]
    if not isinstance(distinct[0], str):
        return sorted(distinct)
    if order != "arbitrary":
        # ORDER BY a month's name puts April first.
        return in_calendar_order(distinct) if distinct == sorted(distinct) else distinct
    if column.is_numeric:
        numbers = dict(zip(positions, as_positions(column.cells), strict=True))
        return sorted(distinct, key=lambda label: (numbers[label] is None, numbers[label]))
    return in_natural_order(distinct)


def _series(roles: Roles, positions: Sequence[Position | None], placed: list[int]) -> list[Series]:
    if not roles.series:
        x = [positions[row] for row in placed]
        return [
            Series(column.name, x, [as_number(column.cells[row]) for row in placed])
            for column in roles.values
        ]
    names = roles.series.labels
    series = {name: Series(name) for name in in_natural_order(list(dict.fromkeys(names)))}
    for row in placed:
        series[names[row]].x.append(positions[row])
        series[names[row]].y.append(as_number(roles.values[0].cells[row]))
    return list(series.values())


def _check(chart: Chart) -> None:
    values = [value for series in chart.series for value in series.y]
    gaps = sum(map(math.isnan, values))
    if gaps == len(values):
        raise ToolException("every value is NULL, so there is nothing to draw. Check the query.")
    if gaps:
        chart.notes.append(f"Not drawn: {counted(gaps, 'missing value')}.")
    if len(chart.series) > MAX_SERIES:
        raise ToolException(
            f"a chart has at most {MAX_SERIES} series, and the query gives {len(chart.series):,}. "
            "Select fewer, or add them up."
        )
    if chart.kind == "scatter":
        points = [
            point for series in chart.series for point in zip(series.x, series.y, strict=True)
        ]
        drawn = [point for point in points if not math.isnan(point[1])]
        if hidden := len(drawn) - len(set(drawn)):
            chart.notes.append(f"Hidden by another at the same place: {counted(hidden, 'point')}.")
        return
    for series in chart.series:
        for place, count in Counter(series.x).most_common(1):
            if count > 1:
                label = as_labels(chart.x)[chart.x.index(place)]
                raise ToolException(
                    f"{count:,} rows have the label {one_line(label, 60)!r}, and would be drawn "
                    "over each other. GROUP BY the label, with sum or avg of the value."
                )
    limit = MAX_BARS if isinstance(chart.x[0], str) else MAX_BARS_OVER_TIME
    if chart.kind == "bar" and (bars := len(chart.x) * len(chart.series)) > limit:
        raise ToolException(
            f"this chart has room for {limit} bars, and the query gives {bars:,}. Group the rows, "
            "keep the largest with ORDER BY and LIMIT, or draw a line."
        )


def _make_slices(chart: Chart, keeps_order: bool) -> None:
    """Leave the pie's one series with at most MAX_SLICES values, none of them missing."""
    if len(chart.series) > 1:
        raise ToolException(
            f"a pie shows one column of numbers, and the query has {len(chart.series)}. "
            "Select one, or draw a bar chart."
        )
    series = chart.series[0]
    slices = [part for part in zip(series.x, series.y, strict=True) if not math.isnan(part[1])]
    label, smallest = min(slices, key=lambda part: part[1])
    if smallest < 0:
        raise ToolException(
            f"a pie cannot show a negative value, and {one_line(label, 60)!r} has {smallest:g}. "
            "Draw a bar chart."
        )
    if not any(value for _, value in slices):
        raise ToolException("every value is 0, so a pie has no slices. Draw a bar chart.")
    if not keeps_order or len(slices) > MAX_SLICES:
        slices.sort(key=lambda part: -part[1])
    if len(slices) > MAX_SLICES:
        slices, rest = slices[: MAX_SLICES - 1], slices[MAX_SLICES - 1 :]
        slices.append((f"{len(rest):,} others", math.fsum(value for _, value in rest)))
        chart.notes.append(f"The {len(rest):,} smallest values are added up in one slice.")
    chart.x = series.x = [label for label, _ in slices]
    series.y = [value for _, value in slices]
