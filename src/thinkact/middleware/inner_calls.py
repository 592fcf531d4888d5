"""Letting a program make tool calls, which pass down the rest of the list like the model's own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact.context import InnerCall, RunContext, current_context, with_context
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.middleware.base import CallTool, Middleware
from thinkact.provenance.cache import EvidenceCache
from thinkact.tool_calls.declaration import program_tools_of


class AllowInnerCalls(Middleware):
    def tool_call(self, request: ToolCallRequest, call_next: CallTool) -> Flow[Any]:
        if (tools := program_tools_of(request.tool)) is None:
            return (yield from call_next(request))
        with with_context(call_tool=InnerCaller(request, call_next, tools, current_context())):
            return (yield from call_next(request))


@dataclass(frozen=True)
class InnerCaller:
    request: ToolCallRequest
    """The call of the program itself."""
    call_next: CallTool
    tools: Sequence[BaseTool]
    outside: RunContext
    evidence_cache: EvidenceCache = field(default_factory=EvidenceCache)

    @property
    def program_name(self) -> str:
        return self.request.tool_call["name"]

    def __call__(
        self, call: ToolCall, tool: BaseTool, inner: InnerCall, is_held: bool
    ) -> Flow[Any]:
        runtime = replace(self.request.runtime, tool_call_id=call["id"], tools=list(self.tools))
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
    """Refuse middleware whose rule looks only at the model's reply, and so misses inner calls."""
    inner = {inner.name for tool in tools for inner in program_tools_of(tool) or ()}
    for member in middleware if inner else ():
        ruled, advice = set[str](), "Leave it out of code_tool."
        if isinstance(member, HumanInTheLoopMiddleware):
            ruled, advice = {*member.interrupt_on}, f"{advice[:-1]}, or use approve= for it."
        elif isinstance(member, ToolCallLimitMiddleware):
            ruled = {member.tool_name} if member.tool_name else inner
        if missed := sorted(ruled & inner):
            raise SetupError(
                f"{type(member).__name__} would not see a program's calls of {missed[0]}. {advice}"
            )
