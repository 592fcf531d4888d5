"""The marks along an axis, for numbers, dates and labels."""

import math
import textwrap
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from matplotlib import dates, ticker
from matplotlib.axis import Axis

from thinkact.text import shorten
from thinkact.tools.charts.chart import smallest_step
from thinkact.tools.charts.values import are_years, as_labels, number_text

_AXIS_CHARS = 115  # As many as fit side by side under a chart.
_MAX_SLANTED = 36
_LINE_CHARS = 40
# In digits, which suit a chart in any language. They are for years, months, days, hours and so on.
_DATE_FORMATS = ["%Y", "%Y-%m", "%Y-%m-%d", "%H:%M", "%H:%M", "%H:%M:%S"]


class _Thousands(ticker.Formatter):
    """Numbers in full, with separators and with as many decimals as the ticks need."""

    decimals = 0

    def set_locs(self, locs: list[float]) -> None:
        step = smallest_step(locs)
        self.decimals = max(0, -math.floor(math.log10(step) + 1e-6)) if step > 0 else 0

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number_text(x, self.decimals)


def coordinates(axis_positions: list[Any]) -> dict[Any, float]:
    """Where each position is drawn."""
    if isinstance(axis_positions[0], datetime):
        return dict(zip(axis_positions, dates.date2num(axis_positions), strict=True))
    if isinstance(axis_positions[0], str):
        return {label: index for index, label in enumerate(axis_positions)}
    return {number: number for number in axis_positions}


def mark_numbers(axis: Axis, values: Sequence[float]) -> None:
    is_whole = not any(value % 1 > 0 for value in values)
    locator = ticker.MaxNLocator(7, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1)
    axis.set_major_locator(locator)
    axis.set_major_formatter(_Thousands())


def mark_positions(axis: Axis, x: list[Any]) -> None:
    """Mark the horizontal axis: each position where they fit, and otherwise a scale."""
    places, labels = list(coordinates(x).values()), as_labels(x)
    slots = (places[-1] - places[0]) / smallest_step(places) + 1
    if isinstance(x[0], str):
        _mark_labels(axis, places, labels)
    elif isinstance(x[0], datetime):
        if slots <= 27 and len(labels[0]) <= len("2024-01-31"):
            _mark_labels(axis, places, labels, slots)
        else:
            _mark_dates(axis)
    else:
        mark_numbers(axis, x)
        if are_years(x):
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:.0f}"))
        if slots <= 24 and all(0 <= number < 10_000 and not number % 1 for number in x):
            axis.set_ticks(places, labels)


def _mark_dates(axis: Axis) -> None:
    locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=9)
    axis.set_major_locator(locator)
    formatter = dates.ConciseDateFormatter(
        locator,
        UTC,
        formats=_DATE_FORMATS,
        zero_formats=[*_DATE_FORMATS[:3], "%Y-%m-%d", *_DATE_FORMATS[4:]],
        offset_formats=["", "", "", *["%Y-%m-%d"] * 3],
        usetex=False,
    )
    axis.set_major_formatter(formatter)


def _mark_labels(axis: Axis, places: list[float], labels: list[str], slots: float = 0) -> None:
    if fit_side_by_side(labels, round(slots)):
        axis.set_ticks(places, labels)
        return
    every = math.ceil(len(labels) / _MAX_SLANTED)
    shown = [wrapped(label) for label in labels[::every]]
    axis.set_ticks(places[::every], shown, rotation=40, ha="right", rotation_mode="anchor")


def fit_side_by_side(labels: list[str], slots: int = 0) -> bool:
    return (max(map(_width, labels)) + 1) * max(slots, len(labels)) <= _AXIS_CHARS


def wrapped(label: str) -> str:
    """A label on at most two lines. A longer one loses its middle, as ends often tell apart."""
    chars = _LINE_CHARS * len(label) // max(1, _width(label))
    lines = textwrap.wrap(label, max(1, chars))
    if len(lines) > 2:
        lines = [shorten(label, chars), label[-chars:]]
    return "\n".join(lines)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
