"""The gate that every tool call passes: checked, approved, recorded as started, run, recorded."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.messages.tool import ToolCall
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.effects.calls import outcome_of
from thinkact.effects.declare import is_agent, kind_of, timeout_of, writing_names
from thinkact.effects.execute import Attempt, Handler
from thinkact.effects.observations import CONFIRMED, DONE, about, why_invalid
from thinkact.effects.questions import Decision, Reason, ask, fingerprint
from thinkact.effects.rehearsal import rehearsal
from thinkact.effects.rules import Verdict, judge, run_of, was_used_in_earlier_round
from thinkact.effects.run import Run, current_run
from thinkact.errors import OutcomeUnknown, SetupError
from thinkact.flow import Flow
from thinkact.journal.contract import Effect
from thinkact.text import one_line, suggest, without_secrets
from thinkact.trace.spans import Span

Approve = Collection[str] | Callable[[ToolCall], bool] | None

# What an agent asks a person about, it asks about in the agents that are its tools too.
_callers_rules: ContextVar[tuple[Callable[[ToolCall], bool], ...]] = ContextVar(
    "thinkact_callers_rules", default=()
)

log = logging.getLogger("thinkact")


def approval_rule(approve: Approve, names: list[str]) -> Callable[[ToolCall], bool]:
    if callable(approve):
        return approve
    chosen = {approve} if isinstance(approve, str) else set(approve or ())
    # A misspelt name would let the real tool run unasked.
    for name in sorted(chosen - set(names), key=str):
        raise SetupError(
            f"approve names {name!r}, which is not one of the tools{suggest(str(name), names)}. "
            "For a tool that is added later, pass a function of the call."
        )
    return lambda call: call["name"] in chosen


def messages_in(state: Any) -> Sequence[BaseMessage]:
    if isinstance(state, list):
        return state
    return state.get("messages", []) if isinstance(state, dict) else getattr(state, "messages", [])


def apply(decision: Decision, effect: Effect, reason: Reason) -> None:
    if decision.type == "reject":
        if reason == "unknown_outcome":
            said = "It is not known whether this call took effect. The user rejected another try."
        else:
            said = "Not run: the user rejected this call."
        why = f" Their reason: {decision.note}" if decision.note else ""
        effect.status, effect.result = "rejected", about(effect, "rejected", said + why)
    elif decision.type == "done":
        said = f"{CONFIRMED} {decision.note}".strip()
        effect.status, effect.result = "succeeded", about(effect, "success", said)
    else:
        performs = fingerprint(effect.tool, decision.arguments)
        is_repeat = reason != "approval" and performs == effect.performs
        effect.status = "cleared" if is_repeat else "approved"
        effect.arguments, effect.performs = decision.arguments, performs


class Gate(AgentMiddleware[Any, Any]):
    """Innermost, so that it sees each retry, and the arguments exactly as they will run."""

    def __init__(
        self,
        needs_approval: Callable[[ToolCall], bool],
        tool_seconds: float,
        result_chars: int,
        *,
        task_per_call: bool,
    ) -> None:
        self.needs_approval = needs_approval
        self.tool_seconds, self.result_chars = tool_seconds, result_chars
        self.task_per_call = task_per_call

    @property
    def name(self) -> str:
        return "thinkact.gate"

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return flow.run(self.admit(request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return await flow.arun(self.admit(request, handler))

    def is_gated(self, call: ToolCall) -> bool:
        return any(rule(call) for rule in (self.needs_approval, *_callers_rules.get()))

    def admit(self, request: ToolCallRequest, handler: Handler) -> Flow[Any]:
        call, tool = request.tool_call, request.tool
        if replayed := rehearsal().result:
            return replayed(call, self.is_gated(call))
        invalid = why_invalid(call, tool, [each.name for each in request.runtime.tools])
        passage = _Passage(self, current_run(), request)
        effect = yield from flow.offload(passage.load)
        while effect.status not in ("succeeded", "failed", "rejected", "superseded"):
            # The ledger comes first: a thread may be resumed by an agent that lacks the tool.
            if invalid and not effect.is_unknown:
                return passage.answered(invalid)
            verdict = yield from flow.offload(passage.verdict, effect)
            if verdict.answer:
                return passage.answered(verdict.answer)
            if verdict.ask:
                effect = yield from passage.settle(effect, verdict.ask, verdict.unsettled)
                continue
            try:
                return (yield from passage.execute(effect, handler))
            except OutcomeUnknown as unknown:
                passage.run.accounted_for.discard(effect.call_id)
                why = without_secrets(str(unknown))
                if effect.is_repeatable:
                    return about(effect, "error", f"Error: no result from {effect.tool}: {why}.")
                if passage.run.locks is None:
                    return _cannot_tell(effect, why)
                log.warning("The outcome of %s is unknown: %s", effect.tool, why)
        if effect.result:
            return effect.result
        if effect.status == "succeeded":
            return about(effect, "success", DONE)
        return _cannot_tell(effect, "it gave no result")


def _cannot_tell(effect: Effect, why: str) -> Any:
    text = f"It is not known whether this call took effect: {why}. Do not repeat it; tell the user."
    return about(effect, "unknown", text)


@dataclass
class _Passage:
    gate: Gate
    run: Run
    request: ToolCallRequest

    def load(self) -> Effect:
        run, call = self.run, self.request.tool_call
        call_id, asked = call["id"] or "", fingerprint(call["name"], call["args"])
        new = Effect(
            thread=run.thread,
            call_id=call_id,
            asked=asked,
            performs=asked,
            tool=call["name"],
            arguments=call["args"],
            kind=kind_of(self.request.tool),
            run=run_of(messages_in(self.request.state)),
            key=fingerprint(run.thread, call_id, asked),
        )
        known = next((e for e in run.ledger.of_call(run.thread, call_id) if e.asked == asked), None)
        if known is None:
            return new
        if known.status == "approved" and not run.takes_decisions:
            return new  # LangGraph finds answers by position, so the question is put again.
        if known.performs == asked:
            known.arguments = call["args"]
        if run.raised.pop(call_id, None) and known.kind != "write":
            # A middleware is retrying it. A declared write may have failed half done.
            known.status, known.result = "cleared", None
        return known

    def verdict(self, effect: Effect) -> Verdict:
        if effect.is_unknown:
            return Verdict(ask="unknown_outcome")
        if effect.status in ("cleared", "started"):
            return Verdict()
        # Once put to a person, a call waits for that person, whatever this agent's own rule is.
        is_gated = effect.status == "waiting" or self.gate.is_gated(self.request.tool_call)
        messages = messages_in(self.request.state)
        verdict = judge(effect, self.run, messages, is_gated)
        writes = set() if effect.status == "approved" else writing_names(self.request.tool)
        if verdict == Verdict() and writes and was_used_in_earlier_round(writes, messages):
            verdict = Verdict(ask="repeat")
        if verdict.ask and self.run.locks is None:
            return Verdict(_cannot_tell(effect, "the same call was made before"))
        if verdict == Verdict() and is_gated and effect.status != "approved":
            return Verdict(ask="approval")
        return verdict

    def settle(self, effect: Effect, reason: Reason, unsettled: list[Effect]) -> Flow[Effect]:
        ledger = self.run.ledger
        if effect.status == "new":
            effect.status = "waiting"
            yield from flow.offload(ledger.record, effect)
        was_started = effect.is_unknown
        tool, has_own_task = self.request.tool, self.gate.task_per_call
        apply(ask(self.run, effect, reason, tool, has_own_task=has_own_task), effect, reason)
        if was_started:
            yield from flow.offload(ledger.record_decision, effect)
            return (yield from flow.offload(self.load))
        yield from flow.offload(ledger.record, effect)
        for twin in unsettled:
            if twin.thread == self.run.thread:
                twin.status = "superseded" if effect.status == "cleared" else effect.status
                yield from flow.offload(ledger.record_decision, twin)
        return effect

    def execute(self, effect: Effect, handler: Handler) -> Flow[Any]:
        run = self.run
        run.check_wanted()
        seconds = timeout_of(self.request.tool, self.gate.tool_seconds)
        if effect.is_repeatable and not is_agent(self.request.tool):
            seconds = min(seconds, max(run.clock.deadline - time.monotonic(), 0.1))
        effect.status, effect.attempts = "started", effect.attempts + 1
        run.accounted_for.add(effect.call_id)
        cleared_at = time.monotonic()
        yield from flow.offload(run.ledger.record, effect)
        request = self.request.override(
            tool_call={**self.request.tool_call, "args": effect.arguments}
        )
        attempt = Attempt(run, replace(effect), request, self.gate.result_chars, cleared_at)
        span = self._span()
        rules = (*_callers_rules.get(), self.gate.needs_approval)
        token = _callers_rules.set(rules if is_agent(request.tool) else ())
        try:
            return self.answered((yield from attempt.within(seconds, handler)), span, effect)
        except BaseException as error:
            span.end(status="unknown" if isinstance(error, OutcomeUnknown) else None)
            if not isinstance(error, GraphBubbleUp):
                span.fail(error)
            run.recorder.add(span)
            raise
        finally:
            _callers_rules.reset(token)

    def answered(self, result: Any, span: Span | None = None, effect: Effect | None = None) -> Any:
        span = span or self._span()
        message = result if isinstance(result, ToolMessage) else None
        has_failed = message and message.status == "error"
        span.end(
            status=outcome_of(message) if message else "success",
            error=message and has_failed and one_line(message.text, 200),
            retries=effect and effect.attempts > 1 and 1,
        )
        arguments = effect.arguments if effect else self.request.tool_call["args"]
        span.content = {"arguments": arguments, "result": message and str(message.text)}
        self.run.recorder.add(span)
        return result

    def _span(self) -> Span:
        call = self.request.tool_call
        return Span("tool", call["name"], details={"call_id": call["id"]})


def observing_errors(request: ToolCallRequest, result: Flow[Any]) -> Flow[Any]:
    """Outermost: a tool's error becomes an observation once other middleware has had its turn."""
    try:
        return (yield from result)
    except Exception as error:
        raised, told = current_run().raised.pop(request.tool_call["id"] or "", (None, None))
        if raised is not error:
            raise
        return told
