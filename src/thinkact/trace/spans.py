"""Spans are recorded flat, as they end, and put into a tree when they are read."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from thinkact.errors import ThinkactError
from thinkact.text import one_line, without_secrets
from thinkact.trace.prices import price

Kind = Literal["run", "step", "model", "tool", "wait"]
_SUMMED = ("input_tokens", "output_tokens", "cached_tokens", "cost", "retries")
_START = attrgetter("started")
_MAX_OVERHEAD_SECONDS = 0.25
"""A longer gap between spans is idle time, such as that before a fork or a resume."""


@dataclass
class Prompt:
    """What the model's client was given, after the tool-calling protocol rewrote it."""

    messages: list[BaseMessage]
    options: dict[str, Any]
    """Tools, grammar, stop words and the like."""
    reply: str | None = None
    """As the model wrote it. None where the step's own message says the same."""


@dataclass
class Span:
    kind: Kind
    name: str
    step: str = ""
    """Of a step or a model call: the id of the message that it led to."""
    started: float = field(default_factory=time.time)
    ended: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    prompt: Prompt | None = None
    content: dict[str, Any] = field(default_factory=dict)
    """A tool's arguments and result, for export only: the thread has them already."""
    id: int | None = None
    children: list["Span"] = field(default_factory=list)
    idle_seconds: float = 0
    """Between its start and its end, while nothing ran and nobody was being asked."""

    def end(self, **details: Any) -> None:
        self.ended = time.time()
        self.details.update({key: value for key, value in details.items() if value})

    def fail(self, error: BaseException, message: str | None = None) -> None:
        """End with an error. `message` replaces its text, where that could quote a key."""
        kind, text = type(error).__name__, message or str(error)
        if not isinstance(error, Exception):
            text = "Cancelled."
        elif not isinstance(error, ThinkactError):
            text = f"{kind}: {text}"
        self.end(error=one_line(without_secrets(text), 300), error_type=kind)

    @property
    def until(self) -> float:
        """Its end, or now if it is open."""
        return max(self.started, self.ended or time.time())

    @property
    def seconds(self) -> float:
        return max(0, self.until - self.started - self.idle_seconds)

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Span"]]:
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)

    def as_json(self) -> dict[str, Any]:
        return {
            **({"id": self.id} if self.kind == "model" else {}),
            "kind": self.kind,
            "name": self.name,
            "started": round(self.started, 3),
            "seconds": round(self.seconds, 3),
            **({"idle_seconds": round(self.idle_seconds, 3)} if self.idle_seconds else {}),
            **({} if self.ended else {"is_open": True}),
            **self.details,
            "children": [child.as_json() for child in self.children],
        }


def tree(recorded: Iterable[Span]) -> list[Span]:
    """Arrange spans as runs, which hold steps, which hold model calls, tool calls and waits."""
    spans = [
        replace(span, details=dict(span.details), children=[])
        for span in sorted(recorded, key=_START)
    ]
    steps = {span.step: span for span in spans if span.kind == "step"}
    step_of = {call: key for key, step in steps.items() for call in step.details.pop("calls", ())}
    of_programs: list[Span] = []
    for span in _merge_waits(spans):
        if span.kind != "step":
            program = span.details.get("inside")
            key = span.step or step_of.get(call := program or span.details["call_id"], call)
            # Its step can be missing: pruned, or part of an earlier invocation.
            step = steps.setdefault(key, Span("step", "step", key, span.started, span.started))
            span.step = key
            (of_programs if program else step.children).append(span)
    outermost = _nest_subagents(sorted([*steps.values(), *of_programs], key=_START), step_of)
    runs: dict[str, Span] = {}
    name = next((step.details["run"] for step in outermost if "run" in step.details), "")
    for step in outermost:
        name = step.details.pop("run", name)
        step.details["message_id"] = step.step
        run = runs.setdefault(name, Span("run", "run", name, step.started, step.started))
        run.children.append(step)
    for run in runs.values():
        _find_idle_time(run)
        _add_up(run)
        last = run.children[-1].details
        run.details.update({key: last[key] for key in ("stop_reason", "error") if key in last})
        run.details["message_id"] = run.step
    return list(runs.values())


def _nest_subagents(steps: list[Span], step_of: dict[str, str]) -> list[Span]:
    """Move a subagent's steps and a program's calls under the call that ran them.

    Returns the other steps.
    """
    by_id, outermost = {step.step: step for step in steps if step.kind == "step"}, []
    for step in steps:
        call = step.details.pop("inside", None)
        if not (caller := by_id.get(step_of.get(call, call))):
            outermost.append(step)
            continue
        tries = [s for s in caller.children if s.kind == "tool" and s.details["call_id"] == call]
        tool_span = next((span for span in reversed(tries) if span.started <= step.started), None)
        if tool_span is None:  # Its own span comes when it ends, and a crash loses that.
            tool_span = Span("tool", "agent", caller.step, step.started, step.started)
            tool_span.details["call_id"] = call
            caller.children = sorted([*caller.children, tool_span], key=_START)
        step.details.pop("run", None)
        tool_span.children.append(step)
    return outermost


def _merge_waits(spans: list[Span]) -> Iterator[Span]:
    """Make one span of a wait, which is recorded each time it is asked, and when it is over."""
    waits: dict[str, Span] = {}
    for span in spans:
        if span.kind == "step" and "inside" not in span.details:
            for wait in waits.values():
                wait.ended = wait.ended or span.started  # A new message ended it.
        if span.kind != "wait":
            yield span
            continue
        question = span.details.pop("question")
        first = waits.setdefault(question, span)
        if first is span:
            yield span
        first.ended = span.ended if "decision" in span.details else None
        first.details.update(span.details)


def _find_idle_time(span: Span) -> list[tuple[float, float]]:
    """Set `idle_seconds` throughout a tree. Returns the periods that its spans were recorded in."""
    periods = [(span.started, span.until)]
    for child in span.children:
        periods += _find_idle_time(child)
    periods.sort()
    busy_until = span.started
    for start, end in periods:
        if start - busy_until > _MAX_OVERHEAD_SECONDS:
            span.idle_seconds += start - busy_until
        busy_until = max(busy_until, end)
    return periods


def _add_up(parent: Span) -> None:
    """Give each span its children's latest end, and the sums of their tokens and costs."""
    for child in parent.children:
        _add_up(child)
    ends = [span.ended for span in (parent, *parent.children)]
    parent.ended = None if None in ends else max(filter(None, ends))
    for child in parent.children:
        details = child.details
        is_billed = not details.pop("is_free", False) and child.kind == "model"
        cost = price(child.name, details) if is_billed and "input_tokens" in details else None
        if cost is not None:
            details["cost"] = cost
        for key in _SUMMED:
            if key in details:
                parent.details[key] = parent.details.get(key, 0) + details[key]
