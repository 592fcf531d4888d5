"""What clients send and get, for validation and for OpenAPI."""

from typing import Annotated, Any, Literal

from fastapi import Path, Query
from pydantic import BaseModel, Field

from thinkact.errors import SetupError
from thinkact.journal.contract import FileUse
from thinkact.provenance.source import Source
from thinkact.runs.result import Status

NO_USER_MESSAGE = "The last of `messages` must be the user's, and have text."
# A browser would fold an id made only of points into the path around it.
_THREAD_ID = r"^\.*[^/.\x00-\x1f][^/\x00-\x1f]*$"
ThreadId = Annotated[str, Field(max_length=200, pattern=_THREAD_ID)]
ThreadName = Annotated[str, Path(max_length=400)]
NewThreadName = Annotated[str, Path(max_length=200, pattern=_THREAD_ID)]
Number = Annotated[int, Path(ge=0, lt=2**63)]
Limit = Annotated[int, Query(ge=1, le=200)]
Offset = Annotated[int, Query(ge=0, lt=2**31, alias="cursor")]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,12}\.[0-9]{1,9}-[0-9]{1,18}$")]


class _Strict(BaseModel, extra="forbid"):
    """Refuses an unknown field, so that nobody thinks that it had an effect."""


class NewRun(_Strict):
    message: str = Field(min_length=1)


class NextRun(NewRun):
    rejects: list[str] | None = Field(
        None,
        description="The ids of the waiting calls that the user has seen, which the message "
        "rejects. While any other call waits, it stays queued. Default: those that wait now.",
    )


class Decision(_Strict):
    type: Literal["approve", "edit", "reject", "done", "retry"]
    arguments: dict[str, Any] | None = Field(None, description="All of them, for an edit.")
    reason: str | None = Field(None, description="For the model.")
    result: str | None = Field(None, description="What a call that is done gave.")
    question: str | None = Field(None, description="Binds it to one entry of the inbox.")


class Decisions(_Strict):
    decisions: dict[str, Decision] = Field(
        min_length=1, description="By call id, or by `question`, which binds them to it."
    )
    reason: str | None = Field(None, description="For each rejection that gives none.")


class NewFork(_Strict):
    at: int | None = Field(None, ge=0, description="The last step to keep.")
    thread: ThreadId | None = None
    message: str | None = Field(None, description="Replaces that step's user message.")
    result: str | None = Field(None, description="Replaces that step's tool result.")
    arguments: dict[str, Any] | None = Field(None, description="Replaces those of its call.")
    call_id: str | None = Field(None, description="Which of its calls.")


class Pending(BaseModel):
    call_id: str
    tool: str
    arguments: dict[str, Any]
    reason: Literal["approval", "unknown_outcome", "repeat"]
    why: str | None = Field(None, description="Why a call in a fork may be a repeat.")
    sources: list[Source] = Field([], description="Where each destination and figure came from.")
    files: list[FileUse] = Field([], description="What it attaches, creates or overwrites.")


class Call(BaseModel):
    call_id: str
    tool: str
    arguments: dict[str, Any]
    status: str
    result: str | None
    calls: list["Call"] = Field([], description="Those of a program, or of a subagent.")


class Usage(BaseModel):
    model_calls: int
    input_tokens: int
    output_tokens: int


class Thread(BaseModel):
    """A thread's latest run."""

    thread: str
    status: Status
    stop_reason: str | None
    answer: str | None
    pending: list[Pending]
    calls: list[Call]
    usage: Usage
    notes: list[str] = Field([], description="What a reader of its figures must know.")
    queued: list[str] = Field([], description="Accepted messages that have not begun.")
    error: str | None = None


class Page(BaseModel):
    items: list[dict[str, Any]]
    next: str | None = Field(description="The cursor of the next page.")


class Problem(BaseModel):
    detail: str
    call_id: str | None = Field(None, description="The call whose decision was refused.")


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[dict[str, Any]] | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """The model, tools and sampling are the server's own, so those fields are ignored."""

    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None


def text_of(content: Any) -> str:
    """Read a message's text. Any other part is refused: it could name a file or URL to fetch."""
    if not isinstance(content, list):
        return content or ""
    if any(part.get("type") != "text" or not isinstance(part.get("text"), str) for part in content):
        raise SetupError("This server takes only text, without images or files.")
    return "\n".join(part["text"] for part in content)
