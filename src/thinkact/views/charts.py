"""The geometry of the waterfall, the context plot and the graph. Templates draw them as SVG."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from thinkact.runs.traces import model_calls
from thinkact.trace.spans import Span

_LONGEST_GAP = 0.2
"""Of the time spent at work. A person can take days, and would squeeze all the rest to nothing."""
_NODE_GAP = 58


class Bar(NamedTuple):
    span: Span
    depth: int
    step: int | None
    start: float
    width: float
    """Both in per cent."""


def waterfall(run: Span) -> list[Bar]:
    place, bars, step = _axis(run), [], None
    for depth, span in run.walk():
        step = span.details.get("step") if depth < 2 else step
        start = min(place(span.started), 99.4)
        width = max(place(span.started + span.seconds) - start, 0.6)
        bars.append(Bar(span, depth, step, round(start, 2), round(width, 2)))
    return bars


def _axis(run: Span) -> Callable[[float], float]:
    work = [each for _, each in run.walk() if each.kind in ("model", "tool")]
    changes = sorted(
        [(run.started, 0), (run.started + run.seconds, 0)]
        + [(each.started, 1) for each in work]
        + [(each.started + each.seconds, -1) for each in work]
    )
    longest_gap = sum(each.seconds for each in work) * _LONGEST_GAP or 1
    times, places, at_work = [moment for moment, _ in changes], [0.0], 0
    for (moment, change), (later, _) in pairwise(changes):
        at_work += change
        places.append(
            places[-1] + (later - moment if at_work else min(later - moment, longest_gap))
        )

    def place(moment: float) -> float:
        at = min(max(bisect_right(times, moment), 1), len(times) - 1)
        share = min(1, (moment - times[at - 1]) / (times[at] - times[at - 1] or 1))
        return 100 * (places[at - 1] + share * (places[at] - places[at - 1])) / (places[-1] or 1)

    return place


def context_plot(runs: list[Span]) -> dict[str, Any] | None:
    """A column for each model call: its prompt's tokens, and the cached part of them."""
    calls = [each.details for each in model_calls(runs) if "input_tokens" in each.details]
    if not calls:
        return None
    most = max(each["input_tokens"] for each in calls)
    unit = 10 ** max(1, int(math.log10(most)))
    top = math.ceil(most / unit) * unit
    room = 100 / max(len(calls), 12)
    columns = [
        {
            "x": round((number + 0.15) * room, 3),
            "width": round(0.7 * room, 3),
            "tokens": each["input_tokens"],
            "cached": each.get("cached_tokens", 0),
        }
        for number, each in enumerate(calls)
    ]
    return {"top": top, "most": most, "columns": columns}


def graph_drawing(edges: list[tuple[str, str, bool]]) -> dict[str, Any]:
    """Nodes in a column, by their distance from the start. Other edges arc round the sides."""
    order, due = ["__start__"], deque(["__start__"])
    while due:
        node = due.popleft()
        for source, target, _ in edges:
            if source == node and target not in (*order, "__end__"):
                order.append(target)
                due.append(target)
    order.append("__end__")
    middles = {name: 18 + number * _NODE_GAP for number, name in enumerate(order)}
    paths = []
    for source, target, is_conditional in edges:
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
