"""A run's result as a tool's result: text for the calling model, and the same as data."""

import json
from typing import TYPE_CHECKING, Any, Literal

from mcp import types
from pydantic import BaseModel, Field

from thinkact.text import counted, printable_json, sendable, shorten
from thinkact.views.call_text import call_text

if TYPE_CHECKING:
    from thinkact.runs.result import Result

_MAX_LISTED_CALLS = 10
_MAX_CALL_CHARS = 600


class RunResult(BaseModel):
    """How a thread's latest run stands or ended."""

    thread: str = Field(description="Give it to ask, to continue the conversation.")
    status: Literal["answered", "paused", "stopped", "failed", "running", "new"]
    stop_reason: str | None
    answer: str | None
    structured_response: Any = Field(None, description="If the agent has a response format.")
    pending: list[dict[str, Any]] = Field(description="What waits for a person.")
    notes: list[str] = Field([], description="What a reader of the answer's figures must know.")
    queued: list[str] = Field([], description="Messages that run after the person's decision.")
    error: str | None = None


def error_result(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=sendable(text))], is_error=True)


def tool_result(result: "Result", where: str, has_approvers: bool) -> types.CallToolResult:
    """`where` is the link or the command with which a person goes on with the thread."""
    data = RunResult(**sendable(result.as_json())).model_dump(mode="json", fallback=str)
    has_failed = result.status == "failed" or (result.status == "stopped" and not result.answer)
    status = _status_text(result, where, has_approvers)
    text = "\n\n".join(filter(None, [result.answer, *result.notes, status]))
    # Many clients show their model no structured content, so the protocol advises a copy as text.
    texts = [sendable(text), json.dumps(data, ensure_ascii=False)]
    return types.CallToolResult(
        content=[types.TextContent(text=text) for text in texts],
        structured_content=data,
        is_error=has_failed,
    )


def _status_text(result: "Result", where: str, has_approvers: bool) -> str | None:
    if result.status == "answered":
        return None
    if result.status == "new":
        return "The thread has files, and no run yet."
    if result.status == "running":
        return "The run is still at work. Call get_result again."
    if result.status == "paused":
        return _pause_text(result, where, has_approvers)
    cause = result.error or f"The run stopped before it was done: {result.stop_reason}."
    return cause if result.answer is not None else f"{cause}\nA person can go on with it: {where}"


def _pause_text(result: "Result", where: str, has_approvers: bool) -> str:
    questions = [question.value for question in result.questions]
    lines = ["Paused. The run waits for a person, and you cannot decide for them."]
    for question in questions[:_MAX_LISTED_CALLS]:
        if question["reason"] == "interrupt":
            subject = printable_json(question["value"])
        else:
            subject = call_text(question["tool"], question["arguments"])
        reason = question["reason"].replace("_", " ")
        lines.append(f"Waiting ({reason}): {shorten(subject, _MAX_CALL_CHARS)}")
    if unlisted := questions[_MAX_LISTED_CALLS:]:
        lines.append(f"And {counted(len(unlisted), 'more call')}.")
    if result.queued:
        lines.append(f"{counted(len(result.queued), 'message')} will run after the decision.")
    if has_approvers:
        lines.append(f"An approver decides, in their Inbox. Your user can follow it here: {where}")
    else:
        lines.append(f"Tell your user to decide here: {where}")
    lines.append(f"Afterwards, call get_result with the thread {result.thread!r}.")
    return "\n".join(lines)
