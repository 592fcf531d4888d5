"""The email addresses that a user or a tool has given, as against those that a model wrote."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from thinkact.metadata import GIVEN_ADDRESSES

_ADDRESS = re.compile(r"(?<![\w.+-])[\w+-][\w.+'-]{0,63}@[\w-]+(?:\.[\w-]+)*", re.ASCII)


def is_address(text: str) -> bool:
    return bool(_ADDRESS.fullmatch(text))


def given_addresses(messages: Sequence[BaseMessage]) -> list[str]:
    found: list[str] = []
    arguments: dict[str | None, Any] = {}
    for message in messages:
        recorded = GIVEN_ADDRESSES.get(message)
        if isinstance(message, AIMessage):
            for call in message.tool_calls:
                arguments[call["id"]] = call["args"]
            found += recorded or ()
        elif recorded is not None:
            found += recorded
        elif type(message.content) is str and "@" not in message.content:
            continue  # Far quicker than the pattern, and a whole thread may pass here.
        elif isinstance(message, ToolMessage) and message.status == "error":
            # An error often quotes the call.
            quoted = _ADDRESS.findall(str(arguments.get(message.tool_call_id)))
            found += (
                address for address in _ADDRESS.findall(message.text) if address not in quoted
            )
        else:
            found += _ADDRESS.findall(message.text)
    return list(dict.fromkeys(found))


def address_metadata(messages: Sequence[BaseMessage]) -> dict[str, Any]:
    """Metadata under which a message gives the addresses of `messages`, and none of its own."""
    return {GIVEN_ADDRESSES.name: given_addresses(messages)}
