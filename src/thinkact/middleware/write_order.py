"""Running the writes of one step in the order in which the model gave them.

LangGraph starts all of a step's calls at once, each as a task. Here each write waits for the
tasks of the writes before it.
"""

import asyncio
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.compat import INTERRUPT_CHANNEL, GraphInterrupt, checkpoint_of_step
from thinkact.context import current_context, with_context
from thinkact.flow import Flow
from thinkact.invocation import Invocation, WriteTask, current_invocation
from thinkact.journal.contract import LedgerEntry
from thinkact.middleware.base import CallTool, Middleware
from thinkact.middleware.paging import READ_RESULT
from thinkact.tool_calls.declaration import CHANGING, kind_of
from thinkact.tool_calls.outcomes import latest_calls, messages_in, outcome_of, results_in
from thinkact.tool_calls.program_tools import is_subagent
from thinkact.tool_calls.results import TEXTS, tool_result

# Tasks start in order, so an earlier one that has not begun by then is not coming: a hand-built
# graph has sent that call elsewhere.
_START_SECONDS = 10


@dataclass
class OrderWrites(Middleware):
    """Comes before the user's middleware, so that a call holds none of its locks while it waits.

    If an earlier write has paused, the call goes on as far as its own question, and is then held.
    """

    has_task_per_call: bool

    def tool_call(self, request: ToolCallRequest, call_next: CallTool) -> Flow[Any]:
        if not self._is_ordered(request.tool):
            return (yield from call_next(request))
        invocation, call = current_invocation(), request.tool_call
        task = invocation.write_tasks.setdefault(call["id"] or "", WriteTask())
        if task.began.done():  # LangGraph is trying the task again.
            task = invocation.write_tasks[call["id"] or ""] = WriteTask()
        task.began.set_result(None)
        outcome = None
        try:
            outcomes = yield from _outcomes(self._earlier_writes(request), request, invocation)
            if "unknown" in outcomes and not invocation.can_pause:
                # Nobody can settle it, and it may still be running.
                result = tool_result(call["id"], call["name"], "error", TEXTS["after_unknown"])
            else:
                with with_context(is_held=None in outcomes):
                    result = yield from call_next(request)
            outcome = outcome_of(result) if isinstance(result, ToolMessage) else "success"
            return result
        finally:
            task.ended.set_result(outcome)

    def _is_ordered(self, tool: BaseTool | None) -> bool:
        if tool is None:  # The user's middleware may supply it, and it may be a write.
            return self.has_task_per_call
        return kind_of(tool) in CHANGING and not is_subagent(tool)

    def _earlier_writes(self, request: ToolCallRequest) -> list[str]:
        """The ids of the step's writes before this one that have no result in the thread."""
        messages, own_id = messages_in(request.state), request.tool_call["id"]
        calls = latest_calls(messages)
        if not any(call["id"] == own_id for call in calls):
            return []
        tools = {tool.name: tool for tool in request.runtime.tools}
        before = takewhile(lambda call: call["id"] != own_id, calls)
        earlier = (call for call in before if call["name"] != READ_RESULT)
        ids = [call["id"] or "" for call in earlier if self._is_ordered(tools.get(call["name"]))]
        answered = {result.tool_call_id for result in results_in(list(messages))} if ids else set()
        return [call_id for call_id in ids if call_id not in answered]


def pause_if_held(request: ToolCallRequest, entry: LedgerEntry) -> Flow[None]:
    """If an earlier write of the step has paused, pause this one too, with no question."""
    context = current_context()
    if context.is_held and context.inner_call and entry.kind != "read":
        raise GraphInterrupt([])  # The program gathers its questions, and pauses the task itself.
    if not context.is_held or entry.kind not in CHANGING:
        return
    saver, config = checkpoint_of_step(request)
    if entry.status != "new" and saver and (task := request.runtime.execution_info):
        # LangGraph would go on showing the question that has been answered.
        write: Any = config, [(INTERRUPT_CHANNEL, [])], task.task_id
        yield from flow.wait(lambda: saver.put_writes(*write), lambda: saver.aput_writes(*write))
    raise GraphInterrupt([])


def _outcomes(
    call_ids: list[str], request: ToolCallRequest, invocation: Invocation
) -> Flow[list[str | None]]:
    """Wait for the calls' tasks. The outcome of one that paused or broke off is None."""
    tasks = {
        call_id: invocation.write_tasks.setdefault(call_id, WriteTask()) for call_id in call_ids
    }
    ended_earlier: set[str] = set()
    if not all(task.began.done() for task in tasks.values()):
        # After a pause or a crash, LangGraph does not start a task again that had ended.
        ended_earlier = yield from _calls_with_saved_results(request)
    outcomes = []
    for call_id, task in tasks.items():
        if call_id not in ended_earlier:
            yield from _wait(task.began, invocation, _START_SECONDS)
        if task.began.done():
            yield from _wait(task.ended, invocation)
            outcomes.append(task.ended.result())
    return outcomes


def _calls_with_saved_results(request: ToolCallRequest) -> Flow[set[str]]:
    saver, config = checkpoint_of_step(request)
    if saver is None:
        return set()
    saved = yield from flow.wait(lambda: saver.get_tuple(config), lambda: saver.aget_tuple(config))
    values = [value for _, _, value in (saved and saved.pending_writes) or ()]
    return {result.tool_call_id for result in results_in(values)}


def _wait(event: Future[Any], invocation: Invocation, seconds: float | None = None) -> Flow[None]:
    if not event.done():
        yield from flow.wait(
            lambda: invocation.wait_for(event, seconds),
            lambda: asyncio.wait([asyncio.wrap_future(event)], timeout=seconds),
        )
