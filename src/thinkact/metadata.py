"""Every key that thinkact stores in a message. They are part of the journal's format.

Add keys freely, but never rename one or change its meaning.
"""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypedDict, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

T = TypeVar("T")
Outcome = Literal["success", "error", "invalid", "rejected", "skipped", "unknown"]


@dataclass(frozen=True)
class Key(Generic[T]):
    name: str
    place: Literal["response_metadata", "additional_kwargs"] = "response_metadata"

    def get(self, message: BaseMessage | None) -> T | None:
        value: T | None = getattr(message, self.place).get(self.name) if message else None
        return value

    def set(self, message: BaseMessage, value: T) -> None:
        # A new dict, since a copy of a message shares the old one.
        setattr(message, self.place, {**getattr(message, self.place), self.name: value})

    def remove(self, message: BaseMessage) -> None:
        stored = getattr(message, self.place)
        setattr(message, self.place, {key: stored[key] for key in stored if key != self.name})


class PatternData(TypedDict, total=False):
    """All that a pattern needs to go on from a message."""

    node: str
    """The graph's node that wrote it. A fork goes on from there."""
    note: str
    """The heading of a plan, a lesson or the like: a reply that is neither calls nor the answer."""
    reply: dict[str, Any] | None
    """The model's own reply if the pattern rewrote it, or None if no model was asked."""
    ending: str
    """The stop reason, if the pattern ends the run with something other than an answer."""
    round: int
    """Which attempt, or which revision of the plan, made these calls."""
    answer: str
    """Of one sample in a vote."""
    steps: list[Any]
    """The items of a plan."""
    step: str
    """The item of the plan that this note reports on."""
    numbers: dict[str, int]
    """The number of each call in a ReWOO plan, by the call's id."""


class SubagentReport(TypedDict):
    usage: dict[str, Any]
    calls: list[dict[str, Any]]


class SubagentEvidence(TypedDict):
    readings: list[dict[str, Any]]
    writes: list[dict[str, Any]]


# On a user's message, in a request of the guided loop.
IS_FILE = Key[bool]("is_file")
"""It holds an attached file, and not the user's own words."""

# On a user's message, in a graph that is not thinkact's agent.
INLINED_FILES = Key[dict[str, dict[str, Any]]]("inlined_files")
"""The blocks of the text files that stand in its content as plain text, by their index there."""

# On a reply of the model.
USAGE = Key[dict[str, Any]]("thinkact")
"""The run's id, what it has used so far, and its stop reason: the fields of `Usage`."""
PATTERN = Key[PatternData]("pattern")
VIEW = Key[dict[str, Any]]("view")
"""What the model sees of the thread from this reply on: the fields of `View`."""
FAULT = Key[str]("fault")
"""Why it is no whole answer. Only the user's middleware sees this key."""
TOKEN_SCALE = Key[float]("token_scale")
"""By how much the server's count of tokens exceeded our estimate."""
WRITTEN_BY = Key[str]("written_by")
"""The provider and the model. Another one is not sent this reply's signed thoughts."""
DROPS_EARLIER_THOUGHTS = Key[bool]("drops_earlier_thoughts")
"""The provider refused the signed thoughts before this reply, so they are not sent again."""
CONDITION = Key[dict[str, Any]]("condition")
"""The condition that the guided loop found in the request: the fields of `Condition`."""
MEMORIES = Key[list[str]]("memories")
"""On a run's first reply: the user's memories that the model is shown throughout that run."""
THOUGHT = Key[str]("reasoning_content", "additional_kwargs")
ECHO = Key[dict[str, Any]]("echo", "additional_kwargs")
"""Fields of the provider's reply that it wants sent back."""
# "outline" and "planned_tools", in additional_kwargs, are in older threads. Nothing reads them.

# On any message that holds a model's words.
GIVEN_ADDRESSES = Key[list[str]]("given_addresses")
"""The email addresses that it passes on from a user or a tool. No other in its text counts."""

# On a tool's result.
OUTCOME = Key[Outcome]("outcome")
"""Only if it is neither "success" nor "error", which the message's status tells."""
EDITED_ARGUMENTS = Key[dict[str, Any]]("edited_arguments")
"""The arguments that ran, if a person changed them."""
FULL_TEXT = Key[str]("full_text")
"""All of a result of which the model is shown a part."""
NOTE_BEFORE = Key[str]("note_before")
NOTE_AFTER = Key[str]("note_after")
"""What thinkact added around the tool's own text."""
IS_PLACEHOLDER = Key[bool]("is_placeholder")
"""The call took effect, but the text only says so: the tool's own result is not known."""
WAS_SLOW = Key[bool]("was_slow")
"""The tool is a read, and took about a second or more."""
SUBAGENT = Key[SubagentReport]("nested")
"""What an agent that ran as a tool used, and the calls that it made."""
SUBAGENT_EVIDENCE = Key[SubagentEvidence]("evidence")
"""Where it read its answer's values, and what it wrote: the fields of `Reading` and `Write`."""
SUBAGENT_OUTPUTS = Key[dict[str, Any]]("outputs")
"""The files, queries and notes of its calls: the fields of `Outputs`."""


def full_text(result: ToolMessage) -> str:
    """All of a result, unless the part that is shown was edited since, as by a redaction."""
    text, whole = str(result.text), FULL_TEXT.get(result)
    if not whole:
        return text
    own = text.removeprefix(NOTE_BEFORE.get(result) or "").removesuffix(
        NOTE_AFTER.get(result) or ""
    )
    # The last line of an excerpt names the call, for `read_result`.
    shown, _, last_line = own.rpartition("\n")
    return whole if whole.startswith(shown) and result.tool_call_id in last_line else text


def pattern_data(message: BaseMessage | None) -> PatternData:
    return PATTERN.get(message) or {}


def note_heading(message: BaseMessage | None) -> str | None:
    return pattern_data(message).get("note")


def is_written_by_pattern(message: BaseMessage) -> bool:
    """Whether a pattern wrote it without asking the model."""
    return pattern_data(message).get("reply", "") is None


def stop_reason_of(message: BaseMessage) -> str | None:
    """The stop reason, if the run ended with this reply."""
    if not isinstance(message, AIMessage):
        return None
    # A structured answer has a call and a plan has none, so the calls alone cannot tell.
    if usage := USAGE.get(message):
        return usage.get("stop_reason")
    return None if message.tool_calls else "answered"
