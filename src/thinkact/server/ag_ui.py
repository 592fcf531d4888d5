"""AG-UI: a run as that protocol's events, with waiting calls as its interrupts."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from ag_ui import core as ag
from fastapi import APIRouter, Response
from langchain_core.messages import BaseMessage
from pydantic import TypeAdapter, ValidationError

from thinkact.attachments import Attachment, attached_blocks, is_attachment
from thinkact.errors import SetupError
from thinkact.runs.history import history_json
from thinkact.runs.progress import settled
from thinkact.runs.result import Result
from thinkact.runs.user_threads import UserThreads
from thinkact.server.ag_ui_input import check_nothing_is_new, submit
from thinkact.server.responses import EVENT_STREAM_ROUTE, event_stream, to_json
from thinkact.server.schemas import ThreadId
from thinkact.server.security import IdempotentThreads
from thinkact.text import sendable
from thinkact.tool_calls.decisions import CHOICES

_PARTS: dict[str, Any] = {"image": ag.ImagePart, "audio": ag.AudioPart, "video": ag.VideoPart}

router = APIRouter()


@router.post("/ag-ui", **EVENT_STREAM_ROUTE)
def run_agent(threads: IdempotentThreads, body: ag.RunAgentInput) -> Response:
    """The server keeps the thread, so only what is new is taken from `messages`."""
    try:
        thread = TypeAdapter(ThreadId).validate_python(body.thread_id)
    except ValidationError:
        raise SetupError("A threadId has 1 to 200 characters, and no slash.") from None
    threads = threads.with_key(threads.idempotency_key or f"ag-ui {thread} {body.run_id}")
    # Before the thread is read, so that the thread has what that request brought.
    was_accepted = threads.earlier_request() is not None
    state = threads.find(thread)
    before = state.result if state else Result(thread, "running")
    if was_accepted:  # A client that asks for a run again only listens.
        check_nothing_is_new(body, before)
    else:
        submit(threads, thread, body, before)
    events = _events(threads, thread, body.run_id, len(settled(before.messages)))
    return event_stream(_serialize(event) async for event in events)


def _serialize(event: ag.BaseEvent) -> str:
    return to_json(event.model_dump(by_alias=True, exclude_none=True, mode="json"))


async def _events(threads: UserThreads, thread: str, run: str, after: int) -> AsyncIterator[Any]:
    yield ag.RunStartedEvent(thread_id=thread, run_id=run)
    translator, result = _Translator(), Result(thread, "running")
    async for progress in threads.follow(thread, str(after)):
        result = progress.result
        for event in translator.translate(progress.kind, sendable(progress.data)):
            yield event
    for event in (*translator.close(), *_final_events(result, thread, run)):
        yield event


@dataclass
class _Translator:
    """Turns our events into AG-UI's, where each thought and text has a start and an end."""

    message_id: str = ""
    sent: dict[str, str] = field(default_factory=dict)
    """Of the open message: its thought and its text so far."""
    open_part: str | None = None

    def translate(self, kind: str, data: dict[str, Any]) -> Iterator[ag.BaseEvent]:
        if data.get("role") == "tool":
            ids = {"message_id": data["id"], "tool_call_id": data["call_id"]}
            yield ag.ToolCallResultEvent(**ids, content=data["text"], role="tool")
        elif kind == "delta" or data.get("role") == "assistant":
            if data["id"] != self.message_id:
                yield from self.close()
                self.message_id, self.sent = data["id"], {"thought": "", "text": ""}
            for part, sent in list(self.sent.items()):
                # Where a reply was written again, the closing snapshot sets it right.
                rest = data[part].removeprefix(sent) if data[part].startswith(sent) else ""
                yield from self._write(part, data[part] if kind == "delta" else rest)
            if kind == "message":
                yield from self.close()
                yield from _call_events(data)

    def close(self) -> Iterator[ag.BaseEvent]:
        part, self.open_part = self.open_part, None
        if part == "text":
            yield ag.TextMessageEndEvent(message_id=self.message_id)
        elif part == "thought":
            yield ag.ReasoningMessageEndEvent(message_id=_thought_id(self.message_id))
            yield ag.ReasoningEndEvent(message_id=_thought_id(self.message_id))

    def _write(self, part: str, delta: str) -> Iterator[ag.BaseEvent]:
        if not delta or (self.sent[part] and self.open_part != part):
            return
        part_id = self.message_id if part == "text" else _thought_id(self.message_id)
        if self.open_part != part:
            yield from self.close()
            self.open_part = part
            if part == "text":
                yield ag.TextMessageStartEvent(message_id=part_id, role="assistant")
            else:
                yield ag.ReasoningStartEvent(message_id=part_id)
                yield ag.ReasoningMessageStartEvent(message_id=part_id, role="reasoning")
        self.sent[part] += delta
        content = ag.TextMessageContentEvent if part == "text" else ag.ReasoningMessageContentEvent
        yield content(message_id=part_id, delta=delta)


