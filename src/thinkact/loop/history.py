"""Closing the calls that a crash, a cancel or a new message left without a result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import ToolCall, tool_call
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt

from thinkact import flow
from thinkact.effects.calls import open_calls
from thinkact.effects.gate import apply
from thinkact.effects.observations import RESULT_LOST, about, observation
from thinkact.effects.questions import ask, fingerprint
from thinkact.effects.run import Run
from thinkact.flow import Flow
from thinkact.growth import Seen
from thinkact.journal.contract import NO_RUN, Effect
from thinkact.protocols.model import new_call_id

_NOT_STARTED = "Not run: the run was interrupted before this call started."


@dataclass
class Mended:
    messages: list[Any] = field(default_factory=list)
    retries: list[ToolCall] = field(default_factory=list)
    """Calls that a person wants run again, before the model goes on."""


def close_open_calls(messages: Sequence[BaseMessage], run: Run) -> Flow[Mended | None]:
    """None if no call is open. Pauses while the outcome of one is unknown."""
    with run.memos.using(open_calls, Seen) as closed:
        known = len(closed.messages)
        calls = open_calls(messages[known:] if closed.advance(messages) == known else messages)
        if calls:
            closed.advance([])
    mended, closers = Mended(), {}
    questions = [] if run.clock.has_stepped else (yield from flow.offload(_strays, calls, run))
    for call in calls:
        try:
            closers[call["id"]] = yield from _close(call, run, mended.retries)
        except GraphInterrupt as pause:
            questions += pause.args[0]
    if questions:
        raise GraphInterrupt(questions)
    if not calls:
        return None
    due: list[ToolMessage] = []
    for message in messages:
        if not isinstance(message, ToolMessage):
            mended.messages += due
            asked = message.tool_calls if isinstance(message, AIMessage) else []
            due = [closers[call["id"]] for call in asked if call["id"] in closers]
        mended.messages.append(message)
    mended.messages += due
    return mended


def _strays(calls: list[ToolCall], run: Run) -> list[Interrupt]:
    """Unknown outcomes that a new message left behind in a subgraph or on another branch."""
    questions: list[Interrupt] = []
    for effect in run.ledger.unknown(run.thread):
        if effect.run != NO_RUN or any(call["id"] == effect.call_id for call in calls):
            continue
        try:
            apply(ask(run, effect, "unknown_outcome", None), effect, "unknown_outcome")
        except GraphInterrupt as pause:
            questions += pause.args[0]
        else:
            # Its step is gone, so a retry only lets the model make the call again.
            status = "superseded" if effect.status == "cleared" else effect.status
            run.ledger.record_decision(replace(effect, status=status))
    return questions


def _close(call: ToolCall, run: Run, retries: list[ToolCall]) -> Flow[ToolMessage]:
    known = yield from flow.offload(run.ledger.of_call, run.thread, call["id"] or "")
    if not known:
        return (yield from _never_made_here(call, run))
    effect = next((each for each in known if each.is_unknown), known[-1])
    if effect.is_unknown:
        apply(ask(run, effect, "unknown_outcome", None), effect, "unknown_outcome")
        yield from flow.offload(run.ledger.record_decision, effect)
        return (yield from _close(call, run, retries))
    if again := (yield from _second_try(effect, run)):
        retries.append(tool_call(name=again.tool, args=again.arguments, id=again.call_id))
        return about(effect, "unknown", "This call gave no result. The user asked for another try.")
    if effect.status == "waiting":
        text = "Not run: the user rejected this call by sending a new message."
        # In no run: the new message may well ask for it.
        effect = replace(
            effect, status="rejected", run=NO_RUN, result=about(effect, "rejected", text)
        )
        yield from flow.offload(run.ledger.record, effect)
    return _last_word(effect)


def _never_made_here(call: ToolCall, run: Run) -> Flow[ToolMessage]:
    asked = fingerprint(call["name"], call["args"])
    if copies := (yield from flow.offload(run.ledger.in_forks, run.thread, call["id"], asked)):
        return _last_word(replace(copies[-1], tool=call["name"]))
    return observation(call["id"], call["name"], "error", _NOT_STARTED)


def _second_try(effect: Effect, run: Run) -> Flow[Effect | None]:
    """The model's node runs no tools, so a try that a person asked for becomes a call of its own.

    The permission moves to that call, or a replay could use it once more. Its id follows from
    the first one's, so that it is found again after a crash.
    """
    if effect.status not in ("cleared", "superseded") or effect.is_repeatable:
        return None
    call_id = fingerprint(effect.call_id, effect.asked)[: len(new_call_id())]
    known = yield from flow.offload(run.ledger.of_call, run.thread, call_id)
    if effect.status == "cleared":
        if not known:
            known = [replace(effect, call_id=call_id, asked=effect.performs, attempts=0)]
            yield from flow.offload(run.ledger.record, known[0])
        yield from flow.offload(run.ledger.record, replace(effect, status="superseded"))
    return next(iter(known), None)


def _message_in(result: Any, effect: Effect) -> ToolMessage | None:
    if isinstance(result, Command) and isinstance(result.update, dict):
        result = result.update.get("messages")
    if isinstance(result, list):
        return next(filter(None, (_message_in(each, effect) for each in result)), None)
    is_mine = isinstance(result, ToolMessage) and result.tool_call_id == effect.call_id
    return result if is_mine else None


def _last_word(effect: Effect) -> ToolMessage:
    if message := _message_in(effect.result, effect):
        return message
    if effect.status == "succeeded":
        return about(effect, "success", RESULT_LOST)
    if not effect.attempts:
        return about(effect, "error", _NOT_STARTED)
    text = "The run was interrupted during this call, so it has no result."
    if effect.is_repeatable:
        return about(effect, "error", text)
    return about(effect, "unknown", f"{text} It may have taken effect.")
