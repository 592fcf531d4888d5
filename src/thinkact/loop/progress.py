"""Telling a run that is going round in circles from one that is getting somewhere."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.effects.marks import note_of
from thinkact.effects.observations import full_text, outcome_of, with_text

STALE_STEPS = 5
"""This many steps in a row that bring nothing new stop the run."""
INVALID_STEPS = 5
_STEPS_COMPARED = 16
WARNING = (
    "\n\n[You have made this same call before and got this same result. "
    "Do something else or answer, or the run will be stopped.]"
)

_Done = tuple[str, dict[str, Any], str]


def _done(call: ToolCall, result: ToolMessage) -> _Done:
    return call["name"], call["args"], full_text(result).removesuffix(WARNING)


def _recent_steps(messages: Sequence[BaseMessage]) -> list[list[tuple[ToolCall, ToolMessage]]]:
    """The current run's last steps, newest first. A new try or plan may read the same again."""
    steps: list[list[tuple[ToolCall, ToolMessage]]] = []
    results: dict[str | None, ToolMessage] = {}
    for message in reversed(messages):
        if isinstance(message, HumanMessage) or note_of(message) or len(steps) == _STEPS_COMPARED:
            break
        if isinstance(message, ToolMessage):
            results[message.tool_call_id] = message
        elif isinstance(message, AIMessage):
            steps.append([(c, results[c["id"]]) for c in message.tool_calls if c["id"] in results])
    return [step for step in steps if step]


def why_stuck(messages: Sequence[BaseMessage]) -> str | None:
    steps = _recent_steps(messages)
    if len(steps) >= INVALID_STEPS and all(
        outcome_of(result) == "invalid" for step in steps[:INVALID_STEPS] for _, result in step
    ):
        return "invalid_reply"
    done = [[_done(*each) for each in step] for step in steps]
    return "no_progress" if _are_stale(done, STALE_STEPS) else None


def _are_stale(done: list[list[_Done]], newest: int) -> bool:
    return len(done) > newest and all(
        any(each in earlier for earlier in done[position + 1 :])
        for position, step in enumerate(done[:newest])
        for each in step
    )


def warned_if_repeated(call: ToolCall, result: Any, messages: Sequence[BaseMessage]) -> Any:
    """One repeat may be a check. A third time, or a repeat after a stale step, gets a warning."""
    if not isinstance(result, ToolMessage):
        return result
    mine = _done(call, result)
    done = [[_done(*each) for each in step] for step in _recent_steps(messages)]
    times = sum(mine in step for step in done)
    is_circling = times >= 2 or (times and _are_stale(done, 1))
    return with_text(result, result.text + WARNING) if is_circling else result
