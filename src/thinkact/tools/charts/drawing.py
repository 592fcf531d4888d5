"""Drawing a chart with matplotlib, on a figure of its own: no pyplot, and no setting is changed."""

import io
import math
import threading
from collections.abc import Sequence
from typing import Any, Literal

from langchain_core.tools import ToolException
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text
from rich.cells import cell_len

from thinkact.text import shorten
from thinkact.tools.charts.chart import Chart, Series, smallest_step
from thinkact.tools.charts.fonts import fonts_for
from thinkact.tools.charts.ordering import are_months
from thinkact.tools.charts.ticks import (
    coordinates,
    labels_fit,
    mark_numbers,
    mark_positions,
    wrapped,
)
from thinkact.tools.charts.values import plain_text, value_texts

_COLORS = (
    *("#2f6db5", "#f08c2e", "#3d9f6b", "#d1495b", "#8466b8"),
    *("#4bb8c9", "#e2bd3a", "#9a6a4f", "#e48fbf", "#1d3f66", "#a5cf7a", "#8a939e"),
)
_INK, _MUTED, _GRID = "#1f2933", "#616e7c", "#e4e7eb"
_WIDTH, _HEIGHT, _DPI = 10, 5.6, 150
_AXIS_CHARS = 108  # As many as fit side by side under a chart with no legend.
_MAX_MARKERS = 60
_MAX_PANELS = 4
_PANEL_RATIO = 20  # A series this many times smaller than another would lie flat beside it.
_DRAWING = threading.Lock()  # matplotlib's fonts and caches are shared, and are not thread-safe.


def draw(chart: Chart, image_format: str, sources: Sequence[str] = ()) -> tuple[bytes, list[str]]:
    """The picture as "png" or "svg", and the notes on what it does not show."""
    footer = [*(f"Source: {plain_text(source)}" for source in sources[:3]), *chart.notes]
    # Without these, the file names matplotlib's website and the time.
    metadata = ["Software"] if image_format == "png" else ["Creator", "Date", "Format", "Type"]
    picture = io.BytesIO()
    with _DRAWING:
        figure = Figure((_WIDTH, _HEIGHT), _DPI)
        figure.set_layout_engine("constrained", w_pad=0.2, h_pad=0.12)
        if chart.kind == "pie":
            _draw_pie(figure, chart)
        else:
            _draw_panels(figure, chart)
        figure.suptitle(wrapped(chart.title, 68), x=0.02, ha="left", size=16, color=_INK)
        if footer:
            text = "\n".join(wrapped(line, 125) for line in footer)
            figure.supxlabel(text, x=0.02, ha="left", size=9, color=_MUTED)
        notes = [*chart.notes, *_set_fonts(figure)]
        figure.savefig(
            picture,
            format=image_format,
            dpi=_DPI,
            facecolor="white",
            metadata=dict.fromkeys(metadata),
        )
    return picture.getvalue(), notes


def _draw_panels(figure: Figure, chart: Chart) -> None:
    """Draw bars, lines or points."""
    groups = _panel_groups(chart)
    has_legend = len(groups[0]) > 1 or bool(chart.legend_title)
    names = [chart.legend_title, *(series.name for series in chart.series)]
    room = _AXIS_CHARS - (10 + min(40, max(map(cell_len, names))) if has_legend else 0)
    is_sideways = chart.kind == "bar" and _lie_sideways(chart.x, room)
    if is_sideways:
        has_two_lines = any("\n" in wrapped(label) for label in chart.x)
        row_height = max(0.43 if has_two_lines else 0.27, 0.22 * len(groups[0]))
        figure.set_figheight(max(4, 1.8 + row_height * len(chart.x)))
        panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    else:
        figure.set_figheight(max(_HEIGHT, 1.5 + 2.2 * len(groups)))
        panels = figure.subplots(len(groups), sharex=True, squeeze=False)[:, 0]
    for axes, group in zip(panels, groups, strict=True):
        if chart.kind == "bar":
            handles = _draw_bars(axes, chart, group, is_sideways, room)
        else:
            handles = [_draw_points(axes, chart, series) for series in group]
        _label_axes(axes, chart, group, is_sideways, room)
        if has_legend:
            names = [wrapped(series.name) for series in group]
            _add_legend(axes, handles, names, chart.legend_title, "upper left", (1.02, 1))


