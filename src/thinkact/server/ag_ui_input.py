"""What an AG-UI run asks for: new messages, answers to interrupts, and a runtime context."""

from typing import Any

from ag_ui import core as ag

from thinkact.errors import SetupError
from thinkact.graph import Graph
from thinkact.runs.errors import Conflict
from thinkact.runs.result import Result
from thinkact.runs.run_context import context_fields, parse_context
from thinkact.runs.user_threads import UserThreads
from thinkact.server.content import read_content
from thinkact.server.schemas import NO_USER_MESSAGE


def submit(threads: UserThreads, thread: str, body: ag.RunAgentInput, before: Result) -> None:
    """Accept the answers and the new messages. `before` is the thread as it stands."""
    new = _new_messages(body, before)
    has_message = bool(new) and new[-1]["role"] == "user"
    context = _context(body, threads.agent) if has_message else None
    # A key serves one request. The message takes it, so a retry adds what a crash left out.
    deciding = threads.with_key(f"{threads.idempotency_key} decisions") if has_message else threads
    waiting = {question.id: question.value for question in before.questions}
    answered = [entry for entry in body.resume or () if entry.interrupt_id in waiting]
    if not deciding.earlier_request():
        for entry in body.resume or ():
            if entry.interrupt_id not in waiting:
                raise Conflict(f"The interrupt {entry.interrupt_id} is not waiting for an answer.")
        # The message alone rejects the calls, unless the run must go on for one of them.
        if answered and not (has_message and all(e.status == "cancelled" for e in answered)):
            decisions = {e.interrupt_id: _decision(e, waiting[e.interrupt_id]) for e in answered}
            deciding.decide(thread, decisions)
    if has_message:
        shown = (
            [waiting[entry.interrupt_id]["call_id"] for entry in answered] if body.resume else None
        )
        threads.start(thread, new, rejects=shown, context=context)
    elif not before.messages and not threads.find(thread):
        raise SetupError(NO_USER_MESSAGE)


def check_nothing_is_new(body: ag.RunAgentInput, before: Result) -> None:
    """For a run that was accepted earlier. A new message or answer in it would be lost."""
    waiting = {question.id for question in before.questions}
    has_answer = any(entry.interrupt_id in waiting for entry in body.resume or ())
    if has_answer or _new_messages(body, before):
        raise SetupError(
            "This runId or Idempotency-Key was used before, so nothing was added to the thread. "
            "Send the run again with a new one."
        )


def _new_messages(body: ag.RunAgentInput, before: Result) -> list[dict[str, Any]]:
    """Those after the last one that is stored. Only a new thread takes the assistant's too."""
    stored_ids = {*before.queued, *(message.id for message in before.messages)}
    new: list[dict[str, Any]] = []
    for message in body.model_dump()["messages"]:
        role = message["role"]
        if role in ("user", "assistant") and message.get("content"):
            if message["id"] in stored_ids:
                new.clear()
            elif role == "user" or not stored_ids:
                new.append({"id": message["id"], "role": role, "content": message["content"]})
    return [message | {"content": read} for message in new if (read := _content(message))]


def _content(message: dict[str, Any]) -> Any:
    for part in message["content"] if isinstance(message["content"], list) else ():
        if part.get("source", {}).get("type") in ("data", "url"):
            part[part["source"]["type"]] = part["source"]["value"]
    return read_content(message["content"])


def _decision(entry: ag.ResumeEntry, pending: dict[str, Any]) -> dict[str, Any]:
    if pending["reason"] == "interrupt":
        if entry.status == "cancelled":
            raise SetupError(
                f"The interrupt {entry.interrupt_id} is the graph's own, and cannot go on "
                "without an answer. Resolve it, or cancel it together with a new message."
            )
        return {"type": "respond", "value": entry.payload}
    payload = entry.payload if isinstance(entry.payload, dict) else {"approved": entry.payload}
    if entry.status == "cancelled" or payload.get("approved") is False:
        return {"type": "reject", "reason": payload.get("reason")}
    rest = {name: value for name, value in payload.items() if name != "approved"}
    if payload.get("approved") is True and "type" not in payload:
        # The rest stays, so that a misspelt edit is refused and does not pass for an approval.
        edited = rest.pop("editedArgs", None)
        edit = {"type": "edit", "arguments": edited}
        return rest | ({"type": "approve"} if edited is None else edit)
    return rest


def _context(body: ag.RunAgentInput, agent: Graph) -> Any:
    """Front ends forward much else, so only what the graph's `context_schema` names is taken."""
    forwarded = body.forwarded_props if isinstance(body.forwarded_props, dict) else {}
    offered = {entry.description: entry.value for entry in body.context or ()} | forwarded
    names = context_fields(agent)
    context = {name: value for name, value in offered.items() if name in names}
    if names and "context" not in names and isinstance(forwarded.get("context"), dict):
        context |= forwarded["context"]
    parse_context(context or None, agent)  # Before any decision of the same request is accepted.
    return context or None