def _thought_id(message_id: str) -> str:
    return f"{message_id}-thought"


def _call_events(message: dict[str, Any]) -> Iterator[ag.BaseEvent]:
    for call in message["calls"]:
        call_id = call["call_id"]
        yield ag.ToolCallStartEvent(
            tool_call_id=call_id, tool_call_name=call["tool"], parent_message_id=message["id"]
        )
        yield ag.ToolCallArgsEvent(tool_call_id=call_id, delta=to_json(call["arguments"]))
        yield ag.ToolCallEndEvent(tool_call_id=call_id)


def _final_events(result: Result, thread: str, run: str) -> Iterator[ag.BaseEvent]:
    if result.status in ("failed", "running"):
        error = result.error or result.answer or "The run was broken off."
        yield ag.RunErrorEvent(message=sendable(error), code=result.stop_reason)
        return
    yield ag.MessagesSnapshotEvent(messages=list(_snapshot(result)))
    outcome: Any = ag.RunFinishedSuccessOutcome()
    if result.questions:
        interrupts = [_interrupt(pause.id, sendable(pause.value)) for pause in result.questions]
        outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts)
    elif result.stop_reason == "cancelled":
        outcome = ag.RunFinishedCancelledOutcome()
    summary: dict[str, Any] = {"status": result.status, "stop_reason": result.stop_reason}
    if result.structured_response is not None:
        summary["structured_response"] = sendable(result.structured_response)
    yield ag.RunFinishedEvent(thread_id=thread, run_id=run, outcome=outcome, result=summary)


def _interrupt(question_id: str, pending: dict[str, Any]) -> ag.Interrupt:
    if pending["reason"] == "interrupt":
        value = pending["value"]
        return ag.Interrupt(
            id=question_id,
            reason="input_required",
            message=value if isinstance(value, str) else to_json(value),
            response_schema=pending.get("response_schema"),
            metadata=pending,
        )
    choices = list(pending.get("choices") or CHOICES[pending["reason"]])
    fields = {
        "type": {"enum": choices},
        "arguments": {"type": "object"},
        "reason": {"type": "string"},
    }
    fields |= {"value": {"type": "string"}} if "respond" in choices else {}
    return ag.Interrupt(
        id=question_id,
        reason="tool_call" if pending["reason"] == "approval" else f"thinkact:{pending['reason']}",
        message=f"The call of {pending['tool']} waits for your decision ({pending['reason']}).",
        tool_call_id=pending["call_id"],
        response_schema={"type": "object", "properties": fields, "required": ["type"]},
        metadata=pending,
    )


def _snapshot(result: Result) -> Iterator[Any]:
    for stored, message in zip(
        result.messages, sendable(history_json(result.messages)), strict=True
    ):
        common = {"id": message["id"], "content": message["text"]}
        if message["role"] == "user":
            parts = list(_parts(stored)) if attached_blocks(stored) else message["text"]
            yield ag.UserMessage(id=message["id"], content=parts)
        elif message["role"] == "tool":
            yield ag.ToolMessage(**common, tool_call_id=message["call_id"])
        elif message["role"] == "assistant":
            if message["thought"]:
                yield ag.ReasoningMessage(id=_thought_id(message["id"]), content=message["thought"])
            if "note" not in message:
                calls = [_tool_call(call) for call in message["calls"]]
                yield ag.AssistantMessage(**common, tool_calls=calls or None)
    for message_id, text in result.queued.items():
        yield ag.UserMessage(id=message_id, content=text)


def _parts(message: BaseMessage) -> Iterator[Any]:
    """A snapshot replaces the client's messages, so it must have their images and files."""
    for block in sendable(message.content):
        if not is_attachment(block):
            yield ag.TextPart(text=block if isinstance(block, str) else block.get("text", ""))
        elif "base64" in block and "mime_type" in block:
            source = ag.DataSource(value=block["base64"], mime_type=block["mime_type"])
            yield _PARTS.get(block["type"], ag.DocumentPart)(source=source)
        else:
            yield ag.TextPart(text=f"[{Attachment.of(block)}]")


def _tool_call(call: dict[str, Any]) -> ag.ToolCall:
    function = ag.FunctionCall(name=call["tool"], arguments=to_json(call["arguments"]))
    return ag.ToolCall(id=call["call_id"], function=function)