def _lie_sideways(x: list[Any], room: int) -> bool:
    """Whether bars do, which suits long or many labels. Time runs from left to right."""
    if not isinstance(x[0], str) or (6 <= len(x) <= 24 and are_months(x)):
        return False
    return not labels_fit(x, room / max(4, len(x)))


def _panel_groups(chart: Chart) -> list[list[Series]]:
    """The series of each panel. Columns of very different sizes get a panel each."""
    sizes = [max(map(abs, series.values), default=0) for series in chart.series]
    differ = max(sizes) > _PANEL_RATIO * min(sizes) > 0
    if differ and not chart.legend_title and len(sizes) <= _MAX_PANELS:
        return [[series] for series in chart.series]
    return [chart.series]


def _color(chart: Chart, series: Series) -> str:
    return _COLORS[chart.series.index(series)]


def _draw_bars(
    axes: Axes, chart: Chart, group: list[Series], is_sideways: bool, room: int
) -> list[Artist]:
    places = coordinates(chart.x)
    step = smallest_step(list(places.values()))
    first, last = places[chart.x[0]], places[chart.x[-1]]
    width = 0.76 * step / len(group)
    bars = ((last - first) / step + 1) * len(group)
    texts = value_texts([y for series in group for y in series.y])
    has_room = is_sideways or bars * max(map(len, texts)) <= 0.92 * room
    handles: list[Artist] = []
    for index, series in enumerate(group):
        shift = (index - (len(group) - 1) / 2) * width
        centers = [places[x] + shift for x in series.x]
        add = axes.barh if is_sideways else axes.bar
        drawn = add(centers, series.y, width, color=_color(chart, series))
        own, texts = texts[: len(series.y)], texts[len(series.y) :]
        if has_room:
            axes.bar_label(drawn, own, padding=3, size=9, color=_INK)
        handles.append(Patch(color=_color(chart, series)))
    # Set here, so that a missing first or last value keeps its place.
    margin = step * max(0.65, (4 - len(chart.x)) / 2)
    if is_sideways:
        axes.set_ylim(last + 0.65, first - 0.65)
        axes.margins(x=0.14 * len(axes.figure.axes))
    else:
        axes.set_xlim(first - margin, last + margin)
        axes.margins(y=0.1)
    return handles


def _draw_points(axes: Axes, chart: Chart, series: Series) -> Artist:
    places = coordinates(chart.x)
    x, color = [places[place] for place in series.x], _color(chart, series)
    if chart.kind == "scatter":
        if chart.point_names:
            _name_points(axes, chart.point_names, x, series)
        size = 42 if len(x) <= 300 else 10
        return axes.scatter(x, series.y, size, color=color, alpha=0.7, linewidths=0)
    # A value between two gaps has no line, so it always needs a marker.
    is_gap = [True, *map(math.isnan, series.y), True]
    is_few = len(x) <= _MAX_MARKERS
    marked = [is_few or (is_gap[index] and is_gap[index + 2]) for index in range(len(x))]
    width = 2.2 if is_few else 1.3
    return axes.plot(x, series.y, "o-", color=color, lw=width, ms=5, markevery=marked)[0]


def _name_points(axes: Axes, names: list[str], x: list[float], series: Series) -> None:
    """Write each point's name beside it, unless another name is already there."""
    near_x, near_y = (max(x) - min(x)) / 7, (max(series.values) - min(series.values)) / 25
    named: list[tuple[float, float]] = []
    for name, at_x, at_y in zip(names, x, series.y, strict=True):
        if not any(abs(at_x - a) <= near_x and abs(at_y - b) <= near_y for a, b in named):
            named.append((at_x, at_y))
            text = wrapped(name, 20, lines=1)
            axes.annotate(text, named[-1], (6, 4), textcoords="offset points", size=9, color=_MUTED)


