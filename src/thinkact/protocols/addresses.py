"""The email addresses that a user or a tool has given, as against those that a model wrote."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

ADDRESSES = "given_addresses"
"""In the metadata of a message that holds a model's words: the addresses that it stands for."""
_ADDRESS = re.compile(r"(?<![\w.+-])[\w+-][\w.+'-]{0,63}@[\w-]+(?:\.[\w-]+)*", re.ASCII)


def is_address(text: str) -> bool:
    return bool(_ADDRESS.fullmatch(text))


def given_addresses(messages: Sequence[BaseMessage]) -> list[str]:
    found: list[str] = []
    arguments: dict[str | None, Any] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            arguments |= {call["id"]: call["args"] for call in message.tool_calls}
        if ADDRESSES in message.response_metadata or isinstance(message, AIMessage):
            found += message.response_metadata.get(ADDRESSES, ())
        elif isinstance(message, ToolMessage) and message.status == "error":
            # An error often quotes the call.
            asked = _ADDRESS.findall(str(arguments.get(message.tool_call_id)))
            found += (each for each in _ADDRESS.findall(message.text) if each not in asked)
        else:
            found += _ADDRESS.findall(message.text)
    return list(dict.fromkeys(found))


def vouching_for(messages: Sequence[BaseMessage]) -> dict[str, Any]:
    """Metadata under which a message gives the addresses of `messages`, and none of its own."""
    return {ADDRESSES: given_addresses(messages)}
