"""The marks along an axis, for numbers, dates and labels."""

import math
import textwrap
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from matplotlib import dates, ticker
from matplotlib.axis import Axis
from rich.cells import cell_len

from thinkact.tools.charts.chart import smallest_step
from thinkact.tools.charts.values import are_years, as_labels, number_text

_MAX_MARKED = 27  # Two years of months, which differ in length.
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


def mark_numbers(axis: Axis, values: Sequence[float], max_steps: int) -> None:
    is_whole = not any(value % 1 for value in values)
    locator = ticker.MaxNLocator(max_steps, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1)
    axis.set_major_locator(locator)
    axis.set_major_formatter(_Thousands())


def mark_positions(axis: Axis, x: list[Any], room: int) -> None:
    """Mark the horizontal axis, which is `room` characters wide: each position, or a scale."""
    places, labels = list(coordinates(x).values()), as_labels(x)
    slots = (places[-1] - places[0]) / smallest_step(places) + 1
    if isinstance(x[0], str):
        _mark_labels(axis, places, labels, room / slots)
    elif isinstance(x[0], datetime):
        if slots <= _MAX_MARKED:
            _mark_labels(axis, places, labels, room / slots)
        else:
            _mark_dates(axis)
    else:
        mark_numbers(axis, x, 7)
        if are_years(x):
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:.0f}"))
        are_short = all(0 <= number < 10_000 and not number % 1 for number in x)
        if are_short and slots <= _MAX_MARKED and labels_fit(labels, room / slots):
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


def _mark_labels(axis: Axis, places: list[float], labels: list[str], room: float) -> None:
    if labels_fit(labels, room):
        axis.set_ticks(places, labels)
        return
    # On one line if they are many, since slanted lines would run into the next label.
    every, lines = math.ceil(len(labels) / _MAX_SLANTED), 2 if len(labels) <= 12 else 1
    shown = [wrapped(label, lines=lines) for label in labels[::every]]
    axis.set_ticks(places[::every], shown, rotation=40, ha="right", rotation_mode="anchor")


def labels_fit(labels: list[str], room_for_each: float) -> bool:
    return max(map(cell_len, labels)) + 1 <= room_for_each


def wrapped(text: str, width: int = _LINE_CHARS, lines: int = 2) -> str:
    """Text on a few lines. If it is too long it loses its middle, since ends often tell apart."""
    chars = max(1, width * len(text) // max(1, cell_len(text)))  # Chinese is twice as wide.
    if len(text) > chars * lines:
        half = (chars * lines - 1) // 2
        text = f"{text[:half]}…{text[-half:]}"
    parts = textwrap.wrap(text, chars)
    if len(parts) > lines:
        parts = [text[start : start + chars] for start in range(0, len(text), chars)]
    return "\n".join(parts)
