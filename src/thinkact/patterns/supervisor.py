"""The pattern `supervisor`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from thinkact.config import AgentConfig, resolve_model
from thinkact.errors import SetupError
from thinkact.patterns.base import Pattern
from thinkact.text import suggest
from thinkact.tool_calls.declaration import Toolable, as_tool
from thinkact.tool_calls.program_tools import fit_programs


@dataclass(frozen=True)
class Specialist:
    """One of a supervisor's agents. A tool that it names is taken from the supervisor."""

    name: str
    description: str
    """Tells the supervisor what to hand to it."""
    tools: Sequence[str | Toolable] = ()
    """A name takes that tool away from the supervisor."""
    prompt: str | None = None
    model: str | BaseChatModel | None = None


@dataclass(frozen=True)
class Supervisor(Pattern):
    """An agent that hands parts of a task to specialists, each of which is one of its tools."""

    name = "supervisor"
    specialists: Sequence[Specialist] = ()

    def __post_init__(self) -> None:
        given = self.specialists
        if not isinstance(given, Sequence) or not all(isinstance(s, Specialist) for s in given):
            raise SetupError("Supervisor takes a list of Specialist(name, description, tools).")
        for specialist in given:
            if isinstance(specialist.tools, str | BaseTool) or callable(specialist.tools):
                raise SetupError(f"The tools of the specialist {specialist.name} must be a list.")

    def own_tools(self) -> list[BaseTool]:
        given = (tool for specialist in self.specialists for tool in specialist.tools)
        return [as_tool(tool) for tool in given if not isinstance(tool, str)]

    def configure(self, config: AgentConfig) -> AgentConfig:
        if not self.specialists:
            raise SetupError(
                "The supervisor has no specialists. In thinkact.toml, add [specialists.NAME] with "
                "a description and tools. In Python, pass Supervisor([Specialist(...)])."
            )
        handed_over = [tool for specialist in self.specialists for tool in specialist.tools]
        kept = [tool for tool in config.tools if getattr(tool, "name", None) not in handed_over]
        subagents = [_subagent(specialist, config) for specialist in self.specialists]
        names = [name for name in handed_over if isinstance(name, str)]
        return replace(config, tools=fit_programs(kept, withheld=names), subagents=subagents)


def _not_given(specialist: Specialist, known: Collection[str]) -> list[str]:
    """The supervisor's tools that a program must not reach, if the specialist got it from there."""
    names = [name for name in specialist.tools if isinstance(name, str)]
    return [name for name in known if name not in names]


def _subagent(specialist: Specialist, config: AgentConfig) -> AgentConfig:
    known = {tool.name: tool for tool in config.tools if isinstance(tool, BaseTool)}
    for name in specialist.tools:
        if isinstance(name, str) and name not in known:
            raise SetupError(
                f"The specialist {specialist.name} names {name!r}, which is not one of the tools"
                f"{suggest(name, list(known))}. They are: {', '.join(known) or 'none'}."
            )
    tools = [known[t] if isinstance(t, str) else as_tool(t) for t in specialist.tools]
    return replace(
        config,
        name=specialist.name,
        description=specialist.description,
        model=resolve_model(specialist.model or config.model),
        tools=fit_programs(tools, withheld=_not_given(specialist, known)),
        system_prompt=specialist.prompt,
        prompt=None,
        options={"name": specialist.name},
    )
