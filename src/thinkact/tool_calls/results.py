"""The messages that tell the model what became of a call."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import ToolException
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from thinkact import metadata
from thinkact.context import current_context
from thinkact.journal.contract import LedgerEntry
from thinkact.metadata import Outcome
from thinkact.prompts import load_prompts
from thinkact.text import sendable, shorten, without_secrets

TEXTS = load_prompts("tool_results")
HAS_APPROVERS = "has_approvers"
"""Set in the requests of a server with approvers, where a thread's user decides nothing."""
_MAX_NOTE_CHARS = 2000


def decision_text(name: str, **fields: str) -> str:
    """One of `TEXTS` that says who has decided."""
    request, user = current_context().queued_request, current_context().user
    # Without a request, the command is running. If the thread has a user, another person decides.
    is_by_another = request.work.get(HAS_APPROVERS) if request else user
    who = "the approver" if is_by_another else "the user"
    return TEXTS[name].format(who=who, Who=who.capitalize(), **fields)


def tool_result(call_id: str | None, tool: str, outcome: Outcome, text: str) -> ToolMessage:
    return ToolMessage(
        sendable(text),
        id=f"result-{call_id}",
        name=tool,
        tool_call_id=call_id or "",
        status="success" if outcome in ("success", "skipped") else "error",
        response_metadata={}
        if outcome in ("success", "error")
        else {metadata.OUTCOME.name: outcome},
    )


def result_for(entry: LedgerEntry, outcome: Outcome, text: str) -> ToolMessage:
    """A message of ours in place of the tool's own result."""
    result = tool_result(entry.call_id, entry.tool, outcome, text)
    if outcome == "success":
        metadata.IS_PLACEHOLDER.set(result, True)
    return _with_edit_note(result, entry)


def error_text(error: BaseException) -> str:
    kind = "" if isinstance(error, ToolException) else f"{type(error).__name__}: "
    return f"Error: {kind}{without_secrets(shorten(str(error), _MAX_NOTE_CHARS))}".rstrip(": ")


def as_json_text(value: Any) -> Any:
    """A function's value in a form that a program can read back.

    LangChain would take a list of strings for blocks of one text, and write a model as its repr.
    """
    items = value if isinstance(value, list) else [value]
    if isinstance(value, str | Iterator) or any(isinstance(i, ToolOutputMixin) for i in items):
        return value
    return json.dumps(to_jsonable_python(value, serialize_unknown=True), ensure_ascii=False)


def excerpt(text: str, call_id: str, size: int, offset: int = 0) -> str:
    """Part of a result, with a note of its size and of how to read the rest."""
    if not offset and len(text) <= size:
        return text
    end = min(offset + size, len(text))
    note = TEXTS["excerpt"].format(start=offset, end=end, size=len(text))
    if end < len(text):
        note += " " + TEXTS["more"].format(call_id=call_id, end=end)
    return f"{text[offset:end]}\n[{note}]"


def map_result(result: Any, call_id: str, change: Callable[[ToolMessage], ToolMessage]) -> Any:
    """Apply `change` to the call's message, which may be in a `Command` or a list."""
    if isinstance(result, list):
        return [map_result(item, call_id, change) for item in result]
    if isinstance(result, Command) and isinstance(result.update, dict):
        if not isinstance(messages := result.update.get("messages"), list):
            return result
        update = {**result.update, "messages": map_result(messages, call_id, change)}
        return replace(result, update=update)
    is_own = isinstance(result, ToolMessage) and result.tool_call_id == call_id
    return change(result) if is_own else result


def for_thread(result: Any, entry: LedgerEntry, size: int) -> Any:
    """Clean a tool's result, cut it to `size` characters, and note any edit of its arguments."""

    def prepare(message: ToolMessage) -> ToolMessage:
        content = sendable(message.content) or TEXTS["empty"]
        message_id = message.id or f"result-{entry.call_id}"
        message = message.model_copy(update={"content": content, "id": message_id})
        return _with_edit_note(cut_to(size, message), entry)

    return map_result(result, entry.call_id, prepare)


def cut_to(size: int, result: ToolMessage) -> ToolMessage:
    """Show the start of a long result, and keep all of it for `read_result`."""
    note = metadata.NOTE_BEFORE.get(result) or ""
    if not result.text.startswith(note):
        note = ""  # A middleware has redacted it, so it must not come back.
    text = str(result.text).removeprefix(note)
    if len(text) <= size:
        return result
    result = with_text(result, note + excerpt(text, result.tool_call_id, size))
    metadata.FULL_TEXT.set(result, text)
    return result


def uncut(result: ToolMessage) -> ToolMessage:
    if not metadata.FULL_TEXT.get(result):
        return result
    result = with_text(
        result, (metadata.NOTE_BEFORE.get(result) or "") + metadata.full_text(result)
    )
    metadata.FULL_TEXT.remove(result)
    return result


def _with_edit_note(result: ToolMessage, entry: LedgerEntry) -> ToolMessage:
    if not entry.is_edited:
        return result
    arguments = json.dumps(entry.arguments, ensure_ascii=False, default=str)
    note = decision_text("edited", arguments=shorten(arguments, _MAX_NOTE_CHARS)) + "\n"
    result = with_text(result, note + result.text)
    metadata.EDITED_ARGUMENTS.set(result, entry.arguments)
    metadata.NOTE_BEFORE.set(result, note)
    return result


def non_text_blocks(result: ToolMessage) -> list[dict[str, Any]]:
    """The blocks that are not text, such as images."""
    blocks = [] if isinstance(result.content, str) else result.content
    return [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]


def with_text(result: ToolMessage, text: str) -> ToolMessage:
    """A copy with another text. Images and other blocks stay."""
    others = non_text_blocks(result)
    content = [{"type": "text", "text": text}, *others] if others else text
    return result.model_copy(update={"content": content})
