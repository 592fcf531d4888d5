"""AG-UI: a run as that protocol's events, with waiting calls as its interrupts."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from ag_ui import core as ag
from fastapi import APIRouter, Response
from pydantic import TypeAdapter, ValidationError

from thinkact.errors import SetupError
from thinkact.runs.errors import Conflict
from thinkact.runs.history import history_json
from thinkact.runs.progress import settled
from thinkact.runs.result import Result
from thinkact.runs.user_threads import UserThreads
from thinkact.server.responses import EVENT_STREAM_ROUTE, event_stream, to_json
from thinkact.server.schemas import NO_USER_MESSAGE, ThreadId, text_of
from thinkact.server.security import IdempotentThreads
from thinkact.text import sendable
from thinkact.tool_calls.decisions import CHOICES

router = APIRouter()


@router.post("/ag-ui", **EVENT_STREAM_ROUTE)
def run_agent(threads: IdempotentThreads, body: ag.RunAgentInput) -> Response:
    """The server keeps the thread, so only what is new is taken from `messages`."""
    try:
        thread = TypeAdapter(ThreadId).validate_python(body.thread_id)
    except ValidationError:
        raise SetupError("A threadId has 1 to 200 characters, and no slash.") from None
    state = threads.find(thread)
    before = state.result if state else Result(thread, "running")
    threads = threads.with_key(threads.idempotency_key or f"ag-ui {thread} {body.run_id}")
    if not threads.earlier_request():  # A client that asks for a run again only listens.
        _submit(threads, thread, body, before)
    events = _events(threads, thread, body.run_id, len(settled(before.messages)))
    return event_stream(_serialize(event) async for event in events)


def _serialize(event: ag.BaseEvent) -> str:
    return to_json(event.model_dump(by_alias=True, exclude_none=True, mode="json"))


def _submit(threads: UserThreads, thread: str, body: ag.RunAgentInput, before: Result) -> None:
    new = _new_messages(body, {*before.queued, *(message.id for message in before.messages)})
    has_message = bool(new) and new[-1]["role"] == "user"
    # A key serves one request. The message takes it, so a retry adds what a crash left out.
    deciding = threads.with_key(f"{threads.idempotency_key} decisions") if has_message else threads
    waiting = {question.id: question.value["call_id"] for question in before.questions}
    answered = [entry for entry in body.resume or () if entry.interrupt_id in waiting]
    if not deciding.earlier_request():
        for entry in body.resume or ():
            if entry.interrupt_id not in waiting:
                raise Conflict(f"The interrupt {entry.interrupt_id} is not waiting for an answer.")
        # The message alone rejects the calls, unless the run must go on for one of them.
        if answered and not (has_message and all(e.status == "cancelled" for e in answered)):
            deciding.decide(thread, {waiting[e.interrupt_id]: _decision(e) for e in answered})
    if has_message:
        shown = [waiting[entry.interrupt_id] for entry in answered] if body.resume else None
        threads.start(thread, new, rejects=shown)
    elif not before.messages and not threads.find(thread):
        raise SetupError(NO_USER_MESSAGE)


def _new_messages(body: ag.RunAgentInput, stored_ids: set[str | None]) -> list[dict[str, str]]:
    """Those after the last one that is stored. Only a new thread takes the assistant's too."""
    new: list[dict[str, str]] = []
    for message in body.model_dump()["messages"]:
        role = message["role"]
        if role in ("user", "assistant") and (text := text_of(message.get("content"))):
            if message["id"] in stored_ids:
                new.clear()
            elif role == "user" or not stored_ids:
                new.append({"id": message["id"], "role": role, "content": text})
    return new


def _decision(entry: ag.ResumeEntry) -> dict[str, Any]:
    payload = entry.payload if isinstance(entry.payload, dict) else {"approved": entry.payload}
    if entry.status == "cancelled" or payload.get("approved") is False:
        return {"type": "reject", "reason": payload.get("reason")}
    rest = {name: value for name, value in payload.items() if name != "approved"}
    if payload.get("approved") is True and "type" not in payload:
        # The rest stays, so that a misspelt edit is refused and does not pass for an approval.
        edited = rest.pop("editedArgs", None)
        return rest | ({"type": "edit", "arguments": edited} if edited else {"type": "approve"})
    return rest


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
    summary = {"status": result.status, "stop_reason": result.stop_reason}
    yield ag.RunFinishedEvent(thread_id=thread, run_id=run, outcome=outcome, result=summary)


def _interrupt(question_id: str, pending: dict[str, Any]) -> ag.Interrupt:
    choices = {"enum": list(CHOICES[pending["reason"]])}
    fields = {"type": choices, "arguments": {"type": "object"}, "reason": {"type": "string"}}
    return ag.Interrupt(
        id=question_id,
        reason="tool_call" if pending["reason"] == "approval" else f"thinkact:{pending['reason']}",
        message=f"The call of {pending['tool']} waits for your decision ({pending['reason']}).",
        tool_call_id=pending["call_id"],
        response_schema={"type": "object", "properties": fields, "required": ["type"]},
        metadata=pending,
    )


def _snapshot(result: Result) -> Iterator[Any]:
    for message in sendable(history_json(result.messages)):
        common = {"id": message["id"], "content": message["text"]}
        if message["role"] == "user":
            yield ag.UserMessage(**common)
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


def _tool_call(call: dict[str, Any]) -> ag.ToolCall:
    function = ag.FunctionCall(name=call["tool"], arguments=to_json(call["arguments"]))
    return ag.ToolCall(id=call["call_id"], function=function)
