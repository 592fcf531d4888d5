"""Telling a run that is going round in circles from one that is getting somewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.effects.calls import outcome_of
from thinkact.effects.marks import note_of
from thinkact.effects.observations import full_text, with_text

STALE_STEPS = 5
"""This many steps in a row that bring nothing new stop the run."""
INVALID_STEPS = 5
_STEPS_COMPARED = 16
WARNING = (
    "\n\n[You have made this same call before and got this same result. "
    "Do something else or answer, or the run will be stopped.]"
)


@dataclass(eq=False)
class _Done:
    call: ToolCall
    result: ToolMessage

    def __eq__(self, other: Any) -> bool:
        mine, theirs = self.call, other.call
        is_same_call = mine["args"] == theirs["args"] and mine["name"] == theirs["name"]
        return bool(is_same_call and self.text == other.text)

    @property
    def text(self) -> str:
        return full_text(self.result).removesuffix(WARNING)


def _recent_steps(messages: Sequence[BaseMessage]) -> list[list[_Done]]:
    """The current run's last steps, newest first. A new try or plan may read the same again."""
    steps: list[list[_Done]] = []
    results: dict[str | None, ToolMessage] = {}
    for message in reversed(messages):
        if message.type == "human" or note_of(message) or len(steps) == _STEPS_COMPARED:
            break
        if message.type == "tool":
            result = cast(ToolMessage, message)
            results[result.tool_call_id] = result
        elif isinstance(message, AIMessage):
            calls = (each for each in message.tool_calls if each["id"] in results)
            steps.append([_Done(each, results[each["id"]]) for each in calls])
    return [step for step in steps if step]


def why_stuck(messages: Sequence[BaseMessage]) -> str | None:
    steps = _recent_steps(messages)
    if len(steps) >= INVALID_STEPS and all(
        outcome_of(each.result) == "invalid" for step in steps[:INVALID_STEPS] for each in step
    ):
        return "invalid_reply"
    return "no_progress" if _are_stale(steps, STALE_STEPS) else None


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
    mine, done = _Done(call, result), _recent_steps(messages)
    times = sum(mine in step for step in done)
    is_circling = times >= 2 or (times and _are_stale(done, 1))
    return with_text(result, result.text + WARNING) if is_circling else result
