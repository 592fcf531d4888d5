"""`ToolCallExecution`: the stages of one tool call.

`RunToolCall` in `middleware/tools.py` puts them in order, so read that first. Read `yield from` as
`await`: it lets one body serve `invoke` and `ainvoke` (`flow.py`).
"""

import logging
import time
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.compat import GraphBubbleUp
from thinkact.context import current_context, with_context
from thinkact.errors import OutcomeUnknown
from thinkact.flow import Flow
from thinkact.invocation import Invocation, ToolError, current_invocation
from thinkact.journal.contract import LedgerEntry
from thinkact.limits import Limits
from thinkact.provenance.calls import TracedCall
from thinkact.text import one_line, without_secrets
from thinkact.tool_calls import repeats
from thinkact.tool_calls.approval import (
    ApprovalRule,
    ask_and_apply,
    conversations_of,
    passing_rule,
    rules_in_force,
    trace_call,
)
from thinkact.tool_calls.arguments import (
    Arguments,
    problems_in,
    resolve,
    resolve_edit,
    unresolved_result,
)
from thinkact.tool_calls.decisions import Reason, fingerprint, span_details
from thinkact.tool_calls.declaration import (
    CHANGING,
    is_agent,
    kind_of,
    program_tools_of,
    timeout_of,
    writing_names,
)
from thinkact.tool_calls.execution import Attempt, Handler
from thinkact.tool_calls.files import CallFiles, attached
from thinkact.tool_calls.fork_writes import version_to_check, why_fork_must_ask
from thinkact.tool_calls.outcomes import messages_in, outcome_of
from thinkact.tool_calls.repeats import RUN, Verdict
from thinkact.tool_calls.results import TEXTS, result_for
from thinkact.tool_calls.validation import invalid_result
from thinkact.trace.spans import Span

log = logging.getLogger("thinkact")


