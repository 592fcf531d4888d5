"""The geometry of the waterfall, the context plot and the graph. Templates draw them as SVG."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy
from langchain_core.runnables.graph import Edge

from thinkact.runs.traces import call_names, model_calls
from thinkact.trace.spans import Span

_MAX_GAP = 0.2
"""The longest wait drawn, as a share of the time at work. A wait of days would hide all else."""
_MIN_BAR_WIDTH = 0.6
_NODE_GAP = 58


def bars(run: Span) -> Callable[[Span], tuple[float, float]]:
    """A function that gives the start and the width of a span's bar, in per cent of the run's."""
    times, places = map(numpy.array, _time_axis(run))

    def bar(span: Span) -> tuple[float, float]:
        moments = [span.started, span.until]
        start, end = numpy.interp(moments, times, places).tolist()
        start = min(start, 100 - _MIN_BAR_WIDTH)
        return round(start, 2), round(max(end - start, _MIN_BAR_WIDTH), 2)

    return bar


def _time_axis(run: Span) -> tuple[list[float], list[float]]:
    """The times at which work starts or ends, and their places in per cent. Waits shrink."""
    work = [span for _, span in run.walk() if span.kind in ("model", "tool")]
    changes = sorted(
        [(run.started, 0), (run.until, 0)]
        + [(span.started, 1) for span in work]
        + [(span.until, -1) for span in work]
    )
    max_gap = sum(span.seconds for span in work) * _MAX_GAP or 1
    places, active = [0.0], 0
    for (time, change), (next_time, _) in pairwise(changes):
        active += change
        gap = next_time - time
        places.append(places[-1] + (gap if active else min(gap, max_gap)))
    return [time for time, _ in changes], [100 * place / (places[-1] or 1) for place in places]


def context_plot(runs: list[Span]) -> dict[str, Any] | None:
    """The token counts of each model call, and a round number for the top of the axis."""
    names = call_names(runs)
    counted = (span for span in model_calls(runs) if "input_tokens" in span.details)
    calls = [{**span.details, "name": names[span.id]} for span in counted]
    if not calls:
        return None
    largest = max(call["input_tokens"] for call in calls)
    unit = 10 ** max(1, int(math.log10(largest or 1)))
    return {"calls": calls, "largest": largest, "top": math.ceil(largest / unit or 1) * unit}


def graph_drawing(edges: list[Edge]) -> dict[str, Any]:
    """Put nodes in a column, by their distance from the start. Other edges arc round the sides."""
    order = ["__start__"]
    for node in order:  # It grows as it is read: a breadth-first search.
        for source, target, *_ in edges:
            if source == node and target not in (*order, "__end__"):
                order.append(target)
    order.append("__end__")
    middles = {name: 18 + number * _NODE_GAP for number, name in enumerate(order)}
    paths = []
    for source, target, _, is_conditional in edges:
        if source not in middles or target not in middles or source == target:
            continue  # An edge to itself would only blur the arrows that arrive there.
        start, end = middles[source], middles[target]
        if end - start == _NODE_GAP:
            path = f"M110 {start + 15}V{end - 17}"
        else:
            side = 1 if end > start else -1
            edge = 110 + 56 * side
            bend = edge + side * min(52, 22 + abs(end - start) // 5)
            start, end = start + 4 * side, end - 4 * side
            path = f"M{edge} {start}C{bend} {start} {bend} {end} {edge + 2 * side} {end}"
        paths.append((path, is_conditional))
    return {"nodes": middles, "edges": paths, "height": middles["__end__"] + 18}
