"""What clients send and get, for validation and for OpenAPI."""

from typing import Annotated, Any, Literal

from fastapi import Path, Query
from pydantic import BaseModel, Field

from thinkact.journal.contract import FileUse
from thinkact.provenance.source import Source
from thinkact.runs.result import Status
from thinkact.server.content import read_content

NO_USER_MESSAGE = "The last of `messages` must be the user's, and not be empty."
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
    message: Annotated[str, Field(min_length=1)] | list[dict[str, Any]] = Field(
        description="Text, or content blocks in LangChain's or OpenAI's form."
    )
    context: dict[str, Any] | None = Field(
        None, description="For the graph's `context_schema`. Default: the thread's last one."
    )

    def as_messages(self) -> list[dict[str, Any]]:
        return [{"role": "user", "content": read_content(self.message)}]


class NextRun(NewRun):
    rejects: list[str] | None = Field(
        None,
        description="The ids of the waiting calls that the user has seen, which the message "
        "rejects. While any other call waits, it stays queued. Default: those that wait now.",
    )


class Decision(_Strict):
    type: Literal["approve", "edit", "reject", "done", "retry", "respond"]
    arguments: dict[str, Any] | None = Field(None, description="All of them, for an edit.")
    reason: str | None = Field(None, description="For the model.")
    result: str | None = Field(None, description="What a call that is done gave.")
    value: Any = Field(None, description="To respond: an interrupt's answer, or a call's result.")
    question: str | None = Field(None, description="Binds it to one entry of the inbox.")


class Decisions(_Strict):
    decisions: dict[str, Decision] = Field(
        min_length=1, description="By call id, or by `question`, which binds them to it."
    )
    reason: str | None = Field(None, description="For each rejection that gives none.")

    def as_given(self) -> dict[str, dict[str, Any]]:
        """The decisions without their empty fields. A response's `value` may be null."""
        decisions = {}
        for key, decision in self.decisions.items():
            fields = decisions[key] = decision.model_dump(exclude_none=True)
            if decision.type == "respond" and "value" in decision.model_fields_set:
                fields["value"] = decision.value
            if decision.type == "reject" and self.reason:
                fields.setdefault("reason", self.reason)
        return decisions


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
    reason: Literal["approval", "unknown_outcome", "repeat", "interrupt"]
    choices: list[str] | None = Field(None, description="What the graph's own interrupt takes.")
    description: str | None = Field(None, description="That of HumanInTheLoopMiddleware.")
    value: Any = Field(None, description="What was passed to `interrupt()`.")
    response_schema: dict[str, Any] | None = None
    why: str | None = Field(None, description="Why a call in a fork may be a repeat.")
    sources: list[Source] = Field([], description="Where each destination and figure came from.")
    files: list[FileUse] = Field([], description="What it attaches, creates or overwrites.")


class Call(BaseModel):
    call_id: str
    tool: str
    arguments: dict[str, Any]
    status: str
    result: str | None
    edited: bool = Field(False, description="Whether a person changed the arguments.")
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
    structured_response: Any = None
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
    context: Any = Field(None, description="For the graph's `context_schema`, if it has one.")
