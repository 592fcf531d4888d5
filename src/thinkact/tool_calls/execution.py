"""Running one call within its time limit, and recording the outcome whenever it comes."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.artifacts import ToolFailure
from thinkact.background_loop import run_coroutine
from thinkact.compat import GraphBubbleUp, GraphInterrupt, with_parsed_input
from thinkact.context import current_context
from thinkact.errors import Cancelled, LockLost, OutcomeUnknown, SetupError, ThinkactError
from thinkact.flow import Flow
from thinkact.invocation import Invocation, ToolError
from thinkact.journal.contract import LedgerEntry
from thinkact.metadata import IS_PLACEHOLDER, WAS_SLOW
from thinkact.tool_calls.connection_errors import is_lost_connection
from thinkact.tool_calls.declaration import CHANGING, is_agent, program_tools_of
from thinkact.tool_calls.outcomes import results_in
from thinkact.tool_calls.results import TEXTS, as_json_text, error_text, for_thread, tool_result

Handler = Callable[[ToolCallRequest], Flow[Any]]

_STALE_SECONDS = 2
_SLOW_SECONDS = 0.9  # Under a second, since a sleep may end a little early.
# The event loop holds tasks weakly, and the result of a late write must still be recorded.
_running: set[asyncio.Future[Any]] = set()


def idempotency_key() -> str:
    """Inside a tool: a key that stays the same when this call is run again."""
    if key := current_context().idempotency_key:
        return key
    raise SetupError("idempotency_key() works only inside a tool that an agent is running.")


@dataclass
class Attempt:
    invocation: Invocation
    entry: LedgerEntry
    request: ToolCallRequest
    values: dict[str, Any]
    """The resolved arguments, as the tool gets them."""
    result_chars: int
    recorded_at: float
    """When "started" began to be written."""
    is_only_recorded: bool
    """In an evaluation: the tool is not run."""
    has_returned: bool = False
    """Whether the tool's own code ran to its end."""

    def run(self, handler: Handler, seconds: float) -> Flow[Any]:
        """The result. Raises what the tool raised, or OutcomeUnknown if there is no telling."""
        tool = with_parsed_input(self._tool, self.values, self._note_return)
        self.request = replace(self.request, tool=tool)
        return flow.wait(
            lambda: self._blocking(seconds, handler), lambda: self._awaiting(seconds, handler)
        )

    def _note_return(self, value: Any) -> Any:
        self.has_returned = True
        is_for_program = current_context().inner_call and self._tool.response_format == "content"
        return as_json_text(value) if is_for_program else value

    def _blocking(self, seconds: float, handler: Handler) -> Any:
        tool = self._tool
        if isinstance(tool, StructuredTool | Tool) and tool.func is None:
            self._replace_method("invoke", lambda *args: run_coroutine(tool.ainvoke(*args)))
        work = flow.in_daemon_thread(lambda: flow.run(self._call(handler)))
        if not self.invocation.wait_for(work, _or_forever(seconds)):
            raise _timed_out(seconds)
        return work.result()

    async def _awaiting(self, seconds: float, handler: Handler) -> Any:
        tool = self._tool
        work: asyncio.Future[Any]
        if _is_async(tool):
            work = asyncio.ensure_future(flow.arun(self._call(handler)))
        else:
            # LangChain would use the loop's executor, where a hung tool blocks the exit.
            async def in_place(*args: Any) -> Any:
                return tool.invoke(*args)

            self._replace_method("ainvoke", in_place)
            call = self._call(lambda r: flow.call(_finish_without_loop, flow.arun(handler(r))))
            work = asyncio.wrap_future(flow.in_daemon_thread(lambda: flow.run(call)))
        _running.add(work)
        work.add_done_callback(_forget)
        try:
            await asyncio.wait([work], timeout=_or_forever(seconds))
        except asyncio.CancelledError:
            work.cancel()
            raise
        if work.done():
            return work.result()
        if self.entry.is_repeatable:
            work.cancel()
        raise _timed_out(seconds)

    @property
    def _tool(self) -> BaseTool:
        assert self.request.tool
        return self.request.tool

    def _replace_method(self, method: str, replacement: Callable[..., Any]) -> None:
        """Replace a method on a copy of the tool, for this attempt."""
        stand_in = self._tool.model_copy()
        object.__setattr__(stand_in, method, replacement)
        self.request = replace(self.request, tool=stand_in)

    def _call(self, handler: Handler) -> Flow[Any]:
        entry = self.entry
        # A process that was frozen since then may have lost the thread, so check again.
        if time.monotonic() - self.recorded_at > _STALE_SECONDS:
            yield from flow.offload(self.invocation.ledger.check_held, self.invocation.thread)
        has_inner_calls, began = is_agent(self._tool), time.monotonic()
        try:
            if self.is_only_recorded and not has_inner_calls:
                result = tool_result(entry.call_id, entry.tool, "success", "Done.")
            else:
                result = yield from handler(self.request)
        except GraphInterrupt:
            # The tool, or an agent in it, asked a question. LangGraph will run it from the top.
            yield from self._record(status="approved")
            raise
        except GraphBubbleUp:
            yield from self._record(status="succeeded")
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, OutcomeUnknown | Cancelled | LockLost):
                raise
            if has_inner_calls and isinstance(error, ThinkactError):
                raise  # Such as a model that is down. A resume goes on inside the agent.
            if program_tools_of(self._tool) is not None:
                raise  # Such as a middleware's refusal of an inner call, which ends any run.
            if not self.has_returned or entry.kind not in CHANGING:
                yield from self._fail(error)
            # Told that it failed, the model would make the call again.
            text = TEXTS["unreadable_result"].format(error=error_text(error))
            result = tool_result(entry.call_id, entry.tool, "success", text)
            IS_PLACEHOLDER.set(result, True)
        is_slow_read = entry.kind == "read" and time.monotonic() - began >= _SLOW_SECONDS
        result = for_thread(result, entry, self.result_chars)
        if is_slow_read:
            for message in results_in(result):
                WAS_SLOW.set(message, True)
        has_failed = isinstance(result, ToolMessage) and result.status == "error"
        yield from self._record(status="failed" if has_failed else "succeeded", result=result)
        return result

    def _fail(self, error: Exception | SystemExit) -> Flow[None]:
        """Record the tool's error and raise it, or raise OutcomeUnknown if it may have acted."""
        entry = self.entry
        is_lost = not isinstance(error, ToolException) and is_lost_connection(error)
        if is_lost and not entry.is_repeatable:
            raise OutcomeUnknown(error_text(error).removeprefix("Error: ")) from error
        failure = error if isinstance(error, Exception) else RuntimeError(f"exit: {error}")
        result = tool_result(entry.call_id, entry.tool, "error", error_text(failure))
        result.artifact = failure.artifact if isinstance(failure, ToolFailure) else None
        result = for_thread(result, entry, self.result_chars)
        if is_lost and entry.kind == "idempotent":
            # Left as started, so that the next try, under any id, gets the same key.
            self.invocation.tracked_calls.discard(entry.call_id)
        else:
            yield from self._record(status="failed", result=result)
        self.invocation.tool_errors[entry.call_id] = ToolError(failure, result)
        raise failure from error.__cause__

    def _record(self, **outcome: Any) -> Flow[None]:
        return flow.offload(self.invocation.ledger.record_outcome, replace(self.entry, **outcome))


def _or_forever(seconds: float) -> float | None:
    return seconds if seconds < 1e8 else None


def _timed_out(seconds: float) -> OutcomeUnknown:
    return OutcomeUnknown(f"it timed out after {seconds:.3g} s")


def _forget(work: asyncio.Future[Any]) -> None:
    _running.discard(work)
    if not work.cancelled():
        work.exception()  # Read, so that asyncio does not log it as never retrieved.


def _is_async(tool: BaseTool) -> bool:
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine is not None
    return any(
        getattr(type(tool), name) is not getattr(BaseTool, name) for name in ("_arun", "ainvoke")
    )


def _finish_without_loop(coroutine: Any) -> Any:
    """Run a coroutine that never waits. With no loop in the thread, the tool may start its own."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    coroutine.close()
    raise RuntimeError("The tools node waited for something other than the tool.")
