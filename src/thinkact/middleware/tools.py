"""A tool call, from the model's request to its result."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import SystemMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.compat import inherited_checkpointer
from thinkact.context import current_context
from thinkact.errors import OutcomeUnknown
from thinkact.flow import Flow
from thinkact.invocation import current_invocation
from thinkact.journal.storable import storable_result
from thinkact.limits import Limits
from thinkact.middleware.base import CallTool, Middleware
from thinkact.middleware.write_order import pause_if_held
from thinkact.tool_calls.approval import ApprovalRule
from thinkact.tool_calls.declaration import file_arguments_of
from thinkact.tool_calls.pipeline import ToolCallExecution
from thinkact.tool_calls.raised_again import was_raised_again


@dataclass
class RunToolCall(Middleware):
    """Comes last, so that it sees each retry, and the arguments exactly as they will run."""

    needs_approval: ApprovalRule
    limits: Limits
    has_task_per_call: bool
    system_prompt: str | SystemMessage | None

    def tool_call(self, request: ToolCallRequest, call_next: CallTool) -> Flow[Any]:
        """Validate, approve, record, execute.

        To ask a person, the graph pauses. On resuming, this runs again from the top, and the
        ledger (the journal's table of calls) tells how far the call had come.

        Read `yield from` as `await`: `flow.py` runs this code for sync and async callers alike.
        """
        prompt = self.system_prompt or ""
        text = prompt if isinstance(prompt, str) else str(prompt.text)
        call = ToolCallExecution(
            request, self.needs_approval, self.limits, self.has_task_per_call, text
        )
        yield from flow.offload(call.load)
        if replay := current_context().dry_run.result_for:
            invalid = yield from flow.offload(call.validate)
            return replay(request.tool_call, not invalid and call.needs_approval())
        while not call.entry.is_finished:
            if invalid := (yield from flow.offload(call.validate)):
                return call.traced(invalid)
            if file_arguments_of(request.tool):
                if (yield from flow.offload(call.files.may_yet_change)):
                    yield from pause_if_held(request, call.entry)
                if unusable := (yield from flow.offload(call.files.check)):
                    return call.traced(unusable)
            verdict = yield from flow.offload(call.decide)
            if verdict.ask:
                yield from call.ask_person(verdict.ask, verdict.unsettled)
                continue
            yield from pause_if_held(request, call.entry)
            if verdict.result:  # It repeats a call that was made or rejected before.
                return call.traced(verdict.result)
            if not (yield from call.record_start()):
                continue
            try:
                return (yield from call.execute(call_next))  # This records the result too.
            except OutcomeUnknown as error:
                if result := call.result_if_nobody_is_asked(error):
                    return result
        return call.recorded_result()


class KeepResultStorable(Middleware):
    """Leaves out of a result what the checkpointer would refuse, which would end the run."""

    def tool_call(self, request: ToolCallRequest, call_next: CallTool) -> Flow[Any]:
        result = yield from call_next(request)
        checkpointer = inherited_checkpointer(request.runtime.config.get("configurable", {}))
        return storable_result(result, checkpointer.serde) if checkpointer else result


class ReportToolErrors(Middleware):
    """Gives the model a tool's error as a result, unless the user's middleware raised it again."""

    def tool_call(self, request: ToolCallRequest, call_next: CallTool) -> Flow[Any]:
        errors, call_id = current_invocation().tool_errors, request.tool_call["id"] or ""
        try:
            result = yield from call_next(request)
        except Exception as error:
            failed = errors.pop(call_id, None)
            if not failed or failed.error is not error or was_raised_again(error):
                raise
            return failed.result
        failed = errors.pop(call_id, None)
        if failed and failed.was_retry_refused and _quotes(result, failed.error):
            # `ToolRetryMiddleware` would count tries that were not made, and ask for another.
            return failed.result
        return result


def _quotes(result: Any, error: Exception) -> bool:
    is_error = isinstance(result, ToolMessage) and result.status == "error"
    return is_error and str(error) in result.text
