"""Converting each message to a client's format once, and not again at every step."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from thinkact.context import current_context


@dataclass
class _LastRequest:
    messages: list[BaseMessage] = field(default_factory=list)
    """Held, so that no other object gets one of their ids."""
    converted: dict[int, Any] = field(default_factory=dict)
    """By the id of the message's object."""


def converted_once(
    format_key: Hashable,
    convert: Callable[[Sequence[BaseMessage]], list[Any]],
    messages: Sequence[BaseMessage],
) -> list[Any]:
    """`convert(messages)`, leaving out of that call those that the run's last request had."""
    if (prompt_info := current_context().prompt_info) is None:
        return convert(messages)
    with prompt_info.cache.using(format_key, _LastRequest) as last:
        known, ids = last.converted, list(map(id, messages))
        new = [message for key, message in zip(ids, messages, strict=True) if key not in known]
        known.update(zip(map(id, new), convert(new), strict=True))
        converted = list(map(known.__getitem__, ids))
        last.messages, last.converted = list(messages), dict(zip(ids, converted, strict=True))
        return converted
