"""Drawing a chart with matplotlib, on a figure of its own: no pyplot, and no setting is changed."""

import io
import math
import threading

from langchain_core.tools import ToolException
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text

from thinkact.text import shorten
from thinkact.tools.charts.chart import Chart, Series, smallest_step
from thinkact.tools.charts.fonts import fonts_for
from thinkact.tools.charts.ticks import (
    coordinates,
    fit_side_by_side,
    mark_numbers,
    mark_positions,
    wrapped,
)
from thinkact.tools.charts.values import value_texts

_COLORS = (
    *("#2f6db5", "#f08c2e", "#3d9f6b", "#d1495b", "#8466b8"),
    *("#4bb8c9", "#e2bd3a", "#9a6a4f", "#e48fbf", "#8a939e"),
)
_INK, _MUTED, _GRID = "#1f2933", "#616e7c", "#e4e7eb"
_WIDTH, _HEIGHT, _DPI = 10, 5.6, 150
_MAX_MARKERS = 60
_MAX_PANELS = 4
_PANEL_RATIO = 20  # A series this many times smaller than another would lie flat beside it.
_DRAWING = threading.Lock()  # matplotlib's fonts and caches are shared, and are not thread-safe.


def draw(chart: Chart, image_format: str) -> tuple[bytes, list[str]]:
    """The picture as "png" or "svg", and the notes on what it does not show."""
    with _DRAWING:
        figure = Figure((_WIDTH, _HEIGHT), _DPI, facecolor="white", layout="constrained")
        figure.set_layout_engine("constrained", w_pad=0.2, h_pad=0.12)
        if chart.kind == "pie":
            _draw_pie(figure, chart)
        else:
            _draw_panels(figure, chart)
        figure.suptitle(chart.title, x=0.02, ha="left", size=16, color=_INK)
        if chart.notes:
            figure.supxlabel("\n".join(chart.notes), x=0.02, ha="left", size=9, color=_MUTED)
        notes = [*chart.notes, *_set_fonts(figure)]
        picture = io.BytesIO()
        unsigned = ["Software"] if image_format == "png" else ["Creator", "Date", "Format", "Type"]
        figure.savefig(
            picture,
            format=image_format,
            dpi=_DPI,
            facecolor="white",
            metadata=dict.fromkeys(unsigned),
        )
    return picture.getvalue(), notes


def _draw_panels(figure: Figure, chart: Chart) -> None:
    """Draw bars, lines or points. Columns of very different sizes get a panel each."""
    sizes = [
        max((abs(y) for y in series.y if not math.isnan(y)), default=0) for series in chart.series
    ]
    is_split = (
        not chart.y_name
        and len(sizes) <= _MAX_PANELS
        and max(sizes) > _PANEL_RATIO * min(sizes) > 0
    )
    groups = [[series] for series in chart.series] if is_split else [chart.series]
    is_sideways = (
        chart.kind == "bar" and isinstance(chart.x[0], str) and not fit_side_by_side(chart.x)
    )
    if is_sideways:
        lines = max(
            len(groups[0]) * 0.8, *(wrapped(label).count("\n") * 0.6 + 1 for label in chart.x)
        )
        figure.set_figheight(max(4, 1.8 + 0.27 * lines * len(chart.x)))
        panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    else:
        figure.set_figheight(max(_HEIGHT, 1.5 + 2.2 * len(groups)))
        panels = figure.subplots(len(groups), sharex=True, squeeze=False)[:, 0]
    for axes, group in zip(panels, groups, strict=True):
        if chart.kind == "bar":
            handles = _draw_bars(axes, chart, group, is_sideways)
        else:
            handles = [_draw_points(axes, chart, series) for series in group]
        _label_axes(axes, chart, group, is_sideways)
        if len(group) > 1 or chart.legend_title:
            names = [wrapped(series.name) for series in group]
            _add_legend(axes, handles, names, chart.legend_title, "upper left", 1)


def _color(chart: Chart, series: Series) -> str:
    return _COLORS[list(map(id, chart.series)).index(id(series))]


def _draw_bars(axes: Axes, chart: Chart, group: list[Series], is_sideways: bool) -> list[Artist]:
    places = coordinates(chart.x)
    step = smallest_step(list(places.values()))
    first, last = places[chart.x[0]], places[chart.x[-1]]
    width = 0.76 * step / len(group)
    bars = ((last - first) / step + 1) * len(group)
    texts = value_texts([y for series in group for y in series.y])
    has_room = is_sideways or bars * max(map(len, texts)) <= 95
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
        for name, *point in zip(chart.point_names, x, series.y, strict=False):
            offset = {"xytext": (6, 4), "textcoords": "offset points"}
            axes.annotate(shorten(name, 24), tuple(point), size=9, color=_MUTED, **offset)
        size = 42 if len(x) <= 300 else 10
        return axes.scatter(x, series.y, size, color=color, alpha=0.7, linewidths=0)
    # A value between two gaps has no line, so it always needs a marker.
    is_gap = [True, *map(math.isnan, series.y), True]
    is_few = len(x) <= _MAX_MARKERS
    marked = [is_few or (is_gap[index] and is_gap[index + 2]) for index in range(len(x))]
    width = 2.2 if is_few else 1.3
    return axes.plot(x, series.y, "o-", color=color, lw=width, ms=5, markevery=marked)[0]


def _label_axes(axes: Axes, chart: Chart, group: list[Series], is_sideways: bool) -> None:
    label_axis, value_axis = (axes.yaxis, axes.xaxis) if is_sideways else (axes.xaxis, axes.yaxis)
    values = [y for series in group for y in series.y]
    mark_numbers(value_axis, values)
    if is_sideways:
        label_axis.set_ticks(range(len(chart.x)), list(map(wrapped, chart.x)))
    else:
        mark_positions(label_axis, chart.x)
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
    axes, values = figure.subplots(), chart.series[0].y
    shares = [value / math.fsum(values) for value in values]
    axes.pie(
        shares,
        colors=_COLORS,
        startangle=90,
        counterclock=False,
        radius=1.1,
        autopct=lambda percent: f"{percent:.1f}%" if percent >= 2.5 else "",
        pctdistance=1.14,
        textprops={"size": 10, "color": _INK},
        wedgeprops={"edgecolor": "white", "linewidth": 1.5},
    )
    names = [f"{wrapped(x)}: {text}" for x, text in zip(chart.x, value_texts(values), strict=True)]
    _add_legend(axes, list(axes.patches), names, chart.x_name, "center left", 0.5)


def _add_legend(
    axes: Axes, handles: list[Artist], names: list[str], title: str, corner: str, height: float
) -> None:
    legend = axes.legend(
        handles,
        names,
        title=wrapped(title),
        loc=corner,
        bbox_to_anchor=(1.02, height),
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
    fix = "Ask the user to install one, such as Noto Sans (on Debian: apt install fonts-noto)."
    if any(char.isalnum() for char in missing):
        raise ToolException(f"{problem}, so the labels would be unreadable. {fix}")
    return [f"Some symbols are drawn as boxes, since {problem}. {fix}"]
