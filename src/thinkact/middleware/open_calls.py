"""Closing the calls that a crash, a cancel or a new message left without a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langchain_core.messages.tool import ToolCall, tool_call
from langchain_core.tools import BaseTool
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Interrupt

from thinkact import flow
from thinkact.compat import GraphInterrupt, interrupts_of
from thinkact.context import current_context, with_context
from thinkact.flow import Flow
from thinkact.incremental import SeenMessages
from thinkact.invocation import Invocation, current_invocation
from thinkact.journal.contract import NO_RUN, LedgerEntry
from thinkact.middleware.base import CallModel, Middleware, Request, Response
from thinkact.middleware.limits import current_usage
from thinkact.models.tool_calling.identifiers import new_call_id
from thinkact.tool_calls.approval import ask_and_apply, conversations_in, trace_call
from thinkact.tool_calls.decisions import fingerprint
from thinkact.tool_calls.outcomes import open_calls, outcome_of, results_in
from thinkact.tool_calls.program_tools import with_program_tools
from thinkact.tool_calls.programs import with_changes_made
from thinkact.tool_calls.results import TEXTS, decision_text, result_for, tool_result


@dataclass
class CloseOpenCalls(Middleware):
    """Gives each open call its result from the ledger. Pauses while an outcome is unknown."""

    withholds_results: bool
    """The ledger has a result as the tool gave it, before any middleware could redact it."""

    def model_call(self, request: Request, call_next: CallModel) -> Flow[Response]:
        invocation = current_invocation()
        calls = _find_open_calls(request.messages, invocation)
        questions: list[Interrupt] = []
        if not invocation.clock.has_stepped:
            questions = yield from flow.offload(_ask_about_stray_calls, calls, request, invocation)
        retries: list[ToolCall] = []
        results = {}
        for call in calls:
            try:
                result = yield from flow.offload(
                    _close, call, request, invocation, retries, self.withholds_results
                )
                results[call["id"]] = yield from flow.offload(with_changes_made, result, invocation)
            except GraphInterrupt as pause:
                questions += interrupts_of(pause)
        if questions:
            raise GraphInterrupt(questions)
        if not calls:
            return (yield from call_next(request))
        messages = _with_results(request.messages, results)
        with with_context(retry_calls=retries):
            response = yield from call_next(request.override(messages=messages))
        rewritten = [RemoveMessage(REMOVE_ALL_MESSAGES), *messages, *response.result]
        return replace(response, result=rewritten)


class RetryLostCalls(Middleware):
    """Replies in the model's place with the calls for which `CloseOpenCalls` was told to retry."""

    def model_call(self, request: Request, call_next: CallModel) -> Flow[Response]:
        if calls := current_context().retry_calls:
            current_usage().stop_reason = None
            return ModelResponse([AIMessage("", tool_calls=list(calls))])
        return (yield from call_next(request))


def _find_open_calls(messages: Sequence[BaseMessage], invocation: Invocation) -> list[ToolCall]:
    """Look only at the messages that are new since a step found none."""
    with invocation.cache.using(open_calls, SeenMessages) as checked:
        known = len(checked.messages)
        calls = open_calls(messages[known:] if checked.advance(messages) == known else messages)
        if calls:
            checked.advance([])
    return calls


def _with_results(messages: Sequence[BaseMessage], results: dict[Any, ToolMessage]) -> list[Any]:
    """Put each result after its call, behind the results that are there already."""
    merged: list[BaseMessage] = []
    due: list[ToolMessage] = []
    for message in messages:
        if not isinstance(message, ToolMessage):
            merged += due
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            due = [results[call["id"]] for call in calls if call["id"] in results]
        merged.append(message)
    return merged + due


def _ask_about_stray_calls(
    calls: list[ToolCall], request: Request, invocation: Invocation
) -> list[Interrupt]:
    """Settle unknown outcomes that a new message left behind in a subgraph or on another branch."""
    questions: list[Interrupt] = []
    for entry in invocation.ledger.unknown(invocation.thread):
        if entry.run != NO_RUN or any(call["id"] == entry.call_id for call in calls):
            continue
        try:
            _ask_about_outcome(entry, request, invocation)
        except GraphInterrupt as pause:
            questions += interrupts_of(pause)
        else:
            # Its step is gone, so a retry only lets the model make the call again.
            status = "superseded" if entry.status == "cleared" else entry.status
            invocation.ledger.record_decision(replace(entry, status=status))
    return questions


