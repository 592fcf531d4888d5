"""Names of tools and ids of calls, in a form that the server takes. The thread keeps its own."""

import re
import secrets
import string
from hashlib import sha256
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from thinkact.text import tool_name

# The content blocks that repeat a call, and the key under which each holds its id.
CALL_BLOCKS = {"tool_use": "id", "tool_call": "id", "function_call": "call_id"}
_VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def new_call_id() -> str:
    # Nine letters and digits: the only form that every provider takes.
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


def sendable_name(name: str) -> str:
    """`name`, or a stand-in for it that every provider takes and no other name has."""
    if _VALID_NAME.fullmatch(name):
        return name
    readable = re.sub(r"^[^A-Za-z]+", "", tool_name(name))[:54] or "tool"
    return f"{readable}_{_digest(name)}"


def with_sendable_identifiers(message: BaseMessage, id_pattern: str) -> BaseMessage:
    """Replace the names and ids that the server would refuse, as in a thread from elsewhere."""

    def sendable_id(call_id: str | None) -> str:
        return call_id if call_id and re.fullmatch(id_pattern, call_id) else _digest(call_id or "")

    if message.name and (name := sendable_name(message.name)) != message.name:
        message = message.model_copy(update={"name": name})
    if isinstance(message, ToolMessage):
        call_id = sendable_id(message.tool_call_id)
        if call_id != message.tool_call_id:
            return message.model_copy(update={"tool_call_id": call_id})
    elif isinstance(message, AIMessage):
        calls = [
            {**call, "name": sendable_name(call["name"]), "id": sendable_id(call["id"])}
            for call in message.tool_calls
        ]
        if calls != message.tool_calls:
            return with_calls(message, calls)
    return message


def with_calls(message: AIMessage, calls: list[Any]) -> AIMessage:
    """A copy with other calls, and without the content blocks that repeat the old ones."""
    content = message.content
    if not isinstance(content, str):
        content = [b for b in content if isinstance(b, str) or b.get("type") not in CALL_BLOCKS]
    return message.model_copy(update={"tool_calls": calls, "content": content or ""})


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:9]
