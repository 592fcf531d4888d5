"""The part of a thread that the model sees. It changes only at a compaction."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolMessage

from thinkact.incremental import MessageSnapshot, StepCache
from thinkact.metadata import FULL_TEXT, VIEW, full_text
from thinkact.models.tokens import prompt_tokens
from thinkact.models.tool_calling.addresses import address_metadata
from thinkact.prompts import load_prompts
from thinkact.tool_calls.results import excerpt

SHRUNK_CHARS = 200


@dataclass(frozen=True)
class View:
    """Which messages are summarised or shortened, by their ids.

    It is stored in the first reply that was made with it.
    """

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
            if stored := VIEW.get(message):
                return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})
        return None

    def stored(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value}

    def apply(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        start = position(messages, self.starts_at)
        shrunk = position(messages, self.shrunk_until)
        capped = position(messages, self.capped_through) if self.capped_through else -1
        seen: list[BaseMessage] = [m for m in messages[:start] if isinstance(m, SystemMessage)]
        if start:
            earlier = "\n\n".join(filter(None, (self.summary, self.unsummarised)))
            text = load_prompts("agent")["summary"].format(summary=earlier)
            seen.append(HumanMessage(text, response_metadata=address_metadata(messages[:start])))
            seen += [m for m in messages[:start] if self.task and m.id == self.task]
        for index in range(start, len(messages)):
            size = SHRUNK_CHARS if index < shrunk else self.cap if index <= capped else 0
            seen.append(shrunk_to(size, messages[index]) if size else messages[index])
        return seen


@dataclass
class VisibleMessages:
    """A view's messages. Between compactions, only the thread's new ones are looked at."""

    view: View = View()
    messages: list[BaseMessage] = field(default_factory=list)
    tokens: int = 0
    is_partial: bool = False
    """Whether there is more to read than is shown."""
    has_system_message: bool = False
    stored_view: View = View()
    """The latest view that the thread holds."""
    cache: StepCache = field(default_factory=StepCache)
    """For the code that is handed these messages. It is dropped when an earlier one changes."""
    _thread: MessageSnapshot = field(default_factory=MessageSnapshot)

    def follow(self, thread: Sequence[BaseMessage]) -> None:
        known = len(self._thread.messages)
        known = known if known and self._thread.advance(thread) == known else 0
        self.stored_view = View.latest(thread[known:]) or (self.stored_view if known else View())
        if known and self.view == self.stored_view:
            self._add(thread[known:])
        else:
            self.change_to(self.stored_view, thread)

    def change_to(self, view: View, thread: Sequence[BaseMessage]) -> None:
        self.view, self.messages, self.tokens, self.is_partial = view, [], 0, view != View()
        self.cache, self.has_system_message = StepCache(), False
        self._thread = MessageSnapshot(hidden=position(thread, view.starts_at))
        self._thread.advance(thread)
        self._add(view.apply(thread))

    def _add(self, new: Sequence[BaseMessage]) -> None:
        self.messages = [*self.messages, *new]
        self.tokens += prompt_tokens(new)
        self.has_system_message |= any(message.type == "system" for message in new)
        self.is_partial |= any(map(FULL_TEXT.get, new))


def position(messages: Sequence[BaseMessage], message_id: str | None) -> int:
    """A message's index, or 0 if it is gone, so that a view never hides more than it meant to."""
    indexes = range(len(messages) - 1, -1, -1) if message_id else ()
    return next((index for index in indexes if messages[index].id == message_id), 0)


def shrunk_to(size: int, message: BaseMessage) -> BaseMessage:
    if not isinstance(message, ToolMessage):
        return message
    short = excerpt(full_text(message), message.tool_call_id, size)
    if isinstance(message.content, str) and len(short) >= len(message.content):
        return message
    return message.model_copy(update={"content": short})
