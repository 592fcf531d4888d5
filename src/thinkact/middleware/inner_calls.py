"""Letting a program make tool calls, which pass down the rest of the list like the model's own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
)
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.context import InnerCall, RunContext, current_context, with_context
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.invocation import current_invocation
from thinkact.middleware.base import CallTool, Middleware
from thinkact.provenance.cache import EvidenceCache
from thinkact.tool_calls.declaration import program_tools_of
from thinkact.tool_calls.programs import with_changes_made


class AllowInnerCalls(Middleware):
    def tool_call(self, request: ToolCallRequest, call_next: CallTool) -> Flow[Any]:
        is_program = program_tools_of(request.tool) is not None
        caller = InnerCaller(request, call_next, current_context()) if is_program else None
        # The call is a model's, even if its agent was started by a tool in a program.
        with with_context(call_tool=caller, inner_call=None):
            result = yield from call_next(request)
        # The user's middleware may have replaced its result, or the agent has lost the tool.
        if (is_program or request.tool is None) and isinstance(result, ToolMessage):
            return (yield from flow.offload(with_changes_made, result, current_invocation()))
        return result


@dataclass(frozen=True)
class InnerCaller:
    request: ToolCallRequest
    """The call of the program itself."""
    call_next: CallTool
    outside: RunContext
    evidence_cache: EvidenceCache = field(default_factory=EvidenceCache)

    @property
    def program_name(self) -> str:
        return self.request.tool_call["name"]

    def __call__(
        self, call: ToolCall, tool: BaseTool, inner: InnerCall, is_held: bool
    ) -> Flow[Any]:
        runtime = replace(self.request.runtime, tool_call_id=call["id"])
        request = replace(self.request, tool_call=call, tool=tool, runtime=runtime)
        with with_context(
            inner_call=inner,
            is_held=is_held,
            call_tool=None,
            evidence_cache=self.evidence_cache,
            # The call is this agent's own, and not that of an agent inside it.
            caller_approval_rules=self.outside.caller_approval_rules,
            caller_conversations=self.outside.caller_conversations,
        ):
            return (yield from self.call_next(request))


def check_programs_keep_rules(tools: Iterable[Any], middleware: Sequence[Any]) -> None:
    """Refuse middleware that looks only at the thread's messages, and so misses inner calls."""
    inner = {inner.name for tool in tools for inner in program_tools_of(tool) or ()}
    for member in middleware if inner else ():
        ruled, advice = set[str](), "Leave it out of code_tool."
        if isinstance(member, HumanInTheLoopMiddleware):
            ruled, advice = {*member.interrupt_on}, f"{advice[:-1]}, or use approve= for it."
        elif isinstance(member, ToolCallLimitMiddleware):
            ruled = {member.tool_name} if member.tool_name else inner
        elif isinstance(member, PIIMiddleware) and member.apply_to_tool_results:
            ruled, advice = inner, "Redact results in wrap_tool_call, which sees each of them."
        if missed := sorted(ruled & inner):
            raise SetupError(
                f"{type(member).__name__} would not see a program's calls of {missed[0]}. {advice}"
            )
