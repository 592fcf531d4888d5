"""What the loop, the patterns and nested agents note in a message's metadata."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

STAMP = "thinkact"
"""The run, and what it has used."""
PATTERN = "pattern"
"""The pattern's node that wrote the message, and all that the pattern needs to go on from it."""
NESTED = "nested"
"""On the result of an agent that ran as a tool: what it used, and the calls that it made."""


def mark_of(message: BaseMessage | None) -> dict[str, Any]:
    mark: dict[str, Any] = message.response_metadata.get(PATTERN, {}) if message else {}
    return mark


def note_of(message: BaseMessage | None) -> str | None:
    """The heading of a plan, a lesson or the like: a reply that is neither calls nor the answer."""
    return mark_of(message).get("note")


def is_patterns_own(message: BaseMessage) -> bool:
    """Whether a pattern wrote it without asking the model."""
    return mark_of(message).get("reply", "") is None


def ending_of(message: BaseMessage) -> str | None:
    """The stop reason, if the run ended with this reply."""
    if not isinstance(message, AIMessage):
        return None
    # A structured answer is a call, and a plan is none. Only the stamp tells what they are.
    if stamp := message.response_metadata.get(STAMP):
        reason: str | None = stamp.get("stop_reason")
        return reason
    return None if message.tool_calls else "answered"