def _label_axes(
    axes: Axes, chart: Chart, group: list[Series], is_sideways: bool, room: int
) -> None:
    label_axis, value_axis = (axes.yaxis, axes.xaxis) if is_sideways else (axes.xaxis, axes.yaxis)
    values = [value for series in group for value in series.values]
    mark_numbers(value_axis, values, 5 // len(axes.figure.axes) + 1 if is_sideways else 7)
    if is_sideways:
        label_axis.set_ticks(range(len(chart.x)), list(map(wrapped, chart.x)))
    else:
        mark_positions(label_axis, chart.x, room)
    value_name = chart.y_name or ", ".join(series.name for series in group)
    for axis, name in ((label_axis, chart.x_name), (value_axis, value_name)):
        axis.set_label_text(wrapped(name), size=11, color=_MUTED)
        axis.labelpad = 8
    axes.set(facecolor="white", axisbelow=True)
    axes.spines[:].set_visible(False)
    axes.spines["left" if is_sideways else "bottom"].set(visible=True, color=_MUTED)
    axes.tick_params(length=0, pad=6, labelsize=10, labelcolor=_INK)
    axes.grid(False)
    for axis in (label_axis, value_axis) if chart.kind == "scatter" else (value_axis,):
        axis.grid(True, color=_GRID, linewidth=0.8)
    if chart.kind == "bar" and any(value < 0 for value in values):
        (axes.axvline if is_sideways else axes.axhline)(0, color=_MUTED, linewidth=0.8)
    axes.label_outer()


def _draw_pie(figure: Figure, chart: Chart) -> None:
    axes, beside = figure.subplots(1, 2)
    beside.set_axis_off()
    values = chart.series[0].y
    shares = [value / math.fsum(values) for value in values]
    axes.pie(
        shares,
        colors=_COLORS,
        startangle=90,
        counterclock=False,
        radius=1.1,
        autopct=lambda percent: f"{percent:.1f}%" if percent >= 2.5 else "",
        pctdistance=1.16,
        textprops={"size": 10, "color": _INK},
        wedgeprops={"edgecolor": "white", "linewidth": 1.5},
    )
    names = [f"{wrapped(x)}: {text}" for x, text in zip(chart.x, value_texts(values), strict=True)]
    _add_legend(beside, list(axes.patches), names, chart.x_name, "center left", (0, 0.5))


def _add_legend(
    axes: Axes,
    handles: list[Artist],
    names: list[str],
    title: str,
    corner: Literal["upper left", "center left"],
    at: tuple[float, float],
) -> None:
    legend = axes.legend(
        handles,
        names,
        title=wrapped(title),
        loc=corner,
        bbox_to_anchor=at,
        alignment="left",
        frameon=False,
        fontsize=10,
        labelcolor=_INK,
    )
    legend.get_title().set(size=10, color=_MUTED)


def _set_fonts(figure: Figure) -> list[str]:
    """Make every text plain, in fonts that have its characters. Notes those that none has."""
    texts = figure.findobj(Text)
    families, missing = fonts_for("".join(text.get_text() for text in texts))
    for text in texts:
        text.set(fontfamily=families, parse_math=False, usetex=False)
    if not missing:
        return []
    problem = f"no installed font has {shorten(' '.join(sorted(missing)), 20)}"
    fix = "Ask the user to install one (on Debian: apt install fonts-noto-cjk fonts-noto-core)."
    if any(char.isalnum() for char in missing):
        raise ToolException(f"{problem}, so the labels would be unreadable. {fix}")
    return [f"Some symbols are drawn as boxes, since {problem}. {fix}"]