@dataclass
class ToolCallExecution:
    request: ToolCallRequest
    approval_rule: ApprovalRule
    limits: Limits
    has_task_per_call: bool
    system_prompt: str
    invocation: Invocation = field(default_factory=current_invocation)
    entry: LedgerEntry = field(init=False)
    arguments: Arguments = field(init=False)
    """Set by `validate`."""
    _is_valid: bool = False
    _recorded_at: float = 0
    _relatives: tuple[float, ...] | None = None
    """In a fork: the version of the related threads' writes that `decide` went by."""

    def load(self) -> None:
        """Read the call's entry from the ledger, or make a new one."""
        invocation, call = self.invocation, self.request.tool_call
        call_id, asked = call["id"] or "", fingerprint(call["name"], call["args"])
        versions = invocation.ledger.of_call(invocation.thread, call_id)
        entry = next((version for version in versions if version.asked_fingerprint == asked), None)
        self._is_valid, shown_files = False, entry.files if entry else []
        # A plain graph finds answers by position, so there the question is put again.
        if entry and entry.status == "approved" and not invocation.is_durable:
            entry = None if entry.is_edited else replace(entry, status="new")
        if entry is None:
            self.entry = LedgerEntry(
                thread=invocation.thread,
                call_id=call_id,
                asked_fingerprint=asked,
                run_fingerprint=asked,
                tool=call["name"],
                arguments=call["args"],
                kind=kind_of(self.request.tool),
                run=repeats.run_id_of(messages_in(self.request.state)),
                # With the reply's id, as a model may use the call's in another conversation too.
                key=fingerprint(invocation.thread, call_id, asked, _reply_id(self.request)),
                files=shown_files,
            )
            return
        if entry.run_fingerprint == asked:
            entry.arguments = call["args"]
        self.entry = entry
        if failed := invocation.tool_errors.pop(call_id, None):
            self._retry(failed)

    def _retry(self, failed: ToolError) -> None:
        """Let a middleware try the call again. A write may be half done, so it only fails again."""
        entry = self.entry
        if entry.kind != "write":
            entry.status, entry.result = "cleared", None
        elif entry.status == "failed":
            self.invocation.tool_errors[entry.call_id] = replace(failed, was_retry_refused=True)
            raise failed.error

    def validate(self) -> Any:
        """Resolve the arguments. Returns the error for the model, if they or the tool are wrong."""
        if self._is_valid or self.entry.outcome_is_unknown:
            return None  # A person is asked first, even by an agent that no longer has the tool.
        entry, request = self.entry, self.request
        names = [tool.name for tool in request.runtime.tools]
        if invalid := invalid_result(request.tool_call, request.tool, names):
            return invalid
        try:
            if entry.given is not None:
                self.arguments = resolve(request, entry.given).pinned_to(entry.arguments)
            else:
                self.arguments = resolve(request, entry.arguments)
        except GraphBubbleUp:
            raise
        except Exception as error:
            return unresolved_result(request, error)
        # An entry of format 1 stays as it is, so that its question keeps its id.
        if entry.status == "new":
            self._store_arguments()
        self._is_valid = True
        return None

    def _store_arguments(self) -> None:
        entry = self.entry
        entry.given, entry.arguments = self.arguments.given, self.arguments.resolved
        entry.run_fingerprint = fingerprint(entry.tool, entry.arguments)

    @property
    def files(self) -> CallFiles:
        return CallFiles(self.request, self.invocation, self.entry)

    @property
    def resolved_call(self) -> ToolCall:
        """The call as it will run."""
        return {**self.request.tool_call, "args": deepcopy(self.arguments.resolved)}

    def needs_approval(self) -> bool:
        call, tool = self.resolved_call, self.request.tool
        rules = rules_in_force(self.approval_rule)
        return any(rule.asks_about(call, tool, lambda: self._trace(call["args"])) for rule in rules)

    def decide(self) -> Verdict:
        """Decide whether the call may run now, must wait for a person, or is a repeat."""
        entry, tool, messages = self.entry, self.request.tool, messages_in(self.request.state)
        if entry.outcome_is_unknown:
            return Verdict(ask="unknown_outcome")
        # It was permitted as a repeat, or it broke off and is safe to run again.
        if entry.status in ("cleared", "started"):
            return RUN
        # Once put to a person, a call waits for that person, whatever this agent's own rule is.
        needs_approval = entry.status == "waiting" or self.needs_approval()
        verdict = repeats.judge(entry, self.arguments, self.invocation, messages, needs_approval)
        if verdict == RUN and entry.status != "approved":
            # A program's calls are judged one by one.
            writes = None if program_tools_of(tool) else writing_names(tool)
            inner = current_context().inner_call
            self._relatives = version_to_check(entry, tool, self.invocation)
            entry.why = why_fork_must_ask(entry, self.request, self.invocation, self._relatives)
            may_repeat = bool(entry.why or (inner and inner.may_repeat))
            if may_repeat or (writes and repeats.was_used_in_earlier_round(writes, messages)):
                verdict = Verdict(ask="repeat")
            elif needs_approval:
                return Verdict(ask="approval")
        if verdict.ask == "repeat" and not self.invocation.can_pause:
            return Verdict(result_for(entry, "rejected", TEXTS["nobody_to_ask"]))
        if verdict.ask and not self.invocation.can_pause:
            return Verdict(self._unknown_result("the same call was made before"))
        return verdict

    def ask_person(self, reason: Reason, unsettled: list[LedgerEntry]) -> Flow[None]:
        """Pause the graph with a LangGraph interrupt. Once resumed, record the person's decision.

        It also holds for `unsettled`: earlier calls like this one whose outcome is unknown.
        """
        entry, ledger = self.entry, self.invocation.ledger
        if entry.status == "new":
            entry.status = "waiting"
            yield from flow.offload(ledger.record, entry)
        was_started, shown = entry.outcome_is_unknown, entry.arguments
        sources = yield from flow.offload(self._trace(entry.arguments).sources)
        has_own_task = self.has_task_per_call and not current_context().inner_call
        ask_and_apply(self.invocation, entry, reason, self.request.tool, has_own_task, sources)
        if was_started:
            yield from flow.offload(ledger.record_decision, entry)
            yield from flow.offload(self.load)  # The late result may have come in first.
            return
        if entry.arguments != shown and not (yield from flow.offload(self._apply_edit)):
            yield from flow.offload(self.load)
            return
        yield from flow.offload(ledger.record, entry)
        for twin in unsettled:
            if twin.thread == entry.thread:
                twin.status = "superseded" if entry.status == "cleared" else entry.status
                yield from flow.offload(ledger.record_decision, twin)

    def _apply_edit(self) -> bool:
        """Resolve the arguments that a person has put in the entry. False if the tool refuses."""
        entry, before = self.entry, self.arguments
        try:
            self.arguments = resolve_edit(self.request, before, entry.arguments)
            self.files.describe(self.arguments.resolved)
        except Exception as error:
            self.invocation.decision_errors.append(
                f"The call {entry.call_id} of {entry.tool} still waits, as the edit is not valid: "
                f"{problems_in(error)}."
            )
            return False
        entry.is_edited = entry.is_edited or self.arguments.resolved != before.resolved
        self._store_arguments()
        return True

    def record_start(self) -> Flow[bool]:
        """Commit "started" before the tool runs, so that a crash cannot hide that it ran.

        False if a fork's call must be judged again, as a related thread has written meanwhile.
        """
        self.invocation.raise_if_cancelled()
        ledger, is_unasked = self.invocation.ledger, self.entry.status == "new"
        if is_unasked:  # So nothing may be overwritten.
            self.entry.files = [file for file in self.entry.files if file["use"] != "overwrite"]
            self.entry.rule = passing_rule(self.approval_rule)
        self.entry.status = "started"
        self.entry.attempts += 1
        self.invocation.tracked_calls.add(self.entry.call_id)
        self._recorded_at = time.monotonic()
        if not (is_unasked and self._relatives):
            yield from flow.offload(ledger.record, self.entry)
        elif not (yield from flow.offload(ledger.record_if_unchanged, self.entry, self._relatives)):
            self.invocation.tracked_calls.discard(self.entry.call_id)
            yield from flow.offload(self.load)
            return False
        return True

    def execute(self, handler: Handler) -> Flow[Any]:
        """Run the tool with the approved arguments, and record its result."""
        entry, tool = self.entry, self.request.tool
        seconds = timeout_of(tool, self.limits.tool_seconds)
        if entry.is_repeatable and not is_agent(tool):
            seconds = min(seconds, max(self.invocation.clock.deadline - time.monotonic(), 0.1))
        rules = (*current_context().caller_approval_rules, self.approval_rule)
        attempt = Attempt(
            self.invocation,
            replace(entry),
            self.request.override(tool_call=self.resolved_call),
            self.arguments.values,
            self.limits.result_chars,
            self._recorded_at,
            self._is_only_recorded(),
        )
        span = self._new_span()
        try:
            with with_context(
                is_held=False,
                idempotency_key=entry.key,
                cleared_files=entry.files,
                evidence_cache=None,
                caller_approval_rules=rules if is_agent(tool) else (),
                caller_conversations=conversations_of(self.request, self.system_prompt),
            ):
                result = yield from attempt.run(handler, seconds)
        except BaseException as error:
            span.end(status="unknown" if isinstance(error, OutcomeUnknown) else None)
            if not isinstance(error, GraphBubbleUp):
                span.fail(error)
            self.invocation.recorder.add(span)
            raise
        # A subagent or a program starts again after each pause, which is no retry.
        span.end(retries=1 if entry.attempts > 1 and not is_agent(tool) else None)
        return self.traced(result, span)

    def _is_only_recorded(self) -> bool:
        dry_run = current_context().dry_run
        if dry_run.skips_effects and self.entry.kind == "undeclared":
            return dry_run.approval_implies_effect and self.needs_approval()
        return dry_run.skips_effects and self.entry.kind in CHANGING

    def result_if_nobody_is_asked(self, error: OutcomeUnknown) -> ToolMessage | None:
        """The result of a call with an unknown outcome. None if a person is to settle it."""
        entry, why = self.entry, without_secrets(str(error))
        self.invocation.tracked_calls.discard(entry.call_id)
        if entry.is_repeatable:
            return result_for(entry, "error", TEXTS["no_result"].format(name=entry.tool, why=why))
        if not self.invocation.can_pause:
            return self._unknown_result(why)
        log.warning("The outcome of %s is unknown: %s", entry.tool, why)
        return None

    def recorded_result(self) -> Any:
        if self.entry.result:
            return self.entry.result
        if self.entry.status == "succeeded":
            return result_for(self.entry, "success", TEXTS["done"])
        return self._unknown_result("it gave no result")

    def traced(self, result: Any, span: Span | None = None) -> Any:
        """Add the call's span to the trace, and return `result`."""
        span = span or self._new_span()
        message = result if isinstance(result, ToolMessage) else None
        span.end(status=outcome_of(message) if message else "success")
        if message and message.status == "error":
            span.end(error=one_line(message.text, 200))
        span.content = {"arguments": self.entry.arguments, "result": message and str(message.text)}
        self.invocation.recorder.add(span)
        return result

    def _trace(self, arguments: dict[str, Any]) -> TracedCall:
        files = self.entry.files
        needs_saves = attached(files) and not current_context().inner_call
        saves = self.files.earlier_results() if needs_saves else []
        conversations = conversations_of(self.request, self.system_prompt, saves)
        return trace_call(self.request.tool, arguments, conversations, files)

    def _new_span(self) -> Span:
        return Span("tool", self.entry.tool, details=span_details(self.entry))

    def _unknown_result(self, why: str) -> ToolMessage:
        return result_for(self.entry, "unknown", TEXTS["unknown"].format(why=why))


def _reply_id(request: ToolCallRequest) -> str | None:
    messages = reversed(messages_in(request.state))
    return next((message.id for message in messages if message.type == "ai"), None)
