"""Reading a thread's calls, and what became of them. Quick to import, for `thinkact threads`."""

from collections.abc import Sequence
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.effects.marks import NESTED

Outcome = Literal["success", "error", "invalid", "rejected", "skipped", "unknown"]

OUTCOME = "outcome"
EDITED = "edited_arguments"


def outcome_of(result: ToolMessage) -> Outcome:
    outcome: Outcome = result.response_metadata.get(OUTCOME, result.status)
    return outcome


def calls_in(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """Each call as it ran, with its outcome, and with those of an agent that it called."""
    results = {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}
    calls = []
    for call in (call for each in messages for call in getattr(each, "tool_calls", ())):
        result = results.get(call["id"] or "")
        about = result.response_metadata if result else {}
        calls.append(
            {
                "call_id": call["id"],
                "tool": call["name"],
                "arguments": about.get(EDITED, call["args"]),
                "status": outcome_of(result) if result else "pending",
                "result": str(result.text) if result else None,
                **({"calls": about[NESTED]["calls"]} if NESTED in about else {}),
            }
        )
    return calls


def open_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    answered = {each.tool_call_id for each in messages if isinstance(each, ToolMessage)}
    calls = (call for each in messages if isinstance(each, AIMessage) for call in each.tool_calls)
    return [call for call in calls if call["id"] not in answered]
