"""The part of a thread that the model sees. It changes only at a compaction."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolMessage

from thinkact.effects.observations import excerpt, full_text
from thinkact.protocols.addresses import vouching_for

VIEW = "view"
SHRUNK_CHARS = 200


@dataclass(frozen=True)
class View:
    """Kept in the metadata of the first reply that was made with it. Messages go by their ids."""

    starts_at: str | None = None
    task: str | None = None
    """The user's request, which stays although it comes before `starts_at`."""
    summary: str = ""
    summarised_until: str | None = None
    """Lags behind `starts_at` after the summariser has failed, until it catches up."""
    unsummarised: str = ""
    shrunk_until: str | None = None
    capped_through: str | None = None
    cap: int = 0
    """Characters for each of the newest results, when even those alone are too long."""
    learned_budget: int | None = None
    learned_for: str | None = None

    @classmethod
    def latest(cls, messages: Sequence[BaseMessage]) -> "View":
        for message in reversed(messages):
            if stored := message.response_metadata.get(VIEW):
                return cls(
                    **{each.name: stored[each.name] for each in fields(cls) if each.name in stored}
                )
        return cls()

    def stored(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value}

    def of(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        start = position(messages, self.starts_at)
        shrunk = position(messages, self.shrunk_until)
        capped = position(messages, self.capped_through) if self.capped_through else -1
        seen: list[BaseMessage] = [m for m in messages[:start] if isinstance(m, SystemMessage)]
        if start:
            earlier = "\n\n".join(filter(None, (self.summary, self.unsummarised)))
            told = f"[What has happened so far in this conversation]\n{earlier}"
            seen.append(HumanMessage(told, response_metadata=vouching_for(messages[:start])))
            seen += [each for each in messages[:start] if self.task and each.id == self.task]
        for index in range(start, len(messages)):
            size = SHRUNK_CHARS if index < shrunk else self.cap if index <= capped else 0
            seen.append(shrunk_to(size, messages[index]) if size else messages[index])
        return seen


def position(messages: Sequence[BaseMessage], message_id: str | None) -> int:
    """0 for a message that is gone, so that a view never hides more than it meant to."""
    indexes = range(len(messages) - 1, -1, -1) if message_id else ()
    return next((index for index in indexes if messages[index].id == message_id), 0)


def shrunk_to(size: int, message: BaseMessage) -> BaseMessage:
    if not isinstance(message, ToolMessage):
        return message
    short = excerpt(full_text(message), message.tool_call_id, size)
    if isinstance(message.content, str) and len(short) >= len(message.content):
        return message
    return message.model_copy(update={"content": short})
