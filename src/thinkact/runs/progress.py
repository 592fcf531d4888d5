"""The state of a served thread, and the stream of events as it changes.

All of it is read from the journal, so any server can report it, also after a restart.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage, ToolMessage

from thinkact.errors import JournalError
from thinkact.journal.requests import Request
from thinkact.journal.saver import Journal
from thinkact.limits import Usage
from thinkact.runs.history import history_json
from thinkact.runs.message_text import text_in
from thinkact.runs.ordering import next_request
from thinkact.runs.result import Result, find_result

_POLL_SECONDS = 0.1
_REST_PER_READ = 10
"""How much longer a stream rests than it took to read the thread, so that the run has the CPU."""
_MAX_FAILED_POLLS = 300


@dataclass
class ThreadState:
    """A thread's result, together with the requests that a server has accepted for it."""

    result: Result
    open_requests: list[Request]
    updated: float | None = None
    read_seconds: float = 0
    """Of CPU time. A pause over thousands of calls, or a request with photos, is slow to read."""


def read_thread_state(journal: Journal, thread: str) -> ThreadState | None:
    # Requests first: one that has ended has left its last checkpoint already.
    requests = journal.requests.open_in(thread)
    ended = journal.requests.last_ended_in(thread)
    result = find_result(journal, thread, with_interrupts=True)
    if not (result or requests or ended):
        return ThreadState(Result(thread, "new"), []) if journal.uploads.of(thread) else None
    result = result or Result(thread, "failed")
    saved_ids = {message.id for message in result.messages}
    sent = [request.work["messages"][-1] for request in requests if "messages" in request.work]
    result.queued = {m["id"]: text_in(m) for m in sent if m["id"] not in saved_ids}
    if next_request(requests, result):
        if len(result.queued) == len(requests):
            result.calls, result.usage = [], Usage()
        result = replace(result, status="running", stop_reason=None, answer=None, questions=[])
        result.structured_response = None
        return ThreadState(result, requests)
    outcome = (ended and ended.outcome) or {}
    if outcome.get("checkpoint", "") == result.checkpoint and result.status != "running":
        result.error = outcome.get("error")
        if result.status != "paused" and (result.error or outcome.get("is_cancelled")):
            result.status, result.answer = "failed" if result.error else "stopped", None
            result.stop_reason = "error" if result.error else "cancelled"
            result.structured_response = None
    return ThreadState(result, requests)


class Event(NamedTuple):
    id: str
    """A client that reconnects gives it to `follow` as `after`."""
    kind: Literal["message", "delta", "status"]
    data: dict[str, Any]
    result: Result


class _Cursor(NamedTuple):
    """How much a client has: whole messages, and characters of the reply that is being written."""

    messages: int = 0
    thought_chars: int = 0
    text_chars: int = 0
    draft_id: str = ""

    @classmethod
    def parse(cls, event_id: str) -> "_Cursor":
        try:
            messages, thought, text, draft_id = (*event_id.split(".", 3), "0", "0", "")[:4]
            return cls(max(0, int(messages)), int(thought), int(text), draft_id)
        except ValueError:
            return cls()

    def __str__(self) -> str:
        return ".".join(map(str, self)) if self.draft_id else str(self.messages)


async def follow(journal: Journal, thread: str, after: str = "") -> AsyncIterator[Event]:
    """Yield the events since `after`, until the thread stops running. The last one is a status."""
    cursor, previous = _Cursor.parse(after), None
    while state := await _poll(journal, thread, previous):
        result = state.result
        if state is not previous:
            for message in history_json(settled(result.messages))[cursor.messages :]:
                cursor = _Cursor(cursor.messages + 1)
                yield Event(str(cursor), "message", message, result)
        if result.status != "running" or previous is None:
            yield Event(str(cursor), "status", result.as_json(), result)
        if result.status != "running":
            return
        draft = next((request.draft for request in state.open_requests if request.draft), {})
        if draft and all(message.id != draft["id"] for message in result.messages):
            seen = cursor if cursor.draft_id == draft["id"] else _Cursor()
            thought, text = draft["thought"][seen.thought_chars :], draft["text"][seen.text_chars :]
            lengths = len(draft["thought"]), len(draft["text"])
            cursor = _Cursor(cursor.messages, *lengths, draft["id"])
            if thought or text:
                delta = {"id": draft["id"], "thought": thought, "text": text}
                yield Event(str(cursor), "delta", delta, result)
        previous = state
        await asyncio.sleep(max(_POLL_SECONDS, _REST_PER_READ * state.read_seconds))


async def _poll(journal: Journal, thread: str, previous: ThreadState | None) -> ThreadState | None:
    for _ in range(_MAX_FAILED_POLLS):
        try:
            return await asyncio.to_thread(_refresh, journal, thread, previous)
        except JournalError:
            await asyncio.sleep(_POLL_SECONDS)  # The database may be restarting.
    return await asyncio.to_thread(_refresh, journal, thread, previous)


def _refresh(journal: Journal, thread: str, previous: ThreadState | None) -> ThreadState | None:
    """Return `previous` with the latest drafts, or a new state if the thread was written to."""
    began = time.thread_time()
    updated, requests = journal.listing.updated(thread), journal.requests.open_in(thread)
    # While a request is to run, only a write ends the run. Otherwise the lock's release does.
    if previous and previous.updated == updated and not all(r.is_held for r in requests):
        previous.open_requests, previous.read_seconds = requests, time.thread_time() - began
        return previous
    state = read_thread_state(journal, thread)
    return state and replace(state, updated=updated, read_seconds=time.thread_time() - began)


def settled(messages: list[BaseMessage]) -> list[BaseMessage]:
    """The messages whose place is final. Tool results are sorted, and put before later messages."""
    open_ids: set[str | None] = set()
    end = 0
    for count, message in enumerate(messages, 1):
        if isinstance(message, ToolMessage):
            open_ids.discard(message.tool_call_id)
            end = end if open_ids else count
        elif open_ids:
            break
        else:
            open_ids, end = {call["id"] for call in getattr(message, "tool_calls", ())}, count
    return messages[:end]
