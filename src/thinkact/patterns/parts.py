"""What every pattern is built from, and the plain loop that several of them are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from langchain import agents
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.messages.tool import ToolCall
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from thinkact.effects.declare import is_agent
from thinkact.effects.gate import Gate
from thinkact.effects.graph import Graph, durable
from thinkact.errors import SetupError
from thinkact.loop.limits import Limits
from thinkact.loop.steps import Loop
from thinkact.loop.window import Prepare, Window
from thinkact.patterns.briefing import Briefing
from thinkact.protocols.model import Protocol

# Runs are limited by what they use. A caller's own recursion_limit replaces this.
_GRAPH_STEPS = 1_000_000


@dataclass(frozen=True)
class Parts:
    """The arguments of `create_agent`, checked."""

    model: BaseChatModel
    tools: Sequence[BaseTool | dict[str, Any]]
    system_prompt: str | SystemMessage | None
    prompt: Runnable[Any, Any] | None
    needs_approval: Callable[[ToolCall], bool]
    protocol: Protocol
    limits: Limits
    prepare_messages: Prepare | None
    middleware: Sequence[AgentMiddleware[Any, Any, Any]]
    options: dict[str, Any]

    def loop(self) -> Graph:
        """The model and the tools by turns: LangChain's agent, between our middleware."""
        limits = self.limits
        window = Window(self.protocol, limits, self.prepare_messages)
        window.wrapped(self.model)  # A wrong model or protocol fails here, not in the first run.
        gate = Gate(
            self.needs_approval, limits.tool_seconds, limits.result_chars, task_per_call=True
        )
        briefing = [Briefing()] if any(map(is_agent, self.tools)) else []
        middleware: list[AgentMiddleware[Any, Any, Any]] = [
            _Joined(limits, self.prompt, window, gate)
        ]
        if between := [*self.middleware, *briefing]:
            middleware = [Loop(limits, self.prompt), *between, window, gate]
        graph = agents.create_agent(
            self.model,
            self.tools,
            system_prompt=self.system_prompt,
            middleware=middleware,
            **self.options,
        )
        return finished(graph)


class _Joined(Loop):
    """Our three as one, where nothing comes between: LangChain traces each hook, at a price."""

    def __init__(
        self, limits: Limits, prompt: Runnable[Any, Any] | None, window: Window, gate: Gate
    ) -> None:
        super().__init__(limits, prompt)
        self.window, self.gate = window, gate

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return super().wrap_model_call(request, lambda r: self.window.wrap_model_call(r, handler))

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        inner = self.window.awrap_model_call
        return await super().awrap_model_call(request, lambda r: inner(r, handler))

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        return super().wrap_tool_call(request, lambda r: self.gate.wrap_tool_call(r, handler))

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        inner = self.gate.awrap_tool_call
        return await super().awrap_tool_call(request, lambda r: inner(r, handler))


def finished(graph: Graph) -> Graph:
    return durable(graph.with_config(recursion_limit=_GRAPH_STEPS))


class Pattern(ABC):
    name: ClassVar[str]

    @abstractmethod
    def build(self, parts: Parts) -> Graph: ...

    def own_tools(self) -> list[BaseTool]:
        """Those that it brings along, which `approve` may name too."""
        return []

    def _check_counts(self, least: int, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if type(value) is not int or value < least:
                raise SetupError(
                    f"{name} of the pattern {self.name} must be a whole number from {least}, "
                    f"not {value!r}."
                )
