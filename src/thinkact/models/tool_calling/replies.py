"""What all protocols share: their input, and the checks that a reply must pass."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.messages.tool import ToolCall, tool_call

from thinkact.errors import ThinkactError
from thinkact.metadata import THOUGHT
from thinkact.models.profiles import BROKEN_REASONS, LENGTH_REASONS, REFUSAL_REASONS, THOUGHT_TAGS
from thinkact.prompts import load_prompts

if TYPE_CHECKING:  # It is slow to import, and `thinkact threads` needs this module.
    from thinkact.models.tool_calling.schemas import ToolSchema

Fault = Literal["invalid_reply", "empty_reply", "refusal", "length"]

PROMPTS = load_prompts("tool_calling")


@dataclass(frozen=True)
class ModelInput:
    """All that a protocol needs to ask the model once."""

    messages: list[BaseMessage]
    tools: list[Any] = field(default_factory=list)
    schemas: dict[str, ToolSchema] = field(default_factory=dict)
    tool_choice: Any = None
    options: dict[str, Any] = field(default_factory=dict)
    with_thoughts: bool = True
    correction: str = ""
    """What was wrong with the last try. It is shown once and never enters the thread."""

    @property
    def must_call(self) -> bool:
        return bool(self.schemas) and self._choice not in (None, False, "auto", "none")

    @property
    def callable(self) -> list[ToolSchema]:
        """The tools that `tool_choice` allows."""
        if self._choice in self.schemas:
            return [self.schemas[self._choice]]
        return [] if self._choice == "none" else list(self.schemas.values())

    @property
    def _choice(self) -> Any:
        """`tool_choice` as a tool's name or a word such as "auto", also from a provider's dict."""
        if not isinstance(choice := self.tool_choice, dict):
            return choice
        fields = choice.get("function") or choice.get("allowed_tools") or choice
        return fields.get("name") or fields.get("mode") or fields.get("type") or "any"

    @property
    def messages_to_send(self) -> list[BaseMessage]:
        return [*self.messages, HumanMessage(self.correction)] if self.correction else self.messages

    def without_tools(self) -> ModelInput:
        return replace(self, tools=[], schemas={}, tool_choice=None)


class Visible(NamedTuple):
    """What may be shown of a reply that is still being written."""

    thought: str = ""
    answer: str = ""


class BadReply(ThinkactError):
    """A reply that is neither whole calls nor a whole answer. The message tells the model why."""

    def __init__(self, message: str, fault: Fault = "invalid_reply", text: str = "") -> None:
        super().__init__(message)
        self.fault = fault
        self.text = text


def unreadable_call(reason: str) -> BadReply:
    return BadReply(PROMPTS["unreadable_call"].format(reason=reason))


def cut_call() -> BadReply:
    return unreadable_call(PROMPTS["call_cut_off"])


def new_call(name: str, arguments: dict[str, Any]) -> ToolCall:
    return tool_call(name=name, args=arguments, id=None)


def finish_reason(reply: AIMessage) -> str:
    metadata = reply.response_metadata
    reason = (metadata.get("incomplete_details") or {}).get("reason")
    keys = ("finish_reason", "stop_reason", "done_reason", "status")
    return str(reason or next((metadata[key] for key in keys if metadata.get(key)), "")).lower()


def was_cut(reply: AIMessage) -> bool:
    return finish_reason(reply) in LENGTH_REASONS


def check_finish_reason(reply: AIMessage) -> None:
    """Raise if the model refused, or if its server gave up on the reply."""
    blocks = [block for block in reply.content if isinstance(block, dict)]
    in_blocks = "".join(block.get("refusal", "") for block in blocks)
    refusal = reply.additional_kwargs.get("refusal") or in_blocks
    if refusal or finish_reason(reply) in REFUSAL_REASONS:
        raise BadReply("The model refused.", "refusal", refusal or reply.text)
    if finish_reason(reply) in BROKEN_REASONS:
        raise BadReply(PROMPTS["broken_reply"])


def check_answer(reply: AIMessage, answer: str) -> None:
    if was_cut(reply):
        raise BadReply(PROMPTS["reply_cut_off"], "length", answer)
    if not answer.strip():
        raise BadReply(PROMPTS["empty_reply"], "empty_reply")


def split_thinking(text: str, may_be_unopened: bool = True) -> Visible:
    """Split off the block in which a reasoning model that is served raw thinks.

    `may_be_unopened` is false where the input's tags are not escaped, as the reply may quote one.
    """
    is_unopened = may_be_unopened and lacks_opening_tag(text)
    start = (with_opening_tag(text) if is_unopened else text).lstrip()
    for opening, closing in THOUGHT_TAGS:
        if start.startswith(opening):
            thought, closed, rest = start.removeprefix(opening).partition(closing)
            thought = thought if closed else without_partial_tag(thought, [closing])
            return Visible(thought.strip(), rest.lstrip())
    return Visible("", text)


def lacks_opening_tag(text: str) -> bool:
    """Whether `text` closes a thought that it never opened, and does not just quote the tag."""
    opening, closing = THOUGHT_TAGS[0]
    before, closed, after = text.partition(closing)
    if not closed or opening in before or before.count("`") % 2:
        return False
    if before.endswith("\n") or after.startswith("\n"):
        return True
    is_quoted = before.rpartition("\n")[2].replace('\\"', "").count('"') % 2
    return not is_quoted and not re.search(r"\w $", before[-2:])


def with_opening_tag(text: str) -> str:
    opening, start = THOUGHT_TAGS[0][0], text.lstrip()
    return text if opening.startswith(start[: len(opening)]) else opening + text


def without_partial_tag(text: str, tags: Sequence[str]) -> str:
    """`text` without the start of a tag at its end, since the rest of that may be on its way."""
    for position in range(max(len(text) - max(map(len, tags)), 0), len(text)):
        if text[position] in "<[" and any(tag.startswith(text[position:]) for tag in tags):
            return text[:position]
    return text


def thought_of(message: BaseMessage) -> str:
    """The thought that a provider sent apart from the text."""
    if thought := THOUGHT.get(message):
        return str(thought)
    blocks = [block for block in message.content if isinstance(block, dict)]
    thoughts = (
        block.get("thinking") or block.get("reasoning") or block.get("summary") or ""
        for block in blocks
        if block.get("type") in ("thinking", "reasoning")
    )
    return "".join(
        thought if isinstance(thought, str) else "".join(part.get("text", "") for part in thought)
        for thought in thoughts
    )


def rewritten(
    reply: AIMessage, *, thought: str = "", answer: str = "", calls: list[ToolCall] | None = None
) -> AIMessage:
    """Make an ordinary message of the calls or the answer that were parsed from `reply`."""
    reasoning = "\n".join(filter(None, (thought_of(reply), "" if calls else thought)))
    return AIMessage(
        thought if calls else answer,
        tool_calls=calls or [],
        additional_kwargs={THOUGHT.name: reasoning} if reasoning else {},
        response_metadata=reply.response_metadata,
    )
