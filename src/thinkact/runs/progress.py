"""The state of a served thread.

All of it is read from the journal, so any server can report it, also after a restart.
"""

from dataclasses import dataclass, replace

from langchain_core.messages import BaseMessage, ToolMessage

from thinkact.journal.requests import Request
from thinkact.journal.saver import Journal
from thinkact.limits import Usage
from thinkact.runs.message_text import text_in
from thinkact.runs.ordering import next_request
from thinkact.runs.result import Result, find_result


@dataclass
class ThreadState:
    """A thread's result, together with the requests that a server has accepted for it."""

    result: Result
    open_requests: list[Request]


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
