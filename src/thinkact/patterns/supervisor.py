"""The pattern `supervisor`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from thinkact.effects.declare import Toolable, as_tool
from thinkact.effects.graph import Graph
from thinkact.errors import SetupError
from thinkact.nesting import agent_tool
from thinkact.nodes import check_names_differ, model_for
from thinkact.patterns.parts import Parts, Pattern
from thinkact.text import suggest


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
        if not isinstance(given, Sequence) or not all(isinstance(e, Specialist) for e in given):
            raise SetupError("Supervisor takes a list of Specialist(name, description, tools).")
        for each in given:
            if isinstance(each.tools, str | BaseTool) or callable(each.tools):
                raise SetupError(f"The tools of the specialist {each.name} must be a list.")

    def own_tools(self) -> list[BaseTool]:
        given = (tool for each in self.specialists for tool in each.tools)
        return [as_tool(each) for each in given if not isinstance(each, str)]

    def build(self, parts: Parts) -> Graph:
        if not self.specialists:
            raise SetupError(
                "The supervisor has no specialists. In thinkact.toml, add [specialists.NAME] with "
                "a description and tools. In Python, pass Supervisor([Specialist(...)])."
            )
        handed = [tool for each in self.specialists for tool in each.tools if isinstance(tool, str)]
        kept = [each for each in parts.tools if getattr(each, "name", None) not in handed]
        tools = [*(_as_tool(each, parts) for each in self.specialists), *kept]
        check_names_differ(tools)
        return replace(parts, tools=tools).loop()


def _as_tool(specialist: Specialist, parts: Parts) -> BaseTool:
    known = {each.name: each for each in parts.tools if isinstance(each, BaseTool)}
    for name in specialist.tools:
        if isinstance(name, str) and name not in known:
            raise SetupError(
                f"The specialist {specialist.name} names {name!r}, which is not one of the tools"
                f"{suggest(name, list(known))}. They are: {', '.join(known) or 'none'}."
            )
    tools = [known[each] if isinstance(each, str) else as_tool(each) for each in specialist.tools]
    check_names_differ(tools)
    own = replace(
        parts,
        model=model_for(specialist.model or parts.model),
        tools=tools,
        system_prompt=specialist.prompt,
        prompt=None,
        options={"name": specialist.name},
    )
    return agent_tool(own.loop(), specialist.name, specialist.description)
