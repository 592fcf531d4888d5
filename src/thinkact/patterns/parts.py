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
        graph = agents.create_agent(
            self.model,
            self.tools,
            system_prompt=self.system_prompt,
            middleware=[Loop(limits, self.prompt), *self.middleware, *briefing, window, gate],
            **self.options,
        )
        return finished(graph)


def finished(graph: Graph) -> Graph:
    return durable(graph.with_config(recursion_limit=_GRAPH_STEPS))


class Pattern(ABC):
    name: ClassVar[str]

    @abstractmethod
    def build(self, parts: Parts) -> Graph: ...

    def own_tools(self) -> list[BaseTool]:
        """Those that it brings along, which `approve` may name too."""
        return []

    def check_counts(self, least: int, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if type(value) is not int or value < least:
                raise SetupError(
                    f"{name} of the pattern {self.name} must be a whole number from {least}, "
                    f"not {value!r}."
                )
