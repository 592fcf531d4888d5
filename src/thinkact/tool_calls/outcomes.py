"""Reading a thread's calls, and what became of them. Quick to import, for `thinkact threads`."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ToolCall,
    ToolMessage,
    get_notification_metadata,
)

from thinkact import metadata
from thinkact.metadata import Outcome


def messages_in(state: Any) -> Sequence[BaseMessage]:
    """The messages of a graph's state, which may be a list, a dict or an object."""
    if isinstance(state, list):
        return state
    return state.get("messages", []) if isinstance(state, dict) else getattr(state, "messages", [])


def outcome_of(result: ToolMessage) -> Outcome:
    # LangChain's HumanInTheLoopMiddleware gives a rejected call the status of an error.
    match get_notification_metadata(result):
        case {"source": "hitl_interrupt_decision", "data": {"decision": "reject"}}:
            return "rejected"
    return metadata.OUTCOME.get(result) or result.status


def own_text(result: ToolMessage) -> str:
    """All that the tool returned, without the notes that thinkact added."""
    before, after = metadata.NOTE_BEFORE.get(result), metadata.NOTE_AFTER.get(result)
    return metadata.full_text(result).removeprefix(before or "").removesuffix(after or "")


def calls_in(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """Each call as it ran, with its outcome, and with the calls of a subagent."""
    results = {m.tool_call_id: m for m in messages if isinstance(m, ToolMessage)}
    calls = []
    for call in (call for message in messages for call in getattr(message, "tool_calls", ())):
        result = results.get(call["id"] or "")
        edited, subagent = metadata.EDITED_ARGUMENTS.get(result), metadata.SUBAGENT.get(result)
        calls.append(
            {
                "call_id": call["id"],
                "tool": call["name"],
                "arguments": call["args"] if edited is None else edited,
                "status": outcome_of(result) if result else "pending",
                "result": str(result.text) if result else None,
                **({} if edited is None else {"edited": True}),
                **({"calls": subagent["calls"]} if subagent else {}),
            }
        )
    return calls


def with_subagent_calls(calls: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Flatten the result of `calls_in`."""
    return [flat for call in calls for flat in (call, *with_subagent_calls(call.get("calls", ())))]


def open_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    """The calls that have no result."""
    answered = {m.tool_call_id for m in messages if isinstance(m, ToolMessage)}
    calls = (call for m in messages if isinstance(m, AIMessage) for call in m.tool_calls)
    return [call for call in calls if call["id"] not in answered]


def results_in(value: Any) -> list[ToolMessage]:
    """The tools' messages in a message, a `Command`, or a list of those."""
    if isinstance(value, ToolMessage):
        return [value]
    if isinstance(value, list | tuple):
        return [result for item in value for result in results_in(item)]
    update = getattr(value, "update", None)
    return results_in(update.get("messages")) if isinstance(update, dict) else []


def latest_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    return next((m.tool_calls for m in reversed(messages) if isinstance(m, AIMessage)), [])