def _close(
    call: ToolCall,
    request: Request,
    invocation: Invocation,
    retries: list[ToolCall],
    withholds: bool,
) -> ToolMessage:
    """The result of an open call. Adds to `retries` if a person wants it made again."""
    ledger, thread, call_id = invocation.ledger, invocation.thread, call["id"] or ""
    versions = ledger.of_call(thread, call_id)
    if not versions:
        if copies := ledger.in_forks(thread, call_id, fingerprint(call["name"], call["args"])):
            return _result_of(replace(copies[-1], tool=call["name"]), withholds)
        return tool_result(call_id, call["name"], "error", TEXTS["not_started"])
    entry = next((version for version in versions if version.outcome_is_unknown), versions[-1])
    if entry.outcome_is_unknown:
        _ask_about_outcome(entry, request, invocation)
        ledger.record_decision(entry)
        return _close(call, request, invocation, retries, withholds)
    if retry := _retry_entry(entry, invocation):
        retries.append(tool_call(name=retry.tool, args=_as_written(retry), id=retry.call_id))
        return result_for(entry, "unknown", decision_text("retried"))
    # An approved call that has not started was waiting for an earlier write of its step.
    if entry.status == "waiting" or (entry.status == "approved" and not entry.attempts):
        result = result_for(entry, "rejected", TEXTS["rejected_by_message"])
        # In no run, since the new message may well ask for the same call.
        entry = replace(entry, status="rejected", run=NO_RUN, result=result)
        ledger.record(entry)
    elif entry.status == "approved":  # It waited at its own `interrupt()`, which is gone.
        ledger.record(replace(entry, run=NO_RUN))
    return _result_of(entry, withholds)


def _ask_about_outcome(entry: LedgerEntry, request: Request, invocation: Invocation) -> None:
    offered = (tool for tool in request.tools if isinstance(tool, BaseTool))
    tools = {tool.name: tool for tool in with_program_tools(offered)}
    prompt = str(request.system_message.text) if request.system_message else ""
    conversations = conversations_in(request.messages, tools.values(), prompt)
    traced = trace_call(tools.get(entry.tool), entry.arguments, conversations, entry.files)
    ask_and_apply(invocation, entry, "unknown_outcome", sources=traced.sources())


def _retry_entry(entry: LedgerEntry, invocation: Invocation) -> LedgerEntry | None:
    """Turn a retry that a person asked for into a call of its own: the model's node runs no tools.

    The permission moves to that call, or a replay could use it once more. Its id follows from
    the first one's, so that it is found again after a crash.
    """
    if entry.status not in ("cleared", "superseded") or entry.is_repeatable:
        return None
    call_id = fingerprint(entry.call_id, entry.asked_fingerprint)[: len(new_call_id())]
    retry = next(iter(invocation.ledger.of_call(invocation.thread, call_id)), None)
    if entry.status == "cleared":
        if not retry:
            asked = fingerprint(entry.tool, _as_written(entry))
            retry = replace(
                entry, call_id=call_id, asked_fingerprint=asked, attempts=0, is_edited=False
            )
            invocation.ledger.record(retry)
        invocation.ledger.record(replace(entry, status="superseded"))
    return retry


def _as_written(entry: LedgerEntry) -> dict[str, Any]:
    return entry.arguments if entry.given is None else entry.given


def _result_of(entry: LedgerEntry, withholds: bool) -> ToolMessage:
    for message in results_in(entry.result):
        if message.tool_call_id != entry.call_id:
            continue
        if withholds and (outcome := outcome_of(message)) in ("success", "error"):
            text = TEXTS["result_lost" if outcome == "success" else "error_lost"]
            return result_for(replace(entry, is_edited=False), outcome, text)
        return message
    if entry.status == "succeeded":
        return result_for(entry, "success", TEXTS["result_lost"])
    if not entry.attempts:
        return result_for(entry, "error", TEXTS["not_started"])
    if entry.is_repeatable:
        return result_for(entry, "error", TEXTS["interrupted"])
    return result_for(entry, "unknown", f"{TEXTS['interrupted']} {TEXTS['may_have_happened']}")
