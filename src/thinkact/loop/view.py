"""The part of a thread that the model sees. It changes only at a compaction."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolMessage

from thinkact.effects.observations import FULL_TEXT, excerpt, full_text
from thinkact.growth import Memos, Snapshot
from thinkact.protocols.addresses import vouching_for
from thinkact.protocols.usage import prompt_tokens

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
    def latest(cls, messages: Sequence[BaseMessage]) -> "View | None":
        for message in reversed(messages):
            if stored := message.response_metadata.get(VIEW):
                return cls(
                    **{each.name: stored[each.name] for each in fields(cls) if each.name in stored}
                )
        return None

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


@dataclass
class Shown:
    """A view's messages. Between compactions, only the thread's new ones are looked at."""

    view: View = View()
    messages: list[BaseMessage] = field(default_factory=list)
    tokens: int = 0
    is_partial: bool = False
    """Whether there is more to read than is shown."""
    holds_system: bool = False
    stored: View = View()
    """The latest view that the thread holds."""
    memos: Memos = field(default_factory=Memos)
    """Of those that are handed these messages."""
    _thread: Snapshot = field(default_factory=Snapshot)

    def follow(self, thread: Sequence[BaseMessage]) -> None:
        known = len(self._thread.messages)
        known = known if self._thread.advance(thread) == known else 0
        self.stored = View.latest(thread[known:]) or (self.stored if known else View())
        if known and self.view == self.stored:
            self._add(thread[known:])
        else:
            self.change_to(self.stored, thread)

    def change_to(self, view: View, thread: Sequence[BaseMessage]) -> None:
        self.view, self.messages, self.tokens, self.is_partial = view, [], 0, view != View()
        self.memos, self.holds_system = Memos(), False
        self._add(view.of(thread))

    def _add(self, new: Sequence[BaseMessage]) -> None:
        self.messages = [*self.messages, *new]
        self.tokens += prompt_tokens(new)
        self.holds_system |= any(each.type == "system" for each in new)
        self.is_partial |= any(FULL_TEXT in each.response_metadata for each in new)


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
